/* watch.c: a watch is a cursor into the cluster's history. It moves only while the client takes
 * bytes, so a slow client costs no memory; one that falls out of the history is told 410. */
#include <inttypes.h>

#include "api/object.h"
#include "apiserver/apiserver.h"
#include "apiserver/status.h"
#include "apiserver/verbs.h"
#include "apiserver/view.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "cluster/watch.h"

struct watch {
    struct api_request *request;
    struct view view;
    struct cluster_watch *cursor;
    struct delay *timeout;
    uint64_t caught_up_at; /* 0 while events wait */
    bool full, sent_any, mark_initial_end;
};

static void on_close(void *state)
{
    struct watch *watch = state;
    cluster_watch_close(watch->cursor);
    delay_free(watch->timeout);
    view_fini(&watch->view);
    free(watch);
}

static void send_event(struct watch *watch, const char *type, struct slice object)
{
    scoped(buf_fini) struct buf line = {0};
    buf_printf(&line, "{\"type\":\"%s\",\"object\":%.*s}\n", type, SLICE_ARG(object));
    watch->full = !http_stream_send(watch->request->stream, buf_slice(&line));
}

static void send_object(struct watch *watch, const char *type, struct slice stored)
{
    scoped(buf_fini) struct buf object = {0};
    view_write_single(&watch->view, stored, !watch->sent_any, &object);
    watch->sent_any = true;
    send_event(watch, type, buf_slice(&object));
}

static void send_bookmark(struct watch *watch, uint64_t version, bool initial_end)
{
    const struct kind *kind = watch->view.kind;
    json_auto_t *mark =
        json_pack("{s:s, s:s}", "apiVersion", kind->api_version, "kind", kind->name);
    obj_set(mark, "metadata.resourceVersion", json_sprintf("%" PRIu64, version));
    if (initial_end)
        obj_set_annotation(mark, "k8s.io/initial-events-end", "true");
    scoped(free_drop) char *text = obj_dump(mark);
    send_object(watch, "BOOKMARK", slice_of(text));
}

static void pump(void *state)
{
    static const char *const types[] = {
        [CLUSTER_ADDED] = "ADDED", [CLUSTER_MODIFIED] = "MODIFIED", [CLUSTER_DELETED] = "DELETED"};
    struct watch *watch = state;
    scoped(err_fini) struct err err = {0};
    struct cluster_event event;
    watch->caught_up_at = 0;
    while (!watch->full) {
        if (!cluster_watch_next(watch->cursor, &event, &err)) {
            json_auto_t *status = status_from_error(&err, NULL, NULL);
            scoped(free_drop) char *text = obj_dump(status);
            send_event(watch, "ERROR", slice_of(text));
            api_end_stream(watch->request);
            return;
        }
        if (event.type == CLUSTER_CAUGHT_UP) {
            watch->caught_up_at = event.version;
            return;
        }
        if (event.type != CLUSTER_SYNCED)
            send_object(watch, types[event.type], event.bytes);
        else if (watch->mark_initial_end)
            send_bookmark(watch, event.version, true);
    }
}

static void on_room(void *state)
{
    struct watch *watch = state;
    watch->full = false;
    pump(watch);
}

/* A last bookmark lets the client resume from a version that the history still holds. */
static void on_timeout(void *state)
{
    struct watch *watch = state;
    if (watch->caught_up_at && api_query_on(watch->request, "allowWatchBookmarks"))
        send_bookmark(watch, watch->caught_up_at, false);
    api_end_stream(watch->request);
}

void verb_watch(struct api_request *request)
{
    struct cluster *cluster = request->options->cluster;
    struct watch *watch = xcalloc(1, sizeof *watch);
    watch->request = request;
    request->state = watch;
    request->on_close = on_close;

    scoped(err_fini) struct err err = {0};
    int64_t since = 0, timeout_s = 0;
    if (!view_init(&watch->view, request, &err) ||
        !api_query_count(request, "resourceVersion", &since, &err) ||
        !api_query_count(request, "timeoutSeconds", &timeout_s, &err)) {
        api_fail(request, &err);
        return;
    }
    watch->mark_initial_end = api_query_on(request, "sendInitialEvents");
    if (watch->mark_initial_end)
        since = 0;
    else if (since == 0 && api_query(request, "sendInitialEvents"))
        since = (int64_t)cluster_version(cluster);
    if (timeout_s) {
        watch->timeout = delay_new(cluster_loop(cluster), on_timeout, watch);
        delay_start(watch->timeout, MIN(timeout_s, INT32_MAX) * 1000);
    }
    watch->cursor = cluster_watch_open(cluster, &watch->view.query, (uint64_t)since, pump, watch);
    api_start_stream(request, "application/json", on_room);
    pump(watch);
}
