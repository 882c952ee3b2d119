#include "node/keeper/ledger.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/map.h"
#include "node/keeper/conduit.h"
#include "node/keeper/pod.h"

struct entry {
    json_t *facts; /* as keeper_take_survivors describes them */
    struct slice notes[KEEPER_NOTES];
};

struct ledger {
    struct map entries; /* by the pod's ID */
    json_t *awaited;    /* a call → the part of some facts that its answer completes */
    uint64_t last_call;
};

struct key {
    char text[sizeof "18446744073709551615"];
};

static struct key key_of(uint64_t call)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%" PRIu64, call);
    return key;
}

static void entry_free(void *arg)
{
    struct entry *entry = arg;
    if (!entry)
        return;
    for (size_t i = 0; i < KEEPER_NOTES; i++)
        free((char *)entry->notes[i].data);
    json_decref(entry->facts);
    free(entry);
}

struct ledger *ledger_new(void)
{
    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    ledger->awaited = json_object();
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    map_clear(&ledger->entries, entry_free);
    json_decref(ledger->awaited);
    free(ledger);
}

static json_t *await(struct ledger *ledger, uint64_t call)
{
    json_t *outcome = json_pack("{s:I}", "call", (json_int_t)call);
    json_object_set(ledger->awaited, key_of(call).text, outcome);
    return outcome;
}

void ledger_see_request(struct ledger *ledger, const struct keeper_request *request)
{
    ledger->last_call = MAX(ledger->last_call, request->call);
    struct entry *entry = map_get(&ledger->entries, key_of(request->pod).text);
    if (request->verb == KEEPER_CREATE_POD) {
        entry_free(map_remove(&ledger->entries, key_of(request->call).text));
        entry = xcalloc(1, sizeof *entry);
        entry->facts = json_pack("{s:I, s:o, s:{}}", "id", (json_int_t)request->call, "sandbox",
                                 await(ledger, request->call), "runs");
        map_put(&ledger->entries, key_of(request->call).text, entry);
    } else if (request->verb == KEEPER_REMOVE_POD) {
        entry_free(map_remove(&ledger->entries, key_of(request->pod).text));
    } else if (request->verb == KEEPER_START && entry) {
        json_t *run = await(ledger, request->call);
        obj_set(run, "number", json_integer(request->container.run));
        json_object_set_new(obj_get(entry->facts, "runs"), request->container.name, run);
    } else if (request->verb == KEEPER_NOTE && entry) {
        struct slice *note = &entry->notes[request->number];
        free((char *)note->data);
        *note = (struct slice){slice_dup(request->data), request->data.len};
    }
}

static void see_exit(struct ledger *ledger, const struct keeper_answer *answer)
{
    const struct entry *entry = map_get(&ledger->entries, key_of(answer->call).text);
    json_t *run = entry ? json_object_get(obj_get(entry->facts, "runs"), answer->exited) : NULL;
    if (run)
        obj_set(run, "exit",
                json_pack("{s:i, s:i, s:b, s:o}", "code", answer->number, "signal", answer->signal,
                          "oomKilled", answer->killed, "message", obj_text(answer->text ?: "")));
}

void ledger_see_answer(struct ledger *ledger, const struct keeper_answer *answer)
{
    if (answer->exited) {
        see_exit(ledger, answer);
        return;
    }
    json_t *outcome = json_object_get(ledger->awaited, key_of(answer->call).text);
    if (!outcome)
        return;
    obj_set(outcome, "call", NULL);
    if (answer->error)
        obj_set(outcome, "failure",
                json_pack("{s:i, s:o}", "code", (int)answer->error, "message",
                          obj_text(answer->text ?: "")));
    else if (answer->address.any.sa_family)
        obj_set_str(outcome, "ip", address_format_ip(&answer->address).text);
    json_object_del(ledger->awaited, key_of(answer->call).text);
}

static void send_survey(struct keep *keep, struct keeper_survey *survey)
{
    scoped(wire_fini) struct wire message = {0};
    wire_survey(&message, survey);
    conduit_send(keep->requests, &message);
}

static bool is_adoptable(const struct entry *entry)
{
    if (!entry || obj_get(entry->facts, "sandbox.failure"))
        return false;
    size_t size = 0;
    for (size_t i = 0; i < KEEPER_NOTES; i++) {
        if (!entry->notes[i].len)
            return false;
        size += entry->notes[i].len;
    }
    return size < WIRE_MAX_BYTES - (2 << 20); /* the rest is ample for the facts */
}

void ledger_survey(struct keep *keep)
{
    struct ledger *ledger = keep->ledger;
    list_foreach(pod, &keep->pods, struct kept_pod, link)
        if (!is_adoptable(map_get(&ledger->entries, key_of(pod->order.request.call).text)))
            kept_pod_end(pod);
    map_foreach(item, &ledger->entries) {
        struct entry *entry = item->value;
        const struct kept_pod *pod = kept_pod_find(keep, obj_int(entry->facts, "id", 0));
        if (!pod) {
            entry_free(map_remove(&ledger->entries, item->key));
            continue;
        }
        obj_set(entry->facts, "frozen", json_boolean(pod->frozen));
        scoped(free_drop) char *facts = obj_dump(entry->facts);
        struct keeper_survey survey = {.facts = slice_of(facts)};
        memcpy(survey.notes, entry->notes, sizeof survey.notes);
        send_survey(keep, &survey);
    }
    send_survey(keep, &(struct keeper_survey){.last_call = ledger->last_call});
}
