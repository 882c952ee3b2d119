/* The machine's room: what each pod holds of it, and which devices those are. A pod that finds too
 * little stands in line, and arbiter.c lets it in.
 *
 * A device is counted twice, under its resource and under its own name. So a pod that has lent out
 * its devices for a nap asks for the same ones back as it would for anything else. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "node/engine/state.h"
#include "node/spec/schedule.h"

enum {
    ONE = 1000, /* amounts are in thousandths */
    HOLDERS_NAMED = 4,
};

int64_t room_free(const struct pod *pod, const char *resource)
{
    const json_t *allocatable = obj_get(pod->plan, "node.status.allocatable");
    int64_t total =
        strchr(resource, '=') ? ONE : spec_milli(json_object_get(allocatable, resource));
    return total - schedule_amount(pod->engine->committed, resource);
}

static const char *find_shortage(const struct pod *pod, const json_t *wants)
{
    const char *shortage = NULL;
    obj_each_key(resource, wants)
        if (schedule_amount(wants, resource) > room_free(pod, resource) &&
            (!shortage || strchr(resource, '/')))
            shortage = resource;
    return shortage;
}

void room_note_change(struct engine *engine)
{
    engine->room_changed = true;
    arbiter_wake(engine);
    delay_start(engine->pass_timer, 0);
}

void room_leave_line(struct pod *pod)
{
    if (!list_empty(&pod->room.line))
        arbiter_wake(pod->engine);
    list_remove(&pod->room.line);
    json_decref(take(pod->room.wants));
    pod->room.admitted = false;
}

bool room_is_free(const struct pod *pod, const json_t *wants)
{
    return list_empty(&pod->engine->line) && !find_shortage(pod, wants);
}

bool room_ask(struct pod *pod, json_t *wants)
{
    struct engine *engine = pod->engine;
    bool its_turn = pod->room.admitted || list_empty(&engine->line);
    if (its_turn && !find_shortage(pod, wants)) {
        room_leave_line(pod);
        return true;
    }
    if (list_empty(&pod->room.line)) {
        list_push_back(&engine->line, &pod->room.line);
        pod->room.wants = json_incref(wants);
        pod->room.since_ms = clock_mono_ms();
        arbiter_wake(engine);
    }
    return false;
}

/* The lower the better: a device that no sleeper will want back. */
static int count_claims(const struct engine *engine, const char *device)
{
    int claims = 0;
    map_foreach(entry, &engine->pods) {
        const struct pod *other = entry->value;
        if (json_object_get(other->room.lent, device))
            claims += other->nap.dismissed ? 1 : ENGINE_MAX_PODS;
    }
    return claims;
}

static void assign_device(struct pod *pod, const char *resource, json_t *holds)
{
    const char *best = NULL;
    int least = INT32_MAX;
    obj_each(device, pod->engine->devices) {
        const char *name = obj_str(device, "name");
        if (!text_eq(obj_str(device, "resource"), resource) || room_free(pod, name) < ONE ||
            json_object_get(holds, name))
            continue;
        int claims = count_claims(pod->engine, name);
        if (claims < least) {
            least = claims;
            best = name;
        }
    }
    if (!best)
        return; /* a resource that is only a number */
    json_object_set_new(holds, best, json_integer(ONE));
    pod->room.devices = pod->room.devices ?: json_array();
    json_array_append_new(pod->room.devices, json_string(best));
}

static void commit(struct pod *pod, const json_t *amounts, int sign)
{
    schedule_commit(pod->engine->committed, amounts, sign);
    pod->room.since_ms = clock_mono_ms();
    room_note_change(pod->engine);
}

void room_take(struct pod *pod, json_t *requests)
{
    pod->room.holds = json_copy(requests);
    obj_each_key(resource, requests)
        if (obj_find(pod->engine->devices, "resource", resource))
            for (int64_t left = schedule_amount(requests, resource); left > 0; left -= ONE)
                assign_device(pod, resource, pod->room.holds);
    commit(pod, pod->room.holds, 1);
}

static void note_given_way(struct pod *pod)
{
    if (pod->room.asked_ms)
        pod->workload->leave_ms = clock_mono_ms() - pod->room.asked_ms;
    pod->room.asked_ms = 0;
}

void room_release(struct pod *pod)
{
    if (!pod->room.holds)
        return;
    commit(pod, pod->room.holds, -1);
    json_decref(take(pod->room.holds));
    json_decref(take(pod->room.lent));
    note_given_way(pod);
    report_devices_soon(pod->engine);
}

bool room_kept_in_nap(const struct pod *pod, const char *resource)
{
    return !text_eq(resource, "cpu") && !(strchr(resource, '/') && pod->nap.settings.sleep_hook);
}

void room_lend(struct pod *pod)
{
    pod->room.lent = json_object();
    obj_each_key(resource, pod->room.holds)
        if (!room_kept_in_nap(pod, resource))
            json_object_set(pod->room.lent, resource, json_object_get(pod->room.holds, resource));
    obj_each_key(resource, pod->room.lent)
        json_object_del(pod->room.holds, resource);
    commit(pod, pod->room.lent, -1);
    note_given_way(pod);
}

bool room_regain(struct pod *pod)
{
    if (json_object_size(pod->room.lent) && !room_ask(pod, pod->room.lent))
        return false;
    json_object_update(pod->room.holds, pod->room.lent);
    commit(pod, pod->room.lent, 1);
    json_decref(take(pod->room.lent));
    return true;
}

void room_fini(struct pod *pod)
{
    list_remove(&pod->room.line);
    json_decref(pod->room.wants);
    json_decref(pod->room.holds);
    json_decref(pod->room.lent);
    json_decref(pod->room.devices);
}

static void name_holder(struct buf *text, const struct pod *pod)
{
    const char *kind = pod_revision(pod)                ? "revision"
                       : obj_get(pod->plan, "ownerUID") ? "Deployment"
                                                        : "Pod";
    scoped(free_drop) char *name = xasprintf("%s %s/%s", kind, pod_namespace(pod),
                                             pod_revision(pod) ?: obj_str(pod->plan, "name"));
    if (!strstr(buf_slice(text).data, name))
        buf_printf(text, "%s%s%s", text->len ? ", " : "", name,
                   obj_int(pod->plan, "share.floor", 0) && !obj_get(pod->plan, "share.onTrial")
                       ? " (min-scale)"
                       : "");
}

char *room_describe_wait(const struct pod *pod)
{
    const char *shortage = find_shortage(pod, pod->room.wants);
    if (!shortage)
        return xstrdup(SCHEDULE_NO_NODE "what is free is kept for a pod that has waited longer.");
    scoped(buf_fini) struct buf holders = {0};
    int count = 0;
    map_foreach(entry, &pod->engine->pods) {
        const struct pod *other = entry->value;
        if (schedule_amount(other->room.holds, shortage) && count++ < HOLDERS_NAMED)
            name_holder(&holders, other);
    }
    return xasprintf(SCHEDULE_NO_NODE "1 Insufficient %s. It is held by %s%s.", shortage,
                     buf_slice(&holders).data, count > HOLDERS_NAMED ? " and others" : "");
}

static json_t *describe_user(const struct pod *pod, const char *state)
{
    int64_t since_ms = clock_wall_ms() - (clock_mono_ms() - pod->room.since_ms);
    return json_pack("{s:s, s:s, s:s*, s:s*, s:s}", "namespace", pod_namespace(pod), "pod",
                     pod->name, "revision", pod_revision(pod), "state", state, "since",
                     time_format(since_ms).text);
}

static json_t *describe_device(const struct engine *engine, const json_t *device)
{
    static const char *const states[] = {
        [SHARE_LEAVING] = "leaving", [SHARE_BROKEN] = "starting",   [SHARE_NAPPING] = "napping",
        [SHARE_SERVING] = "serving", [SHARE_STARTING] = "starting",
    };
    const char *name = obj_str(device, "name");
    json_t *row = json_deep_copy(device);
    json_t *sleepers = obj_ensure_array(row, "sleepers");
    json_t *waiting = obj_ensure_array(row, "waiting");
    map_foreach(entry, &engine->pods) {
        const struct pod *pod = entry->value;
        if (json_object_get(pod->room.holds, name))
            obj_set(row, "holder", describe_user(pod, states[arbiter_state_of(pod)]));
        else if (json_object_get(pod->room.lent, name))
            json_array_append_new(sleepers, describe_user(pod, NULL));
    }
    list_foreach(pod, &engine->line, struct pod, room.line)
        if (schedule_amount(pod->room.wants, pod->room.lent ? name : obj_str(device, "resource")))
            json_array_append_new(waiting, describe_user(pod, NULL));
    return row;
}

json_t *room_describe_devices(const struct engine *engine)
{
    json_t *rows = json_array();
    obj_each(device, engine->devices)
        json_array_append_new(rows, describe_device(engine, device));
    return rows;
}
