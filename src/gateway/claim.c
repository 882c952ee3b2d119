/* The claims of guest.h: a ticket, as a proxied request has, whose stream the guest drives. */
#include <assert.h>

#include "api/keys.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "gateway/proxy.h"
#include "gateway/refusal.h"
#include "http/pool.h"

enum {
    RESEND_MAX = 3 /* after a connection was lost; a refused one does not count */
};

struct gateway_claim {
    struct proxy *proxy;
    struct route route;
    struct queue_limits limits;
    struct ticket ticket;
    enum gateway_claim_state state;
    bool entered; /* the queue */
    unsigned resends;
    struct gateway_refusal refusal; /* owns its message */
    void (*settled)(void *arg);
    void *arg;
};

static int64_t now_us(void)
{
    return clock_mono_ns() / 1000;
}

static void settle(struct gateway_claim *claim, enum queue_answer answer)
{
    if (answer == QUEUE_WAIT_AND_REMIND)
        chores_remind(&claim->proxy->chores, claim->route.queue);
    if (answer == QUEUE_WAIT || answer == QUEUE_WAIT_AND_REMIND) {
        claim->state = GATEWAY_CLAIM_WAITING;
    } else if (answer == QUEUE_BOUND) {
        claim->state = GATEWAY_CLAIM_GRANTED;
    } else {
        claim->state = GATEWAY_CLAIM_REFUSED;
        claim->refusal = refusal_of_queue(claim->route.queue, &claim->ticket, answer);
    }
}

static void reenter(struct gateway_claim *claim)
{
    settle(claim, proxy_reenter(claim->proxy, &claim->route, &claim->ticket));
    claim->limits = queue_limits(claim->route.queue);
}

static void on_arrived(struct ticket *ticket)
{
    struct gateway_claim *claim = container_of(ticket, struct gateway_claim, ticket);
    if (ticket_answer(ticket) == QUEUE_RECALLED)
        reenter(claim);
    else
        settle(claim, ticket_answer(ticket));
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
    *claim = (struct gateway_claim){
        .proxy = proxy,
        .route = route,
        .limits = queue_limits(route.queue),
        .ticket = {.inbox = proxy->inbox, .arrived = on_arrived},
        .settled = settled,
        .arg = arg,
    };
    route_ref(&route);
    for (size_t i = 0; route.has_policy && i < ROUTE_STEPS && route.via[i]; i++) {
        if (refusal_of_key(route.via[i], request->fields, &claim->refusal)) {
            claim->state = GATEWAY_CLAIM_REFUSED;
            return claim;
        }
    }
    claim->entered = true;
    settle(claim, queue_enter(route.queue, &claim->ticket, now_us()));
    return claim;
}

void gateway_claim_free(struct gateway_claim *claim, int status)
{
    (void)status;
    if (!claim)
        return;
    if (claim->entered)
        queue_leave(claim->route.queue, &claim->ticket, now_us());
    route_unref(&claim->route);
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
    return queue_answer_limit_s(&claim->limits);
}

struct http_stream *gateway_claim_send(struct gateway_claim *claim, const struct http_head *request,
                                       bool end, const struct http_events *events, void *arg)
{
    assert(claim->state == GATEWAY_CLAIM_GRANTED);
    struct proxy *proxy = claim->proxy;
    const union address self = {.v4 = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    struct http_head head = forward_head(&proxy->forward, request, &claim->route, &self, false);
    return http_pool_request(proxy_pool(proxy, claim->ticket.pod, claim->limits.h2c), &head, end,
                             events, arg);
}

bool gateway_claim_retry(struct gateway_claim *claim, const struct http_failure *failure)
{
    bool again = failure->error == HTTP_ERROR_CONNECT
                     ? proxy_report_refusal(claim->proxy, claim->route.queue, claim->ticket.pod)
                     : failure->unseen && claim->resends++ < RESEND_MAX;
    if (again)
        reenter(claim);
    return again;
}
