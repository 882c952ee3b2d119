/* Payloads have an RBAC group of their own: roles that may view every Eventing resource, as the
 * default ones may, do not thereby read what the events say. */
#include "cli/wiring/events_api.h"

#include "apiserver/apiserver.h"
#include "apiserver/request.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cloudevent/binding.h"
#include "cluster/cluster.h"
#include "eventing/inspect/inspect.h"

enum {
    /* The largest event in base64. The topic then applies its own limit. */
    MAX_BODY_BYTES = PLANE_MAX_EVENT_BYTES / 3 * 4 + 4 * CE_MAX_ATTRIBUTE_BYTES
};

static const struct route {
    const char *method, *ending, *verb;
    enum inspect_action action;
} routes[] = {
    {"GET", NULL, "get", INSPECT_READ},
    {"POST", NULL, "create", INSPECT_SEND},
    {"POST", "replay", "create", INSPECT_REPLAY},
    {"DELETE", "failed", "delete", INSPECT_DISCARD},
};

struct call {
    struct plane *plane;
    struct api_request *request;
    char *path; /* cut into the names that `asked` borrows */
    struct inspect_request asked;
    struct inspection *inspection;
};

static void call_free(void *state)
{
    struct call *call = state;
    inspection_free(call->inspection);
    free(call->path);
    free(call);
}

static void on_done(void *arg, const json_t *answer, const struct err *failure)
{
    struct call *call = arg;
    if (failure)
        api_fail(call->request, failure);
    else
        api_respond_json(call->request, call->asked.action == INSPECT_SEND ? 202 : 200, answer);
}

static bool start(struct call *call, struct err *err)
{
    call->inspection = inspection_new(cluster_loop(call->request->options->cluster), call->plane,
                                      &call->asked, on_done, call, err);
    return call->inspection;
}

static bool send_event(struct call *call, struct slice body, struct err *err)
{
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    struct http_fields fields = call->request->head->fields;
    for (size_t i = 0; i < fields.count; i++)
        ce_read_header(&event, CE_HTTP, fields.items[i].name, fields.items[i].value);
    call->asked.event = &event;
    bool started = ce_read_body(&event, body, err) && start(call, err);
    call->asked.event = NULL;
    return started;
}

static void on_body(void *arg, struct http_stream *stream, const struct http_body *body)
{
    (void)stream;
    struct call *call = arg;
    scoped(err_fini) struct err err = {0};
    if (body->result == HTTP_COLLECT_TOO_LARGE)
        api_refuse(call->request, 413, "RequestEntityTooLarge", "no event may exceed %d MiB",
                   PLANE_MAX_EVENT_BYTES >> 20);
    else if (body->result != HTTP_COLLECTED)
        api_close(call->request);
    else if (!send_event(call, body->data, &err))
        api_fail(call->request, &err);
}

static bool query_time(const struct api_request *request, const char *name, int64_t *wall_ms,
                       struct err *err)
{
    const char *text = api_query(request, name);
    if (text_empty(text))
        return true;
    if (!time_parse(text, wall_ms))
        return err_set(err, ERR_MALFORMED, "%s must be an RFC 3339 time", name);
    *wall_ms = MAX(*wall_ms, 1); /* zero would mean that it is not set */
    return true;
}

static bool read_query(const struct api_request *request, struct inspect_request *asked,
                       struct err *err)
{
    struct plane_query *query = &asked->query;
    query->subscriber = api_query(request, "subscriber");
    query->id = api_query(request, "id");
    query->failed = api_query_on(request, "failed");
    asked->wait = api_query_on(request, "wait");
    asked->last = -1;
    return api_query_count(request, "from", &query->from, err) &&
           api_query_count(request, "last", &asked->last, err) &&
           api_query_count(request, "limit", &asked->limit, err) &&
           query_time(request, "since", &query->since_ms, err) &&
           query_time(request, "until", &query->until_ms, err);
}

static void serve_topic(struct call *call, const struct route *route, const char *plural)
{
    struct api_request *request = call->request;
    const struct plane_topic_name *topic = &call->asked.query.topic;
    const struct access access = {.verb = route->verb,
                                  .group = "events.knap.dev",
                                  .resource = plural,
                                  .ns = topic->ns,
                                  .name = topic->name};
    if (!api_authorize(request, &access))
        return;
    scoped(err_fini) struct err err = {0};
    call->asked.action = route->action;
    if (route->action == INSPECT_SEND)
        http_stream_collect(request->stream, MAX_BODY_BYTES, on_body, call);
    else if (!read_query(request, &call->asked, &err) || !start(call, &err))
        api_fail(request, &err);
}

/* It says what the status of Triggers and Subscriptions says, so it takes the right to those. */
static void serve_list(struct plane *plane, struct api_request *request, const char *ns)
{
    const struct access needed[] = {
        {.verb = "list", .group = "eventing.knative.dev", .resource = "triggers", .ns = ns},
        {.verb = "list", .group = "messaging.knative.dev", .resource = "subscriptions", .ns = ns},
    };
    if (!api_authorize(request, &needed[0]) || !api_authorize(request, &needed[1]))
        return;
    json_auto_t *answer = inspect_topics(plane, ns);
    api_respond_json(request, 200, answer);
}

void events_api_handle(struct plane *plane, struct api_request *request)
{
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){.plane = plane,
                          .request = request,
                          .path = xstrdup(request->path + strlen(EVENTS_API_PATH))};
    request->state = call;
    request->on_close = call_free;

    /* namespaces/NS[/PLURAL/NAME[/ENDING]] */
    char *rest = NULL;
    const char *scope = strtok_r(call->path, "/", &rest), *ns = strtok_r(NULL, "/", &rest);
    const char *plural = strtok_r(NULL, "/", &rest), *name = strtok_r(NULL, "/", &rest);
    const char *ending = strtok_r(NULL, "", &rest);
    bool scoped_well = text_eq(scope, "namespaces") && ns, broker = text_eq(plural, "brokers");
    if (scoped_well && !plural && api_method_is(request, "GET")) {
        serve_list(plane, request, ns);
        return;
    }
    call->asked.query.topic =
        (struct plane_topic_name){broker ? PLANE_BROKER : PLANE_CHANNEL, ns, name};
    bool names_topic = scoped_well && name && (broker || text_eq(plural, "channels"));
    for (const struct route *route = routes; names_topic && route < routes + countof(routes);
         route++) {
        if (api_method_is(request, route->method) && text_eq(ending, route->ending)) {
            serve_topic(call, route, plural);
            return;
        }
    }
    api_refuse(request, 404, "NotFound", "the server has no %.*s of %s",
               SLICE_ARG(request->head->method), request->path);
}
