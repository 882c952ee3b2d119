#include "eventing/plane/history.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/json.h"
#include "base/text.h"
#include "cloudevent/stored.h"
#include "eventing/plane/intake.h"
#include "eventing/plane/message.h"
#include "eventing/plane/topics.h"
#include "eventlog/scan.h"

enum {
    PAGE_MAX = 1000
};

struct plane_errand {
    struct plane *plane;
    enum plane_topic_kind kind;
    char *ns, *name, *id;
    struct intake intake; /* has the entrance and the port for every kind of errand */
    struct eventlog_search search;
    struct eventlog_job *job;

    /* Of a replay or a discard. */
    bool copies, more;
    uint32_t only; /* the reader that copies of past events are for; zero for all */
    int64_t count, in_append;

    void (*paged)(void *arg, const struct plane_page *page, const struct err *failure);
    plane_count_fn *counted;
    void *arg;
};

void plane_errand_cancel(struct plane_errand *errand)
{
    if (!errand)
        return;
    eventlog_cancel(errand->job);
    intake_fini(&errand->intake);
    free(errand->ns);
    free(errand->name);
    free(errand->id);
    free(errand);
}

static void finish_count(struct plane_errand *errand, const struct err *failure)
{
    errand->counted(errand->arg, errand->count, failure);
    plane_errand_cancel(errand);
}

static const struct member *member_named(const struct topic *topic, const char *name)
{
    map_foreach(entry, &topic->members)
        if (text_eq(((const struct member *)entry->value)->name, name))
            return entry->value;
    return NULL;
}

static const struct member *topic_member(const struct topic *topic, uint32_t reader_id)
{
    map_foreach(entry, &topic->members)
        if (((const struct member *)entry->value)->reader_id == reader_id)
            return entry->value;
    return NULL;
}

/* NULL if it has been removed meanwhile. */
static const struct topic *topic_of(const struct plane_errand *errand)
{
    return plane_topic(errand->plane,
                       (struct plane_topic_name){errand->kind, errand->ns, errand->name});
}

static struct plane_errand *errand_new(struct plane *plane, const struct plane_query *query,
                                       void *arg, struct err *err)
{
    struct plane_topic_name name = query->topic;
    const struct topic *topic = plane_topic(plane, name);
    if (!topic) {
        err_set(err, ERR_NOT_FOUND, "there is no ready %s %s/%s", plane_kind_text(name.kind),
                name.ns, name.name);
        return NULL;
    }
    const struct member *member = query->subscriber ? member_named(topic, query->subscriber) : NULL;
    if (query->subscriber && !member) {
        err_set(err, ERR_NOT_FOUND, "%s has no subscriber %s", topic->entrance->label,
                query->subscriber);
        return NULL;
    }
    plane->port = plane->port ?: eventlog_port_open(plane->directory.log, plane->loop);

    struct plane_errand *errand = xmalloc(sizeof *errand);
    *errand = (struct plane_errand){
        .plane = plane,
        .kind = name.kind,
        .ns = xstrdup(name.ns),
        .name = xstrdup(name.name),
        .id = xstrdup(query->id),
        .intake = {.entrance = entrance_ref(topic->entrance), .port = plane->port},
        .search = {.from = query->from,
                   .since_ms = query->since_ms,
                   .until_ms = query->until_ms,
                   .reader = member ? member->reader_id : 0,
                   .failed = query->failed,
                   .by_id = query->id,
                   .id_hash = (uint32_t)eventlog_hash(slice_of(query->id))},
        .arg = arg,
    };
    return errand;
}

static void on_appended(struct intake *intake, const struct intake_result *result)
{
    struct plane_errand *errand = container_of(intake, struct plane_errand, intake);
    scoped(err_fini) struct err err = {0};
    if (result->message)
        err_set(&err, result->status == 413 ? ERR_TOO_LARGE : ERR_UNAVAILABLE, "%s",
                result->message);
    else
        errand->count = (int64_t)intake->matches;
    finish_count(errand, err.code ? &err : NULL);
}

struct plane_errand *plane_append(struct plane *plane, struct plane_topic_name topic,
                                  struct ce_event *event, plane_count_fn *done, void *arg,
                                  struct err *err)
{
    struct plane_errand *errand =
        errand_new(plane, &(struct plane_query){.topic = topic}, arg, err);
    if (!errand)
        return NULL;
    errand->counted = done;
    errand->intake.done = on_appended;
    if (!intake_add(&errand->intake, event, err)) {
        err->code = err->code == ERR_EXPIRED ? ERR_MALFORMED : err->code;
        plane_errand_cancel(errand);
        return NULL;
    }
    intake_submit(&errand->intake);
    return errand;
}

/* The log has compared only a hash of the id. */
static bool load_found(const struct plane_errand *errand, struct eventlog_record *record,
                       struct ce_event *event)
{
    return !record->damaged && ce_load(event, eventlog_record_bytes(record)) &&
           (!errand->id || slice_eq(event->core[CE_ID], slice_of(errand->id)));
}

/* Reading. */

static json_t *describe_attempt(const struct eventlog_note *note)
{
    static const char *const stages[STAGES] = {"Subscriber", "Reply", "DeadLetterSink"};
    scoped(free_drop) char *error = note->error.len ? text_from_bytes(note->error) : NULL;
    return json_pack("{s:s, s:s, s:o*, s:I, s:s*}", "time",
                     time_format_ns((note->time_ms & (INT64_MAX >> 20)) * 1000000).text, "to",
                     stages[MIN(note->stage, STAGES - 1)], "status",
                     note->status ? json_integer(note->status) : NULL, "durationMs",
                     (json_int_t)note->duration_ms, "error", error);
}

static const char *state_text(const struct eventlog_trail *trail, enum eventlog_fate last)
{
    static const char *const settled[] = {
        [EVENTLOG_UNSETTLED] = "Done",  [EVENTLOG_DELIVERED] = "Delivered",
        [EVENTLOG_FAILED] = "Released", [EVENTLOG_DEAD_LETTERED] = "DeadLettered",
        [EVENTLOG_DROPPED] = "Dropped",
    };
    if (trail->standing == EVENTLOG_IS_SETTLED)
        return settled[last];
    if (trail->standing == EVENTLOG_IS_FAILED)
        return "Failed";
    return trail->problem ? "Retrying" : "Waiting";
}

static json_t *describe_trail(const char *subscriber, const struct eventlog_trail *trail,
                              bool with_attempts)
{
    json_t *attempts = with_attempts ? json_array() : NULL;
    struct eventlog_note note = {0};
    for (struct slice rest = {trail->notes, trail->notes_size}; eventlog_next_note(&rest, &note);)
        if (attempts && note.fate != EVENTLOG_DROPPED)
            json_array_append_new(attempts, describe_attempt(&note));
    return json_pack("{s:o, s:s, s:o*, s:o*}", "subscriber", obj_text(subscriber), "state",
                     state_text(trail, note.fate), "problem", obj_text(trail->problem), "attempts",
                     attempts);
}

static json_t *describe_find(const struct plane_errand *errand, const struct topic *topic,
                             const struct eventlog_find *find)
{
    json_t *deliveries = json_array();
    for (uint32_t i = 0; topic && i < find->record->reader_count; i++) {
        const struct member *member = topic_member(topic, find->record->readers[i]);
        if (member)
            json_array_append_new(deliveries,
                                  describe_trail(member->name, &find->trails[i], errand->id));
    }
    return deliveries;
}

static void on_page(void *arg, const struct eventlog_finds *finds, const struct err *failure)
{
    struct plane_errand *errand = arg;
    errand->job = NULL;
    if (failure) {
        errand->paged(errand->arg, NULL, failure);
        plane_errand_cancel(errand);
        return;
    }
    const struct topic *topic = topic_of(errand);
    scoped(free_drop) struct plane_item *items = xcalloc(finds->count + 1, sizeof *items);
    struct plane_page page = {items, 0, finds->next, finds->more};
    for (size_t i = 0; i < finds->count; i++) {
        struct eventlog_record *record = finds->items[i].record;
        scoped(ce_fini) struct ce_event event;
        ce_init(&event);
        if (load_found(errand, record, &event))
            items[page.count++] = (struct plane_item){
                record->position, record->stored_ms, record->replayed,
                eventlog_record_bytes(record), describe_find(errand, topic, &finds->items[i])};
    }
    errand->paged(errand->arg, &page, NULL);
    for (size_t i = 0; i < page.count; i++)
        json_decref(items[i].deliveries);
    plane_errand_cancel(errand);
}

struct plane_errand *plane_read(struct plane *plane, const struct plane_query *query, size_t limit,
                                void (*done)(void *arg, const struct plane_page *page,
                                             const struct err *failure),
                                void *arg, struct err *err)
{
    struct plane_errand *errand = errand_new(plane, query, arg, err);
    if (!errand)
        return NULL;
    errand->paged = done;
    errand->job = eventlog_scan(plane->port, errand->intake.entrance->topic, &errand->search,
                                MIN(MAX(limit, 1), PAGE_MAX), on_page, errand);
    return errand;
}

/* Replaying and discarding: a page is found, one append deals with it, and so on. */

static bool redo_failed(const struct plane_errand *errand, const struct eventlog_find *find,
                        struct eventlog_append *append)
{
    struct eventlog_record *record = find->record;
    scoped(free_drop) uint32_t *readers = xcalloc(record->reader_count + 1, sizeof *readers);
    uint32_t count = 0;
    for (uint32_t i = 0; i < record->reader_count; i++) {
        if (find->trails[i].standing != EVENTLOG_IS_FAILED ||
            (errand->search.reader && errand->search.reader != record->readers[i]))
            continue;
        eventlog_append_release(append, record->readers[i], record->position);
        readers[count++] = record->readers[i];
    }
    if (count && errand->copies) {
        struct eventlog_record *copy = eventlog_record_new(count, record->size);
        memcpy(copy->readers, readers, count * sizeof *readers);
        memcpy(eventlog_record_data(copy), eventlog_record_data(record), record->size);
        copy->id_hash = record->id_hash;
        copy->replayed = true;
        eventlog_append_add(append, copy);
    }
    return count;
}

static bool redo(const struct plane_errand *errand, const struct eventlog_find *find,
                 struct eventlog_append *append)
{
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    /* A damaged event cannot be replayed, but it can be discarded. */
    if ((errand->copies || errand->id) && !load_found(errand, find->record, &event))
        return false;
    if (errand->search.failed)
        return redo_failed(errand, find, append);
    if (find->record->replayed)
        return false;
    struct eventlog_record *copy = intake_match(errand->intake.entrance, &event, errand->only);
    if (!copy->reader_count) {
        eventlog_record_unref(copy);
        return false;
    }
    copy->replayed = true;
    eventlog_append_add(append, copy);
    return true;
}

static void find_page(struct plane_errand *errand);

static void on_redone(void *arg, const struct err *failure)
{
    struct plane_errand *errand = arg;
    errand->job = NULL;
    errand->count += failure ? 0 : errand->in_append;
    if (failure || !errand->more)
        finish_count(errand, failure);
    else
        find_page(errand);
}

static void on_found(void *arg, const struct eventlog_finds *finds, const struct err *failure)
{
    struct plane_errand *errand = arg;
    errand->job = NULL;
    if (failure) {
        finish_count(errand, failure);
        return;
    }
    struct eventlog_append *append =
        eventlog_append_new(errand->intake.entrance->topic, errand->search.failed);
    errand->in_append = 0;
    for (size_t i = 0; i < finds->count; i++)
        errand->in_append += redo(errand, &finds->items[i], append);
    errand->search.from = finds->next;
    errand->more = finds->more;
    errand->job = eventlog_append_submit(append, errand->intake.port, on_redone, errand);
}

static void find_page(struct plane_errand *errand)
{
    const struct topic *topic = topic_of(errand);
    /* Small beside the quota, since the copies are in the log before their originals can go. */
    errand->search.max_bytes = topic ? topic->limits.quota_bytes / 32 : 0;
    errand->job = eventlog_scan(errand->intake.port, errand->intake.entrance->topic,
                                &errand->search, PAGE_MAX, on_found, errand);
}

static struct plane_errand *start_redo(struct plane *plane, const struct plane_query *query,
                                       bool copies, plane_count_fn *done, void *arg,
                                       struct err *err)
{
    struct plane_errand *errand = errand_new(plane, query, arg, err);
    if (!errand)
        return NULL;
    errand->counted = done;
    errand->copies = copies;
    errand->search.failed |= !copies;
    /* Copies that fail again must not be found in their turn. */
    errand->search.before = eventlog_topic_extent(errand->intake.entrance->topic).end;
    if (!errand->search.failed) {
        errand->only = errand->search.reader;
        errand->search.reader = 0;
    }
    find_page(errand);
    return errand;
}

struct plane_errand *plane_replay(struct plane *plane, const struct plane_query *query,
                                  plane_count_fn *done, void *arg, struct err *err)
{
    return start_redo(plane, query, true, done, arg, err);
}

struct plane_errand *plane_discard(struct plane *plane, const struct plane_query *query,
                                   plane_count_fn *done, void *arg, struct err *err)
{
    return start_redo(plane, query, false, done, arg, err);
}

static bool adopt_item(const struct topic *topic, const json_t *item,
                       struct eventlog_append *append, struct err *err)
{
    scoped(buf_fini) struct buf bytes = {0};
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    if (!base64_decode(&bytes, slice_of(obj_str(item, "event"))) ||
        !ce_load(&event, buf_slice(&bytes)))
        return err_set(err, ERR_MALFORMED, "an event is malformed");
    const json_t *names = obj_get(item, "subscribers");
    struct eventlog_record *record = message_store(&event, (uint32_t)json_array_size(names));
    for (size_t i = 0; i < record->reader_count; i++) {
        const char *name = json_string_value(json_array_get(names, i)) ?: "";
        const struct member *member = member_named(topic, name);
        if (!member) {
            eventlog_record_unref(record);
            return err_set(err, ERR_NOT_FOUND, "%s has no subscriber %s", topic->entrance->label,
                           name);
        }
        record->readers[i] = member->reader_id;
    }
    eventlog_append_add(append, record);
    return true;
}

struct plane_errand *plane_adopt(struct plane *plane, struct plane_topic_name topic,
                                 const json_t *items, plane_count_fn *done, void *arg,
                                 struct err *err)
{
    struct plane_errand *errand =
        errand_new(plane, &(struct plane_query){.topic = topic}, arg, err);
    if (!errand)
        return NULL;
    errand->counted = done;
    errand->in_append = (int64_t)json_array_size(items);
    struct eventlog_append *append = eventlog_append_new(errand->intake.entrance->topic, true);
    obj_each(item, items) {
        if (!adopt_item(topic_of(errand), item, append, err)) {
            eventlog_append_free(append);
            plane_errand_cancel(errand);
            return NULL;
        }
    }
    errand->job = eventlog_append_submit(append, errand->intake.port, on_redone, errand);
    return errand;
}
