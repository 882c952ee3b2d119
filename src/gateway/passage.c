#include "gateway/passage.h"

#include "gateway/affinity.h"
#include "gateway/demand.h"
#include "gateway/ownership.h"
#include "http/pool.h"

enum {
    /* HTTP/1 has no safe way for a server to close an idle connection: a request may be on its way.
     * So we close first. No common server waits less than a second. */
    POD_IDLE_MS = 500
};

static enum queue_answer note(struct passage *passage, enum queue_answer answer)
{
    if (answer == QUEUE_RECALLED)
        return passage_reenter(passage);
    if (answer == QUEUE_WAIT_AND_REMIND)
        chores_remind(&passage->proxy->chores, passage->route.queue);
    else if (answer != QUEUE_WAIT)
        return answer;
    served_wait(&passage->served, passage->ticket.cold);
    return QUEUE_WAIT;
}

enum queue_answer passage_enter(struct passage *passage, int64_t now_us)
{
    route_ref(&passage->route);
    if (passage->route.tally)
        demand_begin(passage->route.tally, now_us);
    passage->limits = queue_limits(passage->route.queue);
    passage->ticket.inbox = passage->proxy->inbox;
    passage->ticket.wish = passage->route.wish;
    passage->ticket.arrived_us = now_us;
    passage->away = queue_find_owner(passage->route.queue, &passage->owner);
    if (passage->away)
        return QUEUE_BOUND;
    return note(passage, queue_enter(passage->route.queue, &passage->ticket, now_us));
}

/* In another revision it keeps the time limits that it came with. */
enum queue_answer passage_reenter(struct passage *passage)
{
    passage->pod = NULL;
    struct route before = passage->route;
    struct route *route = &passage->route;
    if (!passage->note.hops && routes_renew(passage->proxy->routes, route)) {
        passage->limits.h2c = queue_limits(route->queue).h2c;
        passage->served.meter = queue_meter(route->queue);
    }
    route_ref(route);
    struct queue *from = passage->away ? NULL : before.queue;
    enum queue_answer answer = QUEUE_BOUND;
    passage->away = queue_find_owner(route->queue, &passage->owner);
    if (!passage->away)
        answer = queue_reenter(from, route->queue, &passage->ticket, passage_now_us());
    else if (from)
        queue_leave(from, &passage->ticket, passage_now_us());
    route_unref(&before);
    return note(passage, answer);
}

enum queue_answer passage_arrive(struct passage *passage)
{
    enum queue_answer answer = ticket_answer(&passage->ticket);
    return answer == QUEUE_RECALLED ? passage_reenter(passage) : answer;
}

void passage_leave(struct passage *passage, int64_t now_us)
{
    if (!passage->away)
        queue_leave(passage->route.queue, &passage->ticket, now_us);
    if (passage->route.tally)
        demand_end(passage->route.tally, now_us);
    if (passage->note.hops)
        queue_unref(passage->route.queue);
    route_unref(&passage->route);
}

static struct http_pool *pool_of(const struct passage *passage)
{
    const struct gateway_loop *loop = &passage->proxy->loop;
    struct pod *pod = passage->ticket.pod;
    void **pool = &pod->pools[loop->number];
    if (!*pool) {
        bool h2c = queue_limits(passage->route.queue).h2c;
        struct http_pool_options options = {
            .address = pod->address,
            .protocol = h2c ? HTTP_PROTOCOL_2 : HTTP_PROTOCOL_1,
            .idle_timeout_ms = h2c ? 0 : POD_IDLE_MS,
        };
        *pool = http_pool_new(loop->http, &options);
    }
    return *pool;
}

static struct http_head head_for_app(struct passage *passage, const struct http_head *request,
                                     const union address *peer, bool secure)
{
    struct forward *forward = &passage->proxy->forward;
    if (passage->note.hops) {
        struct http_head head = *request;
        head.fields = relay_strip(forward, head.fields);
        return head;
    }
    struct http_head head = forward_head(forward, request, &passage->route, peer, secure);
    if (affinity_applies(&passage->route))
        affinity_untag(forward, &passage->route);
    head.fields = served_send(&passage->served, head.fields);
    return head;
}

struct http_stream *passage_send(struct passage *passage, const struct http_head *request,
                                 const union address *peer, bool secure, bool end,
                                 const struct http_events *events, void *arg)
{
    struct http_head head = head_for_app(passage, request, peer, secure);
    passage->pod = passage->ticket.pod;
    if (!passage->away)
        return http_pool_request(pool_of(passage), &head, end, events, arg);

    struct proxy *proxy = passage->proxy;
    const struct relay_note next = {
        .hops = passage->note.hops + 1,
        .wants_pod = passage->note.wants_pod || affinity_applies(&passage->route),
        .wish = passage->route.wish,
    };
    head.fields =
        relay_add_note(&proxy->forward, head.fields, queue_name(passage->route.queue), next);
    struct http_pool *pool =
        relay_pool(&proxy->relay, proxy->loop.http, &passage->owner, passage->limits.h2c);
    return http_pool_request(pool, &head, end, events, arg);
}

bool passage_report_refusal(struct passage *passage)
{
    struct queue *queue = passage->route.queue;
    if (passage->away) {
        if (queue_owner_refused(queue))
            chores_rouse_owner(&passage->proxy->chores, queue);
        return true;
    }
    enum queue_verdict verdict = queue_pod_refused(queue, passage->ticket.pod, clock_mono_ms());
    if (verdict == QUEUE_RETRY_AND_ROUSE)
        chores_rouse(&passage->proxy->chores, queue, passage->ticket.pod);
    return verdict != QUEUE_GIVE_UP;
}

void passage_record(struct passage *passage, struct served_outcome *outcome, int64_t now_us)
{
    if (passage->note.hops)
        return;
    outcome->added = passage->route.added;
    outcome->added_count = ROUTE_STEPS;
    if (passage->pod) {
        outcome->pod = passage->pod->name;
        outcome->pod_address = &passage->pod->address;
    }
    served_end(&passage->served, outcome, now_us);
}
