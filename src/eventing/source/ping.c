/* PingSource: one alarm for each, set to its next tick. */
#include "api/object.h"
#include "base/alloc.h"
#include "base/cron.h"
#include "base/encode.h"
#include "base/random.h"
#include "cluster/alarm.h"
#include "eventing/source/outbox.h"
#include "eventing/source/reconcilers.h"
#include "eventing/source/source.h"

#define EVENT_TYPE "dev.knative.sources.ping"

enum {
    /* Alarms run on the monotonic clock, so they notice a step of the wall clock, or a suspend,
     * only by looking. */
    LOOK_MS = 60 * 1000,
    /* After a small step back no tick comes twice. After a larger one the old time was wrong. */
    STEP_BACK_MAX_S = 3 * 60 * 60,
    UNDER_WAY_MAX = 1000,
    UNDER_WAY_BYTES_MAX = 16 << 20,
};

struct ping {
    struct cluster *cluster;
    struct outbox *outbox;
    struct alarm *alarm;
    char *event_source;

    json_t *spec; /* that the rest is made from */
    struct cron cron;
    struct zone *zone;
    struct buf payload;
    int64_t planned_s, due_s; /* the tick that is due is the first after the time of planning */
};

static void arm(struct ping *ping)
{
    alarm_start(ping->alarm,
                MIN(MAX(ping->due_s * 1000 - cluster_now_ms(ping->cluster), 0), LOOK_MS));
}

static void plan(struct ping *ping, int64_t after_s)
{
    ping->planned_s = after_s;
    if (cron_next(&ping->cron, ping->zone, after_s, &ping->due_s))
        arm(ping);
    else
        alarm_stop(ping->alarm);
}

static void make_event(const struct ping *ping, struct ce_event *event)
{
    char *id = ce_alloc(event, UUID_SIZE);
    random_uuid(id);
    ce_start(event, slice_of(id), slice_of(ping->event_source), SLICE(EVENT_TYPE));
    ce_set_time(event, SLICE("time"), cluster_now_ms(ping->cluster) * 1000000);
    const char *content_type = obj_str(ping->spec, "contentType");
    event->data = buf_slice(&ping->payload);
    if (event->data.len && content_type)
        event->core[CE_DATACONTENTTYPE] = slice_of(content_type);
}

static void on_alarm(void *arg)
{
    struct ping *ping = arg;
    int64_t now_s = cluster_now_ms(ping->cluster) / 1000;
    if (now_s >= ping->due_s) {
        scoped(ce_fini) struct ce_event event;
        ce_init(&event);
        make_event(ping, &event);
        outbox_add(ping->outbox, &event, NULL);
        plan(ping, now_s);
    } else if (now_s < ping->planned_s - STEP_BACK_MAX_S) {
        plan(ping, now_s);
    } else {
        arm(ping);
    }
}

static struct ping *ping_new(const struct pass *pass)
{
    const struct sources *sources = pass->context;
    struct ping *ping = xcalloc(1, sizeof *ping);
    ping->cluster = pass->cluster;
    ping->alarm = alarm_new(pass->cluster, on_alarm, ping);
    ping->event_source = xasprintf("/apis/v1/namespaces/%s/pingsources/%s", pass->ns, pass->name);
    ping->outbox = outbox_new(&(struct outbox_options){
        .plane = sources->options.plane,
        .loop = cluster_loop(pass->cluster),
        .kind = METER_PING_SOURCE,
        .ns = pass->ns,
        .name = pass->name,
        .window = UNDER_WAY_MAX,
        .newest_only = true,
        .max_count = UNDER_WAY_MAX,
        .max_bytes = UNDER_WAY_BYTES_MAX,
    });
    return ping;
}

void ping_free(void *arg)
{
    struct ping *ping = arg;
    if (!ping)
        return;
    alarm_free(ping->alarm);
    outbox_free(ping->outbox);
    zone_free(ping->zone);
    buf_fini(&ping->payload);
    json_decref(ping->spec);
    free(ping->event_source);
    free(ping);
}

/* Admission has checked all this, but the zone's file may have gone since. */
static bool configure(struct ping *ping, const json_t *spec, struct err *err)
{
    json_decref(ping->spec);
    ping->spec = json_deep_copy(spec);
    if (!cron_parse(obj_str(ping->spec, "schedule") ?: "", &ping->cron, err))
        return false;
    scoped(free_drop) char *prefix = slice_dup(ping->cron.zone_name);
    zone_free(ping->zone);
    ping->zone = zone_load(obj_str(spec, "timezone") ?: prefix, err);

    buf_truncate(&ping->payload, 0);
    buf_add_slice(&ping->payload, slice_of(obj_str(spec, "data")));
    base64_decode(&ping->payload, slice_of(obj_str(spec, "dataBase64")));
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    make_event(ping, &event);
    return ping->zone && ce_check(&event, err);
}

static void stop(struct pass *pass)
{
    struct sources *sources = pass->context;
    scoped(free_drop) char *key = source_key(pass);
    ping_free(map_remove(&sources->pings, key));
}

static bool run(struct pass *pass, json_t *source, struct err *err)
{
    struct sources *sources = pass->context;
    scoped(free_drop) char *key = source_key(pass);
    struct ping *ping = map_get(&sources->pings, key) ?: ping_new(pass);
    map_put(&sources->pings, key, ping);
    source_declare_event(source, EVENT_TYPE, ping->event_source);
    outbox_aim(ping->outbox, source);
    if (obj_equal(ping->spec, obj_get(source, "spec")))
        return true;
    if (!configure(ping, obj_get(source, "spec"), err))
        return false;
    /* A tick that is due, and whose alarm has not gone off yet, survives the edit. */
    int64_t now_s = pass->now_ms / 1000;
    plan(ping, alarm_armed(ping->alarm) ? MIN(now_s, ping->due_s - 1) : now_s);
    return true;
}

static const char *const dependents[] = {CONDITION_SINK_PROVIDED, CONDITION_DEPLOYED,
                                         CONDITION_OIDC_IDENTITY, NULL};

static bool reconcile(struct pass *pass, json_t *source, struct err *err)
{
    const struct conditions set = {source, dependents, pass->now_ms};
    source_mark_no_oidc(&set, CONDITION_OIDC_IDENTITY);
    obj_set(source, "status.ceAttributes", NULL);
    if (!source_resolve_sink(pass, &set)) {
        stop(pass);
        return true;
    }
    if (!run(pass, source, err)) {
        stop(pass);
        conditions_mark_false(&set, CONDITION_DEPLOYED, "InvalidSpec", "%s", err->message);
        return false;
    }
    conditions_mark_true(&set, CONDITION_DEPLOYED);
    return true;
}

const struct controller_type ping_controller = {
    .name = "ping-source-controller",
    .kind = KIND_PING_SOURCE,
    .reconcile = reconcile,
    .gone = stop,
    .conditions = true,
    .dependents = dependents,
};
