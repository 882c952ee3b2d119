/* log.c: pods/NAME/log, streamed at the client's pace.
 *
 * Two things are knap's own. With `gone`, the pod may have gone; and pods/-/log lists the logs that
 * are kept of such pods. Both stay under pods/log, so that the same right covers them. */
#include "api/own_pods.h"
#include "api/selector.h"
#include "apiserver/apiserver.h"
#include "apiserver/own_log.h"
#include "apiserver/verbs.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

struct log_stream {
    struct api_request *request;
    const struct apiserver_logs *source;
    void *log;
    bool full;
};

static void on_close(void *state)
{
    struct log_stream *stream = state;
    if (stream->log)
        stream->source->close(stream->log);
    free(stream);
}

static void pump(void *state)
{
    struct log_stream *stream = state;
    for (struct slice piece; !stream->full;) {
        if (!stream->source->read(stream->log, &piece)) {
            api_end_stream(stream->request);
            return;
        }
        if (piece.len == 0)
            return;
        stream->full = !http_stream_send(stream->request->stream, piece);
    }
}

static void on_room(void *state)
{
    struct log_stream *stream = state;
    stream->full = false;
    pump(stream);
}

static bool parse_query(const struct api_request *request, struct apiserver_log_query *query,
                        struct err *err)
{
    const char *container = api_query(request, "container"),
               *since_time = api_query(request, "sinceTime");
    int64_t since_s = -1;
    *query = (struct apiserver_log_query){
        .container = text_empty(container) ? NULL : container,
        .follow = api_query_on(request, "follow"),
        .previous = api_query_on(request, "previous"),
        .timestamps = api_query_on(request, "timestamps"),
        .gone = api_query_on(request, "gone"),
        .tail_lines = -1,
        .since_wall_ms = -1,
        .limit_bytes = -1,
    };
    if (!api_query_count(request, "tailLines", &query->tail_lines, err) ||
        !api_query_count(request, "limitBytes", &query->limit_bytes, err) ||
        !api_query_count(request, "sinceSeconds", &since_s, err))
        return false;
    if (since_s >= 0)
        query->since_wall_ms = clock_wall_ms() - MIN(since_s, INT32_MAX) * 1000;
    return text_empty(since_time) || time_parse(since_time, &query->since_wall_ms) ||
           err_set(err, ERR_MALFORMED, "sinceTime must be an RFC 3339 time, not \"%s\"",
                   since_time);
}

static void list_gone(struct api_request *request)
{
    const struct apiserver_logs *source = &request->options->logs;
    scoped(err_fini) struct err err = {0};
    scoped(selector_drop) struct selector *selector =
        selector_parse(api_query(request, "labelSelector"), &err);
    if (!selector) {
        api_fail(request, &err);
        return;
    }
    json_auto_t *all = source->list_gone(source->arg, request->ns);
    json_auto_t *list = json_pack("{s:[]}", "items");
    obj_each(item, all)
        if (selector_matches(selector, obj_get(item, "labels")))
            json_array_append(obj_get(list, "items"), item);
    api_respond_json(request, 200, list);
}

void verb_log(struct api_request *request)
{
    if (text_eq(request->name, "-")) {
        list_gone(request);
        return;
    }
    bool own = own_pod_find(request->ns, request->name);
    const struct apiserver_logs *source = own ? &own_logs : &request->options->logs;
    void *arg = own ? request->options->cluster : source->arg;
    struct log_stream *stream = xmalloc(sizeof *stream);
    *stream = (struct log_stream){.request = request, .source = source};
    request->state = stream;
    request->on_close = on_close;

    scoped(err_fini) struct err err = {0};
    struct apiserver_log_query query;
    bool gone = !own && api_query_on(request, "gone");
    json_auto_t *pod = gone ? NULL : verb_find(request, &err);
    if ((pod || gone) && parse_query(request, &query, &err))
        stream->log = source->open(arg, request->ns, request->name, &query, pump, stream, &err);
    if (!stream->log) {
        if (err.code == ERR_INVALID) /* the request is at fault, not the pod */
            err.code = ERR_MALFORMED;
        api_fail(request, &err);
        return;
    }
    api_start_stream(request, "text/plain", on_room);
    pump(stream);
}
