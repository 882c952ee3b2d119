#include "eventing/plane/plane.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "eventing/plane/topics.h"
#include "eventlog/reader.h"
#include "telemetry/meter.h"

enum {
    TELL_MS = 1000
};

const char *plane_kind_text(enum plane_topic_kind kind)
{
    return kind == PLANE_BROKER ? "Broker" : "Channel";
}

static char *log_name(struct plane_topic_name name)
{
    return xasprintf("%s/%s/%s", plane_kind_text(name.kind), name.ns, name.name);
}

static char *key_of(struct plane_topic_name name, const char *service)
{
    if (name.kind == PLANE_BROKER)
        return entrance_key_by_path(BROKER_SERVICE, name.ns, name.name);
    scoped(free_drop) char *usual = xasprintf("%s-kn-channel", name.name);
    return entrance_key_by_host(service ?: usual, name.ns);
}

static char *label_of(struct plane_topic_name name)
{
    return xasprintf("%s %s/%s", plane_kind_text(name.kind), name.ns, name.name);
}

struct topic *plane_topic(struct plane *plane, struct plane_topic_name name)
{
    scoped(free_drop) char *text = log_name(name);
    return map_get(&plane->topics, text);
}

struct station *plane_pick_station(struct plane *plane)
{
    return plane->stations[plane->turn++ % plane->station_count];
}

/* The directory. */

static void refresh(void *arg)
{
    struct station *station = arg;
    if (!station->stopped)
        station_entrances(station);
}

/* Takes the reference. NULL removes what is there. */
static void publish(struct plane *plane, const char *key, struct entrance *entrance)
{
    struct directory *directory = &plane->directory;
    pthread_mutex_lock(&directory->lock);
    struct entrance *old = map_remove(&directory->entrances, key);
    if (entrance)
        map_put(&directory->entrances, key, entrance);
    directory->version += old || entrance;
    pthread_mutex_unlock(&directory->lock);

    /* An idle station would keep the old sink from being released. */
    for (unsigned i = 0; old && old->kind == ENTRANCE_SINK && i < plane->station_count; i++)
        station_post(plane->stations[i], refresh, plane->stations[i]);
    entrance_unref(old);
}

void plane_put_sink(struct plane *plane, const char *service, const char *ns, const char *name,
                    struct plane_sink sink)
{
    scoped(free_drop) char *key = entrance_key_by_path(service, ns, name);
    struct entrance *entrance = entrance_new(ENTRANCE_SINK, xasprintf("sink %s/%s", ns, name));
    entrance->sink = sink;
    publish(plane, key, entrance);
}

void plane_remove_sink(struct plane *plane, const char *service, const char *ns, const char *name)
{
    scoped(free_drop) char *key = entrance_key_by_path(service, ns, name);
    publish(plane, key, NULL);
}

/* The log. */

struct visit {
    void (*visit)(void *arg, struct plane_topic_name name);
    void *arg;
};

static void visit_log_name(void *arg, const char *text)
{
    const struct visit *visit = arg;
    struct slice rest = slice_of(text);
    bool broker = slice_eq(slice_cut(&rest, '/'), SLICE("Broker"));
    scoped(free_drop) char *ns = slice_dup(slice_cut(&rest, '/'));
    scoped(free_drop) char *name = slice_dup(rest);
    visit->visit(visit->arg,
                 (struct plane_topic_name){broker ? PLANE_BROKER : PLANE_CHANNEL, ns, name});
}

void plane_each_topic(struct plane *plane, void (*visit)(void *arg, struct plane_topic_name name),
                      void *arg)
{
    if (plane->directory.log)
        eventlog_each_topic(plane->directory.log, visit_log_name, &(struct visit){visit, arg});
}

static void publish_early(void *arg, struct plane_topic_name name)
{
    scoped(free_drop) char *key = key_of(name, NULL);
    publish(arg, key, entrance_new(ENTRANCE_EARLY, label_of(name)));
}

static void on_log_changed(void *arg)
{
    struct plane *plane = arg;
    if (!atomic_exchange(&plane->stale, true))
        uv_async_send(&plane->stirred);
}

static void on_stirred(uv_async_t *handle)
{
    struct plane *plane = handle->data;
    delay_start(plane->tell_timer, MAX(plane->told_ms + TELL_MS - clock_mono_ms(), 0));
}

static bool open_log(struct plane *plane, struct err *err)
{
    if (plane->directory.log)
        return true;
    struct eventlog *log = eventlog_open(plane->path, on_log_changed, plane, err);
    if (!log)
        return err_wrap(err, "cannot open the event log");
    pthread_mutex_lock(&plane->directory.lock);
    plane->directory.log = log;
    pthread_mutex_unlock(&plane->directory.lock);
    plane_each_topic(plane, publish_early, plane);
    return true;
}

/* Topics. */

static void member_free(void *arg)
{
    struct member *member = arg;
    subscriber_free(member->subscriber);
    itinerary_unref(member->itinerary);
    free(member->name);
    free(member);
}

static void topic_free(void *arg)
{
    struct topic *topic = arg;
    map_clear(&topic->members, member_free);
    entrance_unref(topic->entrance);
    free(topic->ns);
    free(topic->name);
    free(topic->uid);
    free(topic->key);
    free(topic);
}

static struct itinerary *itinerary_of(const struct topic *topic, const struct entrance *entrance,
                                      const struct plane_subscriber *spec)
{
    bool broker = topic->kind == PLANE_BROKER;
    scoped(free_drop) char *own_url = xasprintf(
        "http://" BROKER_SERVICE "." SYSTEM_NAMESPACE ".svc/%s/%s", topic->ns, topic->name);
    struct plane_destination reply =
        broker ? (struct plane_destination){.url = own_url} : spec->reply;
    struct itinerary *itinerary = itinerary_new(topic->ns, spec->target, reply, &spec->policy);
    itinerary->meter = meter_open(&(struct meter_name){broker ? METER_TRIGGER : METER_SUBSCRIPTION,
                                                       topic->ns, spec->name, .parent = topic->name,
                                                       .detail = spec->filter_type});
    if (itinerary->stops[STAGE_REPLY].url) {
        itinerary->replies = broker ? REPLIES_STRICT : REPLIES_OPTIONAL;
        itinerary->max_reply_bytes = entrance->max_event_bytes;
    }
    itinerary->home = entrance->topic;
    itinerary->paused =
        spec->paused || (text_empty(spec->target.url) && (broker || text_empty(reply.url)));
    itinerary->ordered = spec->ordered;
    itinerary->max_in_flight =
        MIN(spec->max_in_flight ?: PLANE_DEFAULT_IN_FLIGHT, PLANE_MAX_IN_FLIGHT);
    itinerary->cap = (struct eventlog_cap){
        .count = spec->max_backlog ?: INT64_MAX,
        .bytes = spec->max_backlog_bytes ?: topic->limits.quota_bytes / 2,
        .reject = spec->overflow == PLANE_REJECT,
    };
    return itinerary;
}

static struct eventlog_reader *open_reader(const struct topic *topic, struct entrance *entrance,
                                           const struct plane_subscriber *spec,
                                           const struct itinerary *itinerary)
{
    scoped(free_drop) char *label =
        xasprintf("%s %s", topic->kind == PLANE_BROKER ? "Trigger" : "Subscription", spec->name);
    return eventlog_reader_open(entrance->topic, spec->uid, label, itinerary->cap);
}

static struct member *put_member(struct plane *plane, struct topic *topic,
                                 struct entrance *entrance, const struct plane_subscriber *spec)
{
    struct itinerary *itinerary = itinerary_of(topic, entrance, spec);
    struct member *member = map_get(&topic->members, spec->uid);
    if (!member) {
        struct eventlog_reader *reader = open_reader(topic, entrance, spec, itinerary);
        member = xcalloc(1, sizeof *member);
        member->name = xstrdup(spec->name);
        member->reader_id = eventlog_reader_id(reader);
        member->subscriber = subscriber_new(plane_pick_station(plane), reader, itinerary);
        map_put(&topic->members, spec->uid, member);
    } else if (!itinerary_equal(member->itinerary, itinerary)) {
        eventlog_reader_unref(open_reader(topic, entrance, spec, itinerary));
        subscriber_update(member->subscriber, itinerary);
    } else {
        itinerary_unref(itinerary);
        itinerary = take(member->itinerary);
    }
    itinerary_unref(member->itinerary);
    member->itinerary = itinerary;
    return member;
}

static bool is_member(void *arg, const char *uid)
{
    return map_get(arg, uid);
}

static void put_members(struct plane *plane, struct topic *topic, struct entrance *entrance,
                        const struct plane_topic *spec)
{
    scoped(free_drop) struct ce_filter **filters =
        xcalloc(spec->subscriber_count + 1, sizeof(struct ce_filter *));
    entrance->readers = xcalloc(spec->subscriber_count + 1, sizeof *entrance->readers);
    for (size_t i = 0; i < spec->subscriber_count; i++) {
        struct member *member = put_member(plane, topic, entrance, &spec->subscribers[i]);
        if (member->listed)
            continue;
        member->listed = true;
        filters[entrance->reader_count] = spec->subscribers[i].filter;
        entrance->readers[entrance->reader_count++] = member->reader_id;
    }
    entrance->matcher = ce_matcher_new(filters, entrance->reader_count);

    map_foreach(entry, &topic->members) {
        struct member *member = entry->value;
        if (member->listed)
            member->listed = false;
        else
            member_free(map_remove(&topic->members, entry->key));
    }
    eventlog_prune_readers(entrance->topic, is_member, &topic->members);
}

static void withdraw(struct plane *plane, struct plane_topic_name name, const char *text)
{
    struct topic *topic = map_remove(&plane->topics, text);
    scoped(free_drop) char *key = topic ? xstrdup(topic->key) : key_of(name, NULL);
    publish(plane, key, NULL);
    if (topic)
        topic_free(topic);
}

static struct topic *topic_new(const struct plane_topic *spec)
{
    struct topic *topic = xmalloc(sizeof *topic);
    *topic = (struct topic){
        .kind = spec->name.kind,
        .ns = xstrdup(spec->name.ns),
        .name = xstrdup(spec->name.name),
        .uid = xstrdup(spec->uid),
        .key = key_of(spec->name, spec->service),
    };
    return topic;
}

bool plane_put_topic(struct plane *plane, const struct plane_topic *spec, struct err *err)
{
    if (!open_log(plane, err))
        return false;
    scoped(free_drop) char *text = log_name(spec->name);
    struct topic *topic = map_get(&plane->topics, text);
    if (!topic || !text_eq(topic->uid, spec->uid)) {
        /* An early entrance is replaced in one step, so that no producer gets a 404 in between. */
        scoped(free_drop) char *usual = key_of(spec->name, NULL);
        struct topic *fresh = topic_new(spec);
        if (topic || !text_eq(usual, fresh->key))
            withdraw(plane, spec->name, text);
        map_put(&plane->topics, text, topic = fresh);
    }
    topic->limits = (struct eventlog_limits){spec->retention_ms ?: PLANE_DEFAULT_RETENTION_MS,
                                             spec->quota_bytes ?: PLANE_DEFAULT_QUOTA_BYTES};

    bool broker = topic->kind == PLANE_BROKER;
    struct entrance *entrance =
        entrance_new(broker ? ENTRANCE_BROKER : ENTRANCE_CHANNEL, label_of(spec->name));
    entrance->topic = eventlog_topic_open(plane->directory.log, text, spec->uid, topic->limits);
    entrance->meter = meter_open(&(struct meter_name){
        .kind = broker ? METER_BROKER : METER_CHANNEL, .ns = topic->ns, .name = topic->name});
    if (spec->max_event_bytes)
        entrance->max_event_bytes = MIN(spec->max_event_bytes, PLANE_MAX_EVENT_BYTES);
    put_members(plane, topic, entrance, spec);

    entrance_unref(topic->entrance);
    topic->entrance = entrance;
    publish(plane, topic->key, entrance_ref(entrance));
    on_log_changed(plane);
    return true;
}

void plane_remove_topic(struct plane *plane, struct plane_topic_name name)
{
    if (!plane->directory.log)
        return;
    scoped(free_drop) char *text = log_name(name);
    withdraw(plane, name, text);
    eventlog_topic_delete(plane->directory.log, text);
}

struct plane *plane_new(uv_loop_t *loop, const char *path, const struct plane_host *host)
{
    struct plane *plane = xcalloc(1, sizeof *plane + host->loops * sizeof(struct station *));
    plane->loop = loop;
    plane->path = xstrdup(path);
    pthread_mutex_init(&plane->directory.lock, NULL);
    uv_async_init(loop, &plane->stirred, on_stirred);
    plane->stirred.data = plane;
    plane->tell_timer = delay_new(loop, plane_tell, plane);
    for (; plane->station_count < host->loops; plane->station_count++)
        plane->stations[plane->station_count] = station_new(host, &plane->directory);

    /* Serving must start whatever has become of the events. Each put tries again, and says why. */
    scoped(err_fini) struct err err = {0};
    if (access(path, F_OK) == 0 && !open_log(plane, &err))
        log_error("eventing", "%s", err.message);
    return plane;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void plane_free(struct plane *plane)
{
    if (!plane)
        return;
    map_clear(&plane->topics, topic_free);
    map_clear(&plane->directory.entrances, entrance_unref);
    eventlog_port_close(plane->port);
    eventlog_close(plane->directory.log);
    for (unsigned i = 0; i < plane->station_count; i++)
        station_unref(plane->stations[i]);
    pthread_mutex_destroy(&plane->directory.lock);
    delay_free(plane->tell_timer);
    free(plane->path);
    uv_close((uv_handle_t *)&plane->stirred, on_closed);
}
