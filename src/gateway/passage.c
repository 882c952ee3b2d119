#include "gateway/passage.h"

#include "gateway/affinity.h"
#include "http/pool.h"

enum {
    /* HTTP/1 has no safe way for a server to close an idle connection: a request may be on its way.
     * So we close first. No common server waits less than a second. */
    POD_IDLE_MS = 500
};

static enum queue_answer note(struct passage *passage, enum queue_answer answer)
{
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
    passage->limits = queue_limits(passage->route.queue);
    passage->ticket.inbox = passage->proxy->inbox;
    passage->ticket.wish = passage->route.wish;
    return note(passage, queue_enter(passage->route.queue, &passage->ticket, now_us));
}

/* In another revision it keeps the time limits that it came with. */
enum queue_answer passage_reenter(struct passage *passage)
{
    passage->pod = NULL;
    struct route before = passage->route;
    struct route *route = &passage->route;
    if (routes_renew(passage->proxy->routes, route)) {
        passage->limits.h2c = queue_limits(route->queue).h2c;
        passage->served.meter = queue_meter(route->queue);
    }
    route_ref(route);
    enum queue_answer answer =
        queue_reenter(before.queue, route->queue, &passage->ticket, passage_now_us());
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
    queue_leave(passage->route.queue, &passage->ticket, now_us);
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

struct http_stream *passage_send(struct passage *passage, const struct http_head *request,
                                 const union address *peer, bool secure, bool end,
                                 const struct http_events *events, void *arg)
{
    struct forward *forward = &passage->proxy->forward;
    struct http_head head = forward_head(forward, request, &passage->route, peer, secure);
    if (affinity_applies(&passage->route))
        affinity_untag(forward, &passage->route);
    passage->pod = passage->ticket.pod;
    head.fields = served_send(&passage->served, head.fields);
    return http_pool_request(pool_of(passage), &head, end, events, arg);
}

bool passage_report_refusal(struct passage *passage)
{
    struct queue *queue = passage->route.queue;
    enum queue_verdict verdict = queue_pod_refused(queue, passage->ticket.pod, clock_mono_ms());
    if (verdict == QUEUE_RETRY_AND_ROUSE)
        chores_rouse(&passage->proxy->chores, queue, passage->ticket.pod);
    return verdict != QUEUE_GIVE_UP;
}

void passage_record(struct passage *passage, struct served_outcome *outcome, int64_t now_us)
{
    outcome->added = passage->route.added;
    outcome->added_count = ROUTE_STEPS;
    if (passage->pod) {
        outcome->pod = passage->pod->name;
        outcome->pod_address = &passage->pod->address;
    }
    served_end(&passage->served, outcome, now_us);
}
