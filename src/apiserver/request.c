#include "apiserver/request.h"

#include "apiserver/apiserver.h"
#include "apiserver/rbac.h"
#include "apiserver/status.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"
#include "cluster/cluster.h"

enum {
    BODY_MAX = 3 * 1024 * 1024, /* as in Kubernetes */
    WARNINGS_MAX = 32,
    WARNING_BYTES_MAX = 1024,
};

static char *decode(struct slice text, bool query)
{
    scoped(buf_fini) struct buf out = {0};
    return percent_decode(&out, text, query) ? text_from_bytes(buf_slice(&out)) : NULL;
}

static bool parse_target(struct api_request *request)
{
    struct slice rest = request->head->target;
    request->path = decode(slice_cut(&rest, '?'), false);
    while (rest.len) {
        struct slice pair = slice_cut(&rest, '&');
        scoped(free_drop) char *name = decode(slice_cut(&pair, '='), true);
        scoped(free_drop) char *value = decode(pair, true);
        if (!name || !value)
            return false;
        if (!json_object_get(request->query, name))
            json_object_set_new(request->query, name, json_array());
        json_array_append_new(json_object_get(request->query, name), json_string(value));
    }
    return request->path;
}

struct api_request *api_request_new(const struct apiserver_options *options,
                                    struct http_stream *stream, struct list *open)
{
    struct api_request *request = xmalloc(sizeof *request);
    *request = (struct api_request){
        .options = options,
        .stream = stream,
        .head = http_stream_head(stream),
        .query = json_object(),
        .warnings = json_array(),
    };
    list_push_back(open, &request->link);
    if (!parse_target(request))
        free(take(request->path));
    return request;
}

bool api_check_target(const struct api_request *request, struct err *err)
{
    return request->path || err_set(err, ERR_MALFORMED, "the URL has a bad percent escape");
}

void api_close(struct api_request *request)
{
    if (request->on_close)
        request->on_close(request->state);
    http_stream_close(request->stream);
    list_remove(&request->link);
    json_decref(request->identity);
    json_decref(request->grants);
    json_decref(request->query);
    json_decref(request->warnings);
    free(request->path);
    free(request->manager);
    free(request->ns);
    free(request->name);
    free(request->subresource);
    free(request);
}

bool api_method_is(const struct api_request *request, const char *method)
{
    return slice_eq(request->head->method, slice_of(method));
}

struct slice api_bearer_token(const struct api_request *request)
{
    struct slice rest = http_fields_get(request->head->fields, SLICE("Authorization"));
    bool bearer = rest.len && slice_eq_nocase(slice_cut(&rest, ' '), SLICE("Bearer"));
    return bearer ? slice_trim(rest) : SLICE("");
}

bool api_check(const struct api_request *request, const struct access *access, struct err *err)
{
    const struct apiserver_options *options = request->options;
    return options->check ? options->check(options->arg, request->identity, access, err)
                          : rbac_check(options->cluster, request->identity, access, err);
}

bool api_authorize(struct api_request *request, const struct access *access)
{
    scoped(err_fini) struct err err = {0};
    if (!api_check(request, access, &err)) {
        api_fail(request, &err);
        return false;
    }
    if (request->grants)
        json_array_append_new(
            request->grants, json_pack("{s:s*, s:s*, s:s*, s:s*, s:s*, s:s*}", "verb", access->verb,
                                       "group", access->group, "resource", access->resource, "ns",
                                       access->ns, "name", access->name, "path", access->path));
    return true;
}

bool api_recheck(const struct api_request *request, struct err *err)
{
    obj_each(grant, request->grants) {
        const struct access access = {
            .verb = obj_str(grant, "verb"),
            .group = obj_str(grant, "group"),
            .resource = obj_str(grant, "resource"),
            .ns = obj_str(grant, "ns"),
            .name = obj_str(grant, "name"),
            .path = obj_str(grant, "path"),
        };
        if (!api_check(request, &access, err))
            return false;
    }
    return true;
}

const char *api_query(const struct api_request *request, const char *name)
{
    return json_string_value(json_array_get(json_object_get(request->query, name), 0));
}

json_t *api_query_all(const struct api_request *request, const char *name)
{
    return json_deep_copy(json_object_get(request->query, name)) ?: json_array();
}

bool api_query_on(const struct api_request *request, const char *name)
{
    const char *value = api_query(request, name);
    return value && !text_eq(value, "0") && !slice_eq_nocase(slice_of(value), SLICE("false"));
}

bool api_query_count(const struct api_request *request, const char *name, int64_t *value,
                     struct err *err)
{
    const char *text = api_query(request, name);
    return text_empty(text) || text_to_i64(text, 0, INT64_MAX, value) ||
           err_set(err, ERR_MALFORMED, "%s must be a whole number, not \"%s\"", name, text);
}

static void on_collected(void *arg, struct http_stream *stream, const struct http_body *body)
{
    (void)stream;
    struct api_request *request = arg;
    if (body->result == HTTP_COLLECTED)
        request->on_body(request, body->data);
    else if (body->result == HTTP_COLLECT_TOO_LARGE)
        api_refuse(request, 413, "RequestEntityTooLarge", "the body is larger than %d bytes",
                   BODY_MAX);
    else
        api_close(request);
}

void api_read_body(struct api_request *request,
                   void (*on_body)(struct api_request *request, struct slice body))
{
    request->on_body = on_body;
    http_stream_collect(request->stream, BODY_MAX, on_collected, request);
}

/* The value of a Warning field (RFC 7234, section 5.5). */
static struct buf format_warning(const char *text)
{
    struct buf value = {0};
    scoped(free_drop) char *bounded =
        text_from_bytes((struct slice){text, strnlen(text, WARNING_BYTES_MAX)});
    buf_add_text(&value, "299 - \"");
    for (const char *c = bounded; *c; c++) {
        if (*c == '"' || *c == '\\')
            buf_add_char(&value, '\\');
        buf_add_char(&value, (unsigned char)*c < ' ' || *c == 0x7f ? ' ' : *c);
    }
    buf_add_char(&value, '"');
    return value;
}

void api_respond(struct api_request *request, int status, const char *content_type,
                 struct slice body)
{
    struct buf values[WARNINGS_MAX];
    struct http_field fields[WARNINGS_MAX + 1] = {
        {SLICE_INIT("Cache-Control"), SLICE_INIT("no-cache, private")}};
    size_t count = MIN(json_array_size(request->warnings), WARNINGS_MAX);
    for (size_t i = 0; i < count; i++) {
        values[i] = format_warning(json_string_value(json_array_get(request->warnings, i)));
        fields[i + 1] = (struct http_field){SLICE("Warning"), buf_slice(&values[i])};
    }
    http_stream_respond(take(request->stream), status, content_type,
                        (struct http_fields){fields, count + 1}, body);
    for (size_t i = 0; i < count; i++)
        buf_fini(&values[i]);
    api_close(request);
}

void api_respond_json(struct api_request *request, int status, const json_t *body)
{
    scoped(buf_fini) struct buf text = {0};
    obj_write(&text, body);
    buf_add_char(&text, '\n');
    api_respond(request, status, "application/json", buf_slice(&text));
}

/* An answer that waits for the disk. */
struct receipt {
    struct api_request *request;
    struct cluster_sync *sync;
    int status;
    json_t *body;
};

static void receipt_free(void *state)
{
    struct receipt *receipt = state;
    if (receipt->sync)
        cluster_sync_cancel(receipt->sync);
    json_decref(receipt->body);
    free(receipt);
}

static void on_synced(void *arg, const struct err *err)
{
    struct receipt *receipt = arg;
    receipt->sync = NULL;
    if (err)
        api_refuse(receipt->request, 500, "InternalError", "the change is not on disk: %s",
                   err->message);
    else
        api_respond_json(receipt->request, receipt->status, receipt->body);
}

void api_respond_synced(struct api_request *request, int status, json_t *body)
{
    struct receipt *receipt = xmalloc(sizeof *receipt);
    *receipt = (struct receipt){.request = request, .status = status, .body = json_incref(body)};
    receipt->sync = cluster_sync(request->options->cluster, on_synced, receipt);
    json_decref(take(request->grants)); /* it is done, so its client must hear of it */
    request->state = receipt;
    request->on_close = receipt_free;
}

void api_fail(struct api_request *request, const struct err *err)
{
    json_auto_t *status = status_from_error(err, request->kind, request->name);
    api_respond_json(request, (int)obj_int(status, "code", 500), status);
}

void api_refuse(struct api_request *request, int status, const char *reason, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    json_auto_t *body = status_failure(status, reason, message);
    api_respond_json(request, status, body);
}

static void on_stream_room(void *arg)
{
    struct api_request *request = arg;
    request->on_room(request->state);
}

static void on_stream_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    api_close(arg);
}

void api_start_stream(struct api_request *request, const char *content_type,
                      void (*on_room)(void *state))
{
    static const struct http_events events = {.on_room = on_stream_room,
                                              .on_error = on_stream_error};
    const struct http_field type = {SLICE("Content-Type"), slice_of(content_type)};
    request->on_room = on_room;
    http_stream_watch(request->stream, &events, request);
    http_stream_send_head(request->stream, &(struct http_head){.status = 200, .fields = {&type, 1}},
                          false);
}

void api_end_stream(struct api_request *request)
{
    http_stream_end(request->stream, (struct http_fields){0});
    api_close(request);
}
