#include "cli/kubernetes/pod_logs.h"

#include <stdio.h>

#include "apiserver/request.h"
#include "base/alloc.h"
#include "base/uri.h"
#include "cluster/remote/link.h"

enum {
    REFUSAL_BYTES_MAX = 64 * 1024
};

static void close_source(void *source)
{
    http_stream_close(source);
}

static void on_room(void *source)
{
    http_stream_resume(source);
}

static void on_refusal(void *request, struct http_stream *source, const struct http_body *body)
{
    scoped(err_fini) struct err err = {0};
    json_decref(link_read_answer(source, body, &err).body);
    api_fail(request, &err);
}

static void on_head(void *arg, const struct http_head *head, bool end)
{
    struct api_request *request = arg;
    if (head->status >= 300) {
        http_stream_collect(request->state, REFUSAL_BYTES_MAX, on_refusal, request);
    } else if (head->status >= 200) {
        api_start_stream(request, "text/plain", on_room);
        if (end)
            api_end_stream(request);
    }
}

static void on_data(void *arg, struct slice data)
{
    struct api_request *request = arg;
    if (!http_stream_send(request->stream, data))
        http_stream_pause(request->state);
}

static void on_end(void *request, struct http_fields trailers)
{
    (void)trailers;
    api_end_stream(request);
}

static void on_error(void *request, const struct http_failure *failure)
{
    (void)failure;
    api_close(request);
}

static void relay(struct link *link, struct api_request *request, const char *ns, const char *pod)
{
    static const struct http_events events = {
        .on_head = on_head, .on_data = on_data, .on_end = on_end, .on_error = on_error};
    static const char *const passed_on[] = {"container", "follow", "tailLines"};
    scoped(buf_fini) struct buf path = {0};
    link_add_path(&path, KIND_POD, ns, pod);
    buf_add_text(&path, "/log");
    for (size_t i = 0; i < countof(passed_on); i++)
        uri_add_query(&path, passed_on[i], api_query(request, passed_on[i]));
    scoped(err_fini) struct err err = {0};
    struct http_stream *source =
        link_send(link, &(struct link_request){.path = path.data, .accept = "*/*"}, &err);
    if (!source) {
        api_fail(request, &err);
        return;
    }
    request->state = source;
    request->on_close = close_source;
    http_stream_watch(source, &events, request);
}

bool pod_logs_serve(struct link *link, struct api_request *request)
{
    char ns[64], pod[254];
    int end = 0;
    if (!api_method_is(request, "GET") ||
        sscanf(request->path, "/api/v1/namespaces/%63[-a-z0-9]/pods/%253[-.a-z0-9]/log%n", ns, pod,
               &end) != 2 ||
        !end || request->path[end] || *pod == '.')
        return false;
    const struct access access = {
        .verb = "get", .group = "", .resource = "pods/log", .ns = ns, .name = pod};
    if (api_authorize(request, &access))
        relay(link, request, ns, pod);
    return true;
}
