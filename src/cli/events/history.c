/* The verbs of `knap events` that work on what a log holds. */
#include <inttypes.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/uri.h"
#include "cli/events/show.h"
#include "cli/events/topics.h"
#include "cli/exit.h"

enum {
    DEFAULT_TAIL = 10,
    POLL_MS = 500,
};

/* One pass over the logs. */
struct listing {
    struct events *events;
    /* Prints an item, or adds rows for it; for a NULL one, the heading. */
    void (*show)(const struct listing *listing, const json_t *topic, const json_t *item,
                 json_t *rows);
    int64_t last; /* negative: all */
    bool follow;

    struct output_table table;
    size_t count;
};

static void add_number(struct buf *path, const char *name, int64_t number)
{
    scoped(free_drop) char *text = number < 0 ? NULL : xasprintf("%" PRId64, number);
    uri_add_query(path, name, text);
}

static void add_time(struct buf *path, const char *name, int64_t wall_ms)
{
    uri_add_query(path, name, wall_ms ? time_format_ns(wall_ms * 1000000).text : NULL);
}

static struct buf query_path(const struct events *events, const json_t *topic, const char *ending)
{
    struct buf path = topic_path(events, topic, ending);
    uri_add_query(&path, "subscriber", topics_subscriber(events));
    uri_add_query(&path, "id", events->id);
    uri_add_query(&path, "failed", events->failed ? "true" : NULL);
    add_time(&path, "since", events->since_ms);
    add_time(&path, "until", events->until_ms);
    return path;
}

static void show_items(struct listing *listing, const json_t *topic, const json_t *items)
{
    json_auto_t *rows = json_array();
    obj_each(item, items) {
        if (listing->events->json) {
            show_json(topic, item);
        } else {
            if (!listing->count)
                listing->show(listing, topic, NULL, rows);
            listing->show(listing, topic, item, rows);
        }
        listing->count++;
    }
    output_rows(&listing->table, rows);
}

static int64_t stored_ms(const json_t *item)
{
    int64_t wall_ms = 0;
    time_parse(obj_str(item, "stored"), &wall_ms);
    return wall_ms;
}

/* Where a listing stands in one replica's log. */
struct cursor {
    int64_t from; /* negative before the first page */
    bool ended;
};

/* Adds the next page to `items`. Only a single log can be waited for. */
static bool read_page(const struct listing *listing, const json_t *topic, size_t replica,
                      struct cursor *cursor, json_t *items, struct err *err)
{
    const struct replicas *replicas = &listing->events->replicas;
    scoped(buf_fini) struct buf path = query_path(listing->events, topic, "");
    bool first = cursor->from < 0;
    add_number(&path, first ? "last" : "from", first ? listing->last : cursor->from);
    uri_add_query(&path, "wait", cursor->ended && replicas->count == 1 ? "true" : NULL);
    json_auto_t *page = replicas_call(
        replicas, replica, (struct client_request){.path = path.data, .endless = true}, err);
    obj_each(item, obj_get(page, "items")) {
        obj_set_str(item, "replica", replicas_name(replicas, replica));
        size_t at = json_array_size(items);
        while (replica && at && stored_ms(json_array_get(items, at - 1)) > stored_ms(item))
            at--;
        json_array_insert(items, at, item);
    }
    *cursor = (struct cursor){obj_int(page, "next", 0), !obj_bool(page, "more", false)};
    return page;
}

/* In rounds of a page from each replica, which are merged by time. */
static bool list_topic(struct listing *listing, const json_t *topic, struct err *err)
{
    size_t count = listing->events->replicas.count;
    scoped(free_drop) struct cursor *cursors = xcalloc(count, sizeof *cursors);
    for (size_t i = 0; i < count; i++)
        cursors[i].from = -1;
    for (bool first = true, more = true; more || listing->follow; first = false) {
        if (!more && count > 1)
            nanosleep(&(struct timespec){.tv_nsec = POLL_MS * 1000000L}, NULL);
        json_auto_t *items = json_array();
        more = false;
        for (size_t i = 0; i < count; i++) {
            if ((!cursors[i].ended || listing->follow) &&
                !read_page(listing, topic, i, &cursors[i], items, err))
                return false;
            more |= !cursors[i].ended;
        }
        while (first && count > 1 && listing->last >= 0 &&
               json_array_size(items) > (size_t)listing->last)
            json_array_remove(items, 0);
        show_items(listing, topic, items);
        if (fflush(stdout) != 0)
            return err_errno(err, "cannot write the output");
        if (first && listing->follow && !listing->count)
            output_note("Waiting for events.");
    }
    return true;
}

static bool list_all(struct listing *listing, struct err *err)
{
    json_auto_t *topics = topics_find(listing->events, err);
    obj_each(topic, topics)
        if (!list_topic(listing, topic, err))
            return false;
    return topics;
}

static void show_for_tail(const struct listing *listing, const json_t *topic, const json_t *item,
                          json_t *rows)
{
    (void)listing;
    (void)topic;
    show_tail_row(rows, item);
}

bool events_tail(struct events *events, struct err *err)
{
    struct listing listing = {
        .events = events,
        .show = show_for_tail,
        .last = events->last >= 0 || events->since || events->until ? events->last : DEFAULT_TAIL,
        .follow = !events->no_follow && !events->until,
    };
    json_auto_t *topic = topics_find_one(events, err);
    if (!topic || !list_topic(&listing, topic, err))
        return false;
    if (!listing.count)
        output_note("No events found.");
    return true;
}

static void show_for_trace(const struct listing *listing, const json_t *topic, const json_t *item,
                           json_t *rows)
{
    (void)rows;
    if (!item)
        return;
    if (listing->count)
        putchar('\n');
    show_trace(topic, item);
}

bool events_trace(struct events *events, struct err *err)
{
    struct listing listing = {.events = events, .show = show_for_trace, .last = -1};
    if (!list_all(&listing, err))
        return false;
    return listing.count ||
           err_set(err, ERR_NOT_FOUND,
                   "found no event with the id \"%s\" in namespace %s; it was not accepted there, "
                   "or it is past its retention",
                   events->id, events->client.ns);
}

static void show_for_failed(const struct listing *listing, const json_t *topic, const json_t *item,
                            json_t *rows)
{
    show_failed_rows(rows, topic, item, topics_subscriber(listing->events));
}

bool events_failed(struct events *events, struct err *err)
{
    struct listing listing = {.events = events, .show = show_for_failed, .last = -1};
    events->failed = true;
    if (!list_all(&listing, err))
        return false;
    if (!listing.count)
        output_note("No failed events.");
    return true;
}

static bool change(struct events *events, const char *method, const char *ending, const char *done,
                   struct err *err)
{
    json_auto_t *topic = topics_find_one(events, err);
    if (!topic)
        return false;
    scoped(buf_fini) struct buf path = query_path(events, topic, ending);
    const struct client_request request = {.method = method, .path = path.data, .endless = true};
    int64_t count = 0;
    for (size_t i = 0; i < events->replicas.count; i++) {
        json_auto_t *part = replicas_call(&events->replicas, i, request, err);
        if (!part)
            return count
                       ? err_wrap(err, "%" PRId64 " events were %s, but not the rest", count, done)
                       : false;
        count += obj_int(part, "count", 0);
    }
    json_auto_t *label = topic_label(topic);
    json_auto_t *answer = json_pack("{s:I, s:O}", "count", (json_int_t)count, "in", label);
    scoped(free_drop) char *line =
        events->json ? obj_dump(answer)
                     : xasprintf("%" PRId64 " event%s %s in %s", count, count == 1 ? "" : "s", done,
                                 json_string_value(label));
    puts(line);
    return true;
}

bool events_replay(struct events *events, struct err *err)
{
    if (!events->failed && !events->since && !events->id)
        return exit_usage(err, "`knap events replay` needs --failed, --since or --id");
    return change(events, "POST", "/replay", "replayed", err);
}

bool events_discard(struct events *events, struct err *err)
{
    if (!events->failed)
        return exit_usage(err, "only failed events can be discarded; say so with --failed");
    return change(events, "DELETE", "/failed", "discarded", err);
}
