/* How topics and subscribers stand, for conditions, the console and the metrics. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "eventing/plane/topics.h"

static enum plane_pressure subscriber_pressure(const struct eventlog_backlog *backlog,
                                               const struct eventlog_cap *cap)
{
    int64_t count = backlog->waiting + backlog->failed;
    int64_t bytes = backlog->waiting_bytes + backlog->failed_bytes;
    if (count <= 0)
        return PLANE_ROOMY;
    if (count >= cap->count || bytes + bytes / count > cap->bytes)
        return PLANE_FULL;
    return count >= cap->count - cap->count / 2 || bytes >= cap->bytes / 2 ? PLANE_FILLING
                                                                           : PLANE_ROOMY;
}

static void read_member(const struct member *member, struct plane_subscriber_state *state)
{
    const struct eventlog_cap *cap = &member->itinerary->cap;
    subscriber_read(member->subscriber, state);
    state->pressure = subscriber_pressure(&state->backlog, cap);
    state->max_backlog = cap->count == INT64_MAX ? 0 : cap->count;
    state->max_backlog_bytes = cap->bytes;
}

static void read_topic(struct plane *plane, const struct topic *topic,
                       struct plane_topic_state *state)
{
    int64_t quota = topic->limits.quota_bytes, undelivered = 0;
    *state = (struct plane_topic_state){.extent = eventlog_topic_extent(topic->entrance->topic),
                                        .quota_bytes = quota};
    map_foreach(entry, &topic->members) {
        struct plane_subscriber_state member;
        read_member(entry->value, &member);
        undelivered += member.backlog.waiting_bytes + member.backlog.failed_bytes;
    }
    /* An event counts for each of its subscribers, so the sum may be too high. But a sweep keeps
     * the log well below its quota unless it finds nothing to remove. */
    if (MIN(undelivered, state->extent.bytes) >= quota / 2)
        state->pressure = state->extent.bytes > quota - quota / 16 ? PLANE_FULL : PLANE_FILLING;

    scoped(err_fini) struct err err = {0};
    if (!eventlog_healthy(plane->directory.log, &err))
        snprintf(state->problem, sizeof state->problem, "%s", err.message);
}

bool plane_read_topic(struct plane *plane, struct plane_topic_name name,
                      struct plane_topic_state *state)
{
    const struct topic *topic = plane_topic(plane, name);
    if (topic)
        read_topic(plane, topic, state);
    return topic;
}

bool plane_read_subscriber(struct plane *plane, struct plane_topic_name name, const char *uid,
                           struct plane_subscriber_state *state)
{
    const struct topic *topic = plane_topic(plane, name);
    const struct member *member = topic ? map_get(&topic->members, uid) : NULL;
    if (member)
        read_member(member, state);
    return member;
}

void plane_watch(struct plane *plane,
                 void (*changed)(void *arg, struct plane_topic_name topic, const char *subscriber),
                 void *arg)
{
    plane->changed = changed;
    plane->changed_arg = arg;
}

static bool is_news(const struct plane_subscriber_state *a, const struct plane_subscriber_state *b)
{
    return a->pressure != b->pressure || a->backlog.waiting != b->backlog.waiting ||
           a->backlog.failed != b->backlog.failed || a->backlog.dropped != b->backlog.dropped ||
           !text_eq(a->problem, b->problem);
}

static void tell_of_topic(struct plane *plane, struct topic *topic)
{
    struct plane_topic_name name = {topic->kind, topic->ns, topic->name};
    struct plane_topic_state before = topic->told;
    read_topic(plane, topic, &topic->told);
    if (before.pressure != topic->told.pressure || !text_eq(before.problem, topic->told.problem))
        plane->changed(plane->changed_arg, name, NULL);
    map_foreach(entry, &topic->members) {
        struct member *member = entry->value;
        struct plane_subscriber_state told = member->told;
        read_member(member, &member->told);
        if (is_news(&told, &member->told))
            plane->changed(plane->changed_arg, name, member->name);
    }
}

void plane_tell(void *arg)
{
    struct plane *plane = arg;
    plane->stale = false;
    plane->told_ms = clock_mono_ms();
    map_foreach(entry, &plane->topics)
        if (plane->changed)
            tell_of_topic(plane, entry->value);
}

static const char *const pressures[] = {"Roomy", "Filling", "Full"};

static json_t *report_member(const struct member *member)
{
    struct plane_subscriber_state state;
    read_member(member, &state);
    const struct eventlog_backlog *b = &state.backlog;
    return json_pack("{s:o, s:o*, s:b, s:I, s:I, s:I, s:I, s:i, s:I, s:I, s:I, s:s, s:o*}", "name",
                     obj_text(member->name), "url",
                     obj_text(member->itinerary->stops[STAGE_SUBSCRIBER].shown), "paused",
                     member->itinerary->paused, "backlog", (json_int_t)b->waiting, "backlogBytes",
                     (json_int_t)b->waiting_bytes, "failed", (json_int_t)b->failed, "failedBytes",
                     (json_int_t)b->failed_bytes, "inFlight", (int)state.in_flight, "delivered",
                     (json_int_t)b->delivered, "deadLettered", (json_int_t)b->dead_lettered,
                     "dropped", (json_int_t)b->dropped, "pressure", pressures[state.pressure],
                     "problem", obj_text(state.problem[0] ? state.problem : NULL));
}

static int compare_members(const void *a, const void *b)
{
    return strcmp((*(const struct member *const *)a)->name,
                  (*(const struct member *const *)b)->name);
}

static int compare_topics(const void *a, const void *b)
{
    const struct topic *x = *(const struct topic *const *)a, *y = *(const struct topic *const *)b;
    return strcmp(x->ns, y->ns) ?: strcmp(x->name, y->name) ?: (int)x->kind - (int)y->kind;
}

/* Ends with NULL. */
static void **sorted_values(const struct map *map, int (*compare)(const void *, const void *))
{
    void **values = xcalloc(map->count + 1, sizeof *values), **end = values;
    map_foreach(entry, map)
        *end++ = entry->value;
    qsort(values, map->count, sizeof *values, compare);
    return values;
}

static json_t *report_topic(struct plane *plane, const struct topic *topic)
{
    json_t *subscribers = json_array();
    scoped(free_drop) void **members = sorted_values(&topic->members, compare_members);
    for (void **member = members; *member; member++)
        json_array_append_new(subscribers, report_member(*member));

    struct plane_topic_state state;
    read_topic(plane, topic, &state);
    return json_pack("{s:s, s:o, s:o, s:I, s:I, s:I, s:s, s:o*, s:o}", "kind",
                     plane_kind_text(topic->kind), "namespace", obj_text(topic->ns), "name",
                     obj_text(topic->name), "accepted", (json_int_t)state.extent.end - 1, "bytes",
                     (json_int_t)state.extent.bytes, "quotaBytes", (json_int_t)state.quota_bytes,
                     "pressure", pressures[state.pressure], "problem",
                     obj_text(state.problem[0] ? state.problem : NULL), "subscribers", subscribers);
}

json_t *plane_report(struct plane *plane)
{
    json_t *report = json_array();
    scoped(free_drop) void **topics = sorted_values(&plane->topics, compare_topics);
    for (void **topic = topics; *topic; topic++)
        json_array_append_new(report, report_topic(plane, *topic));
    return report;
}
