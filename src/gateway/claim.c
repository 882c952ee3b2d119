/* The claims of guest.h: a ticket, as a proxied request has, whose stream the guest drives. */
#include <assert.h>

#include "api/keys.h"
#include "base/alloc.h"
#include "gateway/passage.h"
#include "gateway/refusal.h"
#include "http/overload.h"

enum {
    KEPT_TEXT_MAX = 256
};

struct gateway_claim {
    struct passage passage; /* its route has no queue if the claim never entered one */
    enum gateway_claim_state state;
    unsigned resends;
    struct gateway_refusal refusal; /* owns its message */
    void (*settled)(void *arg);
    void *arg;

    /* The start of what was sent, for the request log and the trace. */
    struct http_head sent;
    char sent_text[KEPT_TEXT_MAX];
};

static void settle(struct gateway_claim *claim, enum queue_answer answer)
{
    if (answer == QUEUE_WAIT) {
        claim->state = GATEWAY_CLAIM_WAITING;
    } else if (answer == QUEUE_BOUND) {
        claim->state = GATEWAY_CLAIM_GRANTED;
    } else {
        claim->state = GATEWAY_CLAIM_REFUSED;
        claim->refusal =
            refusal_of_queue(claim->passage.route.queue, &claim->passage.ticket, answer);
    }
}

static void on_arrived(struct ticket *ticket)
{
    struct gateway_claim *claim = container_of(ticket, struct gateway_claim, passage.ticket);
    settle(claim, passage_arrive(&claim->passage));
    if (claim->state != GATEWAY_CLAIM_WAITING)
        claim->settled(claim->arg);
}

/* An Ingress may call any host cluster-local. Only a name in its own namespace is surely its own,
 * and not another's server whose events it would then receive. */
static bool is_host_of_namespace(struct slice host, const char *ns)
{
    slice_cut(&host, '.');
    return slice_eq_nocase(slice_cut(&host, '.'), slice_of(ns)) &&
           (!host.len || slice_eq_nocase(host, SLICE("svc")) ||
            slice_eq_nocase(host, SLICE(CLUSTER_SERVICE_DOMAIN)));
}

struct gateway_claim *gateway_claim_new(struct gateway_loop *loop, const struct http_head *request,
                                        void (*settled)(void *arg), void *arg)
{
    struct proxy *proxy = container_of(loop, struct proxy, loop);
    struct route route;
    if (routes_find(proxy->routes, request, true, &route) != ROUTES_FOUND ||
        !is_host_of_namespace(routes_host_of(request->authority), route.via[0]->ns))
        return NULL;

    struct gateway_claim *claim = xmalloc(sizeof *claim);
    *claim = (struct gateway_claim){.settled = settled, .arg = arg};
    for (size_t i = 0; route.has_policy && i < ROUTE_STEPS && route.via[i]; i++) {
        if (refusal_of_key(route.via[i], request->fields, &claim->refusal)) {
            claim->state = GATEWAY_CLAIM_REFUSED;
            return claim;
        }
    }
    claim->passage.proxy = proxy;
    claim->passage.route = route;
    claim->passage.ticket.arrived = on_arrived;
    settle(claim, passage_enter(&claim->passage, passage_now_us()));
    return claim;
}

void gateway_claim_free(struct gateway_claim *claim, int status)
{
    if (!claim)
        return;
    int64_t now_us = passage_now_us();
    if (claim->sent.method.len)
        passage_record(&claim->passage,
                       &(struct served_outcome){.request = &claim->sent, .status = status}, now_us);
    if (claim->passage.route.queue)
        passage_leave(&claim->passage, now_us);
    free((char *)claim->refusal.message);
    free(claim);
}

enum gateway_claim_state gateway_claim_state(const struct gateway_claim *claim)
{
    return claim->state;
}

struct gateway_refusal gateway_claim_refusal(const struct gateway_claim *claim)
{
    return claim->refusal;
}

uint32_t gateway_claim_timeout_s(const struct gateway_claim *claim)
{
    return queue_answer_limit_s(&claim->passage.limits);
}

static struct slice keep(struct slice *room, struct slice text)
{
    struct slice kept = {room->data, MIN(text.len, room->len)};
    memcpy((char *)kept.data, text.data, kept.len);
    *room = slice_skip(*room, kept.len);
    return kept;
}

/* Only now is there a request to count, and a trace for it to join. */
static void begin_to_serve(struct gateway_claim *claim, const struct http_head *request)
{
    struct passage *passage = &claim->passage;
    struct slice room = {claim->sent_text, sizeof claim->sent_text};
    claim->sent.method = keep(&room, request->method);
    claim->sent.authority = keep(&room, request->authority);
    claim->sent.target = keep(&room, request->target);
    claim->sent.length = request->length;
    served_begin(&passage->served, queue_meter(passage->route.queue), request,
                 passage->ticket.arrived_us);
}

struct http_stream *gateway_claim_send(struct gateway_claim *claim, const struct http_head *request,
                                       bool end, const struct http_events *events, void *arg)
{
    assert(claim->state == GATEWAY_CLAIM_GRANTED);
    const union address self = {.v4 = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    if (!claim->sent.method.len)
        begin_to_serve(claim, request);
    return passage_send(&claim->passage, request, &self, false, end, events, arg);
}

bool gateway_claim_retry(struct gateway_claim *claim, const struct http_failure *failure)
{
    if (http_failure_is_shortage(failure))
        return false;
    bool again = failure->error == HTTP_ERROR_CONNECT || (claim->passage.away && failure->unseen)
                     ? passage_report_refusal(&claim->passage)
                     : failure->unseen && claim->resends++ < PASSAGE_RESEND_MAX;
    if (again)
        settle(claim, passage_reenter(&claim->passage));
    return again;
}
