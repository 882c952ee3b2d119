/* passage.h: one request's way through a revision's queue to a pod, and what is measured of it. A
 * client's request and a guest's claim each have one. For the thread of its loop. */
#pragma once

#include "base/clock.h"
#include "gateway/proxy.h"
#include "telemetry/served.h"

/* Set `proxy`, `route` and the ticket's `arrived`, and zero the rest. */
struct passage {
    struct proxy *proxy;
    struct route route;
    struct queue_limits limits;
    struct ticket ticket;
    struct served served;
    const struct pod *pod; /* that it was sent to, while it holds that slot */

    struct relay_note
        note;  /* with `hops`, the route is only a queue, of which it has a reference */
    bool away; /* it is bound to `owner` and not to a pod, and is not in the queue */
    union address owner;
};

/* These three never answer QUEUE_WAIT_AND_REMIND or QUEUE_RECALLED. */

/* Takes references of its own to what the route borrows. passage_leave must follow. */
enum queue_answer passage_enter(struct passage *passage, int64_t now_us);
/* Gives up its slot and asks for another, by today's routes. */
enum queue_answer passage_reenter(struct passage *passage);
/* For the ticket's `arrived`. */
enum queue_answer passage_arrive(struct passage *passage);

void passage_leave(struct passage *passage, int64_t now_us);

/* With a slot: http_pool_request to its pod, of the head that the app is to see. */
struct http_stream *passage_send(struct passage *passage, const struct http_head *request,
                                 const union address *peer, bool secure, bool end,
                                 const struct http_events *events, void *arg);

/* Its pod or owner took no connection: keeps other requests off it for a moment. False if no pod is
 * worth another try. */
bool passage_report_refusal(struct passage *passage);

/* served_end, with what the passage knows added to `outcome`. Before passage_leave. */
void passage_record(struct passage *passage, struct served_outcome *outcome, int64_t now_us);

enum {
    PASSAGE_RESEND_MAX = 3 /* after a connection was lost; a refused one does not count */
};

static inline int64_t passage_now_us(void)
{
    return clock_mono_ns() / 1000;
}
