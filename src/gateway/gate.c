#include "gateway/gate.h"

#include "base/alloc.h"
#include "gateway/affinity.h"
#include "gateway/model_field.h"
#include "gateway/models.h"
#include "gateway/refusal.h"
#include "http/overload.h"

enum {
    READ_LIMIT_S = 120, /* for a whole body, so that a trickle cannot keep the budget */
    BODY_MAX_MIB = 32,
    BODY_MAX = BODY_MAX_MIB << 20,
};

/* A request whose body is being read. Clients put the model after the messages, so all of it is. */
struct intake {
    struct gate *gate;
    struct http_stream *client;
    struct route route;
    struct deadline deadline;
    struct buf body;
};

/* If not, it has answered. */
static bool passes(struct http_stream *client, const struct ingress *ingress)
{
    struct gateway_refusal refusal;
    if (!refusal_of_key(ingress, http_stream_head(client)->fields, &refusal))
        return true;
    refusal_deliver(client, refusal);
    return false;
}

/* `body` is as for proxy_start. */
static void go_on(struct gate *gate, struct http_stream *client, bool end, struct route *route,
                  struct buf *body)
{
    if (affinity_applies(route))
        affinity_choose(route, http_stream_head(client));
    proxy_start(gate->proxy, client, end, route, body);
}

static void intake_free(struct intake *intake)
{
    http_stream_close(intake->client);
    list_remove(&intake->deadline.link);
    route_unref(&intake->route);
    buf_fini(&intake->body);
    free(intake);
}

static void refuse_too_large(struct http_stream *client)
{
    refusal_send(client, 413, "BodyTooLarge",
                 "A request that is routed by its model may have %d MiB; send a larger one to the "
                 "Service's own host.",
                 BODY_MAX_MIB);
}

static void on_data(void *arg, struct slice data)
{
    struct intake *intake = arg;
    if (intake->body.len + data.len <= BODY_MAX) {
        buf_add_slice(&intake->body, data);
        return;
    }
    refuse_too_large(take(intake->client));
    intake_free(intake);
}

static void on_end(void *arg, struct http_fields trailers)
{
    (void)trailers;
    struct intake *intake = arg;
    struct http_stream *client = take(intake->client);
    const struct http_head *request = http_stream_head(client);
    struct route route = intake->route;
    scoped(buf_fini) struct buf model = {0};
    if (!model_field_find(http_fields_get(request->fields, SLICE("Content-Type")),
                          buf_slice(&intake->body), &model))
        refusal_send(client, 400, "ModelMissing",
                     "This host routes by model, so the body must be a JSON object or a form with "
                     "a string in \"model\", and not be compressed.");
    else if (!routes_turn_to_model(intake->gate->proxy->routes, request, buf_slice(&model), &route))
        models_refuse_unknown(client, buf_slice(&model));
    else if (passes(client, route.host->ingress))
        go_on(intake->gate, client, false, &route, &intake->body);
    intake_free(intake);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    intake_free(arg);
}

static void on_expired(struct deadline *deadline)
{
    struct intake *intake = container_of(deadline, struct intake, deadline);
    refusal_send(take(intake->client), 408, "RequestTimeout",
                 "The request's body did not arrive within %d s.", READ_LIMIT_S);
    intake_free(intake);
}

static struct http_holding weigh(void *arg)
{
    const struct intake *intake = arg;
    return (struct http_holding){intake->route.via[0], sizeof *intake + intake->body.len, true};
}

static void shed(void *arg)
{
    struct intake *intake = arg;
    refusal_send(take(intake->client), 503, "Overloaded",
                 "The requests for this host hold more than their share of knap's memory; try "
                 "again later.");
    intake_free(intake);
}

static void read_body(struct gate *gate, struct http_stream *client, const struct route *route)
{
    static const struct http_events events = {
        .on_data = on_data,
        .on_end = on_end,
        .on_error = on_error,
    };
    static const struct http_holder holder = {weigh, shed};
    const struct http_head *request = http_stream_head(client);
    if (request->sized && request->length > BODY_MAX) {
        refuse_too_large(client);
        return;
    }
    struct intake *intake = xmalloc(sizeof *intake);
    *intake = (struct intake){.gate = gate, .client = client, .route = *route};
    route_ref(route);
    deadline_add(&gate->reading, &intake->deadline);
    deadline_set(&gate->reading, &intake->deadline, READ_LIMIT_S);
    if (request->version != HTTP_1_0 &&
        slice_eq_nocase(http_fields_get(request->fields, SLICE("Expect")), SLICE("100-continue")))
        http_stream_send_head(client, &(struct http_head){.status = 100}, false);
    http_stream_watch(client, &events, intake);
    http_stream_set_holder(client, &holder);
}

/* Only the API's own paths, so that such a host opens no server's administrative ones. */
static bool names_a_model(const struct http_head *request, bool end)
{
    return !end && !request->upgrade.len && slice_eq(request->method, SLICE("POST")) &&
           slice_has_prefix(request->target, SLICE("/v1/"));
}

void gate_start(struct gate *gate, struct http_stream *client, bool end, struct route *route)
{
    for (size_t i = 0; i < ROUTE_STEPS && route->via[i] && !gate->proxy->closed; i++) {
        const struct ingress *ingress = route->via[i];
        if (!passes(client, ingress))
            return;
        if (!ingress->policy || !ingress->policy->by_model)
            continue;
        if (models_answer(gate->proxy->routes, ingress->ns, client))
            return;
        if (names_a_model(http_stream_head(client), end)) {
            read_body(gate, client, route);
            return;
        }
    }
    go_on(gate, client, end, route, NULL); /* a closed proxy refuses it */
}

void gate_close(struct gate *gate)
{
    list_foreach(intake, &gate->reading.all, struct intake, deadline.link) {
        refusal_send(take(intake->client), 503, "ShuttingDown",
                     "knap is stopping and can wait no longer for this request.");
        intake_free(intake);
    }
}

void gate_init(struct gate *gate, struct proxy *proxy)
{
    gate->proxy = proxy;
    deadlines_init(&gate->reading, proxy->loop.uv, on_expired);
}

void gate_fini(struct gate *gate)
{
    deadlines_fini(&gate->reading);
}
