#include "eventing/source/outbox.h"

#include <assert.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/json.h"
#include "base/list.h"
#include "base/log.h"
#include "cloudevent/stored.h"

enum {
    FIRST_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 60 * 1000,
    OUTAGE_MAX_MS = 3600 * 1000,
    /* A sink that never answers must not hold its source for ever. */
    TIMEOUT_MS = 600 * 1000,
};

struct letter {
    struct list link;
    struct outbox *outbox;
    void *tag;
    struct delay *pause; /* once it has failed */
    int64_t pause_ms, failing_since_ms;
    size_t size;
    char event[];
};

struct outbox {
    struct outbox_options options; /* owns its names */
    struct meter *meter;
    json_t *aim;
    struct plane_sender *sender; /* NULL without a sink */
    struct list waiting, started;
    size_t count, started_count, bytes;
    struct log_budget complaints;
};

struct outbox *outbox_new(const struct outbox_options *options)
{
    struct outbox *outbox = xcalloc(1, sizeof *outbox);
    outbox->options = *options;
    outbox->options.ns = xstrdup(options->ns);
    outbox->options.name = xstrdup(options->name);
    outbox->meter = meter_open(
        &(struct meter_name){options->kind, options->ns, options->name, .parent = options->broker});
    list_init(&outbox->waiting);
    list_init(&outbox->started);
    return outbox;
}

static void complain(struct outbox *outbox, const char *why)
{
    const struct outbox_options *options = &outbox->options;
    uint64_t skipped;
    if (log_budget_take(&outbox->complaints, clock_mono_ms(), &skipped))
        log_warn("sources", "%s %s/%s dropped %" PRIu64 " event%s: %s",
                 options->kind == METER_PING_SOURCE ? "PingSource" : "ApiServerSource", options->ns,
                 options->name, skipped + 1, skipped ? "s" : "", why);
}

static void letter_free(struct letter *letter)
{
    letter->outbox->count--;
    letter->outbox->bytes -= letter->size;
    list_remove(&letter->link);
    delay_free(letter->pause);
    free(letter);
}

static void override(struct ce_event *event, const json_t *extensions)
{
    obj_each_key(key, extensions) {
        size_t len = strlen(key);
        char *lower = ce_alloc(event, len);
        for (size_t i = 0; i < len; i++)
            lower[i] = ascii_lower(key[i]);
        struct slice name = {lower, len};
        if (ce_core_find(name) == CE_CORE_COUNT && !slice_eq(name, SLICE("data")))
            ce_set(event, name, slice_of(json_string_value(json_object_get(extensions, key))));
    }
}

static void on_outcome(void *arg, const struct plane_outcome *outcome);

static void send_letter(void *arg)
{
    struct letter *letter = arg;
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    bool loaded = ce_load(&event, (struct slice){letter->event, letter->size});
    assert(loaded);
    override(&event, obj_get(letter->outbox->aim, "extensions"));
    plane_sender_send(letter->outbox->sender, &event, on_outcome, letter);
}

static void start_letters(struct outbox *outbox)
{
    while (outbox->sender && outbox->started_count < outbox->options.window &&
           !list_empty(&outbox->waiting)) {
        struct letter *letter = list_first(&outbox->waiting, struct letter, link);
        list_remove(&letter->link);
        list_push_back(&outbox->started, &letter->link);
        outbox->started_count++;
        send_letter(letter);
    }
}

/* The limit is for an event that itself brings the sink down. */
static bool outlasts_outage(struct letter *letter, const struct plane_outcome *outcome)
{
    const struct outbox *outbox = letter->outbox;
    int status = outcome->status;
    if (outcome->result != PLANE_FAILED ||
        (status != 0 && status != 429 && (status < 502 || status > 504)) ||
        (outbox->options.newest_only && letter->link.next != &outbox->started))
        return false;
    letter->failing_since_ms = letter->failing_since_ms ?: clock_mono_ms();
    return clock_mono_ms() - letter->failing_since_ms < OUTAGE_MAX_MS;
}

static void on_outcome(void *arg, const struct plane_outcome *outcome)
{
    struct letter *letter = arg;
    struct outbox *outbox = letter->outbox;
    const struct outbox_options *options = &outbox->options;
    if (options->settle ? !options->settle(options->arg, letter->tag, outcome)
                        : outlasts_outage(letter, outcome)) {
        letter->pause = letter->pause ?: delay_new(options->loop, send_letter, letter);
        letter->pause_ms = MIN(MAX(2 * letter->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
        delay_start(letter->pause, letter->pause_ms);
        return;
    }
    if (!options->settle && outcome->result == PLANE_FAILED)
        complain(outbox, outcome->message);
    outbox->started_count--;
    letter_free(letter);
    start_letters(outbox);
}

/* Cancels what is under way, and puts it back in front, in its order. */
static void recall(struct outbox *outbox)
{
    plane_sender_free(take(outbox->sender));
    while (!list_empty(&outbox->started)) {
        struct letter *letter = container_of(outbox->started.prev, struct letter, link);
        delay_free(take(letter->pause));
        letter->pause_ms = 0;
        list_remove(&letter->link);
        list_push_front(&outbox->waiting, &letter->link);
    }
    outbox->started_count = 0;
}

static struct plane_policy policy_of(const struct outbox *outbox)
{
    struct plane_policy policy = {
        .spec = {.backoff_policy = BACKOFF_POLICY_EXPONENTIAL, .timeout_ms = TIMEOUT_MS},
        .dead_letter = {obj_str(outbox->aim, "deadLetterUrl"),
                        obj_str(outbox->aim, "deadLetterCA")},
    };
    if (outbox->options.kind == METER_KAFKA_SOURCE || outbox->options.kind == METER_TRIGGER) {
        scoped(err_fini) struct err admitted = {0};
        policy.dialect = PLANE_DIALECT_KAFKA;
        policy.spec.backoff_delay_ms = 200;
        delivery_spec_parse(obj_get(outbox->aim, "delivery"), &policy.spec, &admitted);
    } else {
        policy.dialect = PLANE_DIALECT_ADAPTER;
        policy.spec.retry = 5;
        policy.spec.backoff_delay_ms = 100;
    }
    return policy;
}

static void open_sender(struct outbox *outbox)
{
    const struct plane_sender_spec spec = {
        .ns = outbox->options.ns,
        .target = {obj_str(outbox->aim, "url"), obj_str(outbox->aim, "ca")},
        .broker = obj_str(outbox->aim, "reply"),
        .policy = policy_of(outbox),
        .meter = outbox->meter,
    };
    if (spec.target.url)
        outbox->sender = plane_sender_new(outbox->options.plane, outbox->options.loop, &spec);
    start_letters(outbox);
}

void outbox_aim(struct outbox *outbox, const json_t *source)
{
    static const struct {
        const char *key, *path;
    } parts[] = {
        {"url", "status.sinkUri"},
        {"ca", "status.sinkCACerts"},
        {"reply", "status.replyUri"},
        {"deadLetterUrl", "status.deadLetterSinkUri"},
        {"deadLetterCA", "status.deadLetterSinkCACerts"},
        {"delivery", "spec.delivery"},
        {"extensions", "spec.ceOverrides.extensions"},
    };
    json_auto_t *aim = json_object();
    for (size_t i = 0; i < countof(parts); i++)
        obj_set(aim, parts[i].key, json_deep_copy(obj_get(source, parts[i].path)));
    if (obj_equal(aim, outbox->aim))
        return;
    recall(outbox);
    json_decref(outbox->aim);
    outbox->aim = take(aim);
    open_sender(outbox);
}

bool outbox_has_room(const struct outbox *outbox)
{
    return outbox->count < outbox->options.max_count && outbox->bytes < outbox->options.max_bytes;
}

static void drop_paused(struct outbox *outbox)
{
    list_foreach(letter, &outbox->started, struct letter, link) {
        if (!letter->pause || !delay_armed(letter->pause))
            continue;
        complain(outbox, "its sink was away until the next was due");
        outbox->started_count--;
        letter_free(letter);
    }
}

void outbox_add(struct outbox *outbox, const struct ce_event *event, void *tag)
{
    if (!outbox_has_room(outbox)) {
        complain(outbox, outbox->sender ? "its sink does not keep up" : "its sink has no address");
        return;
    }
    if (outbox->options.newest_only)
        drop_paused(outbox);
    size_t size = ce_stored_size(event);
    struct letter *letter = xmalloc(sizeof *letter + size);
    *letter = (struct letter){.outbox = outbox, .tag = tag, .size = size};
    ce_store(event, letter->event);
    list_push_back(&outbox->waiting, &letter->link);
    outbox->count++;
    outbox->bytes += size;
    start_letters(outbox);
}

static void forget(struct outbox *outbox)
{
    recall(outbox);
    list_foreach(letter, &outbox->waiting, struct letter, link)
        letter_free(letter);
}

void outbox_clear(struct outbox *outbox)
{
    forget(outbox);
    open_sender(outbox);
}

void outbox_free(struct outbox *outbox)
{
    if (!outbox)
        return;
    forget(outbox);
    json_decref(outbox->aim);
    meter_unref(outbox->meter);
    free((char *)outbox->options.ns);
    free((char *)outbox->options.name);
    free(outbox);
}
