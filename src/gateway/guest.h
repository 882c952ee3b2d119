/* guest.h: another part of knap that lives on the gateway's loops, as event delivery does. It is
 * offered requests before they are routed, and sends its own through the revisions' queues with no
 * hop in between.
 *
 * Everything here is for the thread of the loop in question, unless it says otherwise. */
#pragma once

#include <uv.h>

#include "http/loop.h"
#include "http/stream.h"

/* Lasts from the guest's `start` until its `stop` returns. */
struct gateway_loop {
    unsigned number; /* from zero */
    uv_loop_t *uv;
    struct http_loop *http;
};

struct gateway_guest {
    /* Before the loop accepts anything. Returns the `state` of the others. */
    void *(*start)(void *arg, struct gateway_loop *loop);

    /* Each request on an internal listener. True takes the stream. With `end` there is no body. */
    bool (*offer)(void *state, struct http_stream *stream, bool end);

    /* May be NULL. The public listeners have drained: start no more work, and call `done` once,
     * perhaps inline, when none is left. Internal requests are still offered. */
    void (*drain)(void *state, void (*done)(void *arg), void *arg);

    /* From gateway_free, drained or not. Close every stream and handle, release every claim, and
     * see that no other thread posts afterwards. */
    void (*stop)(void *state);

    void *arg;

    /* For succession.h: whether a request that it has taken is still without an answer. */
    bool (*has_requests)(void *state);
};

/* Safe on any thread. Runs `run` between two of the loop's callbacks. What was posted before `stop`
 * returned still runs, perhaps after it. */
void gateway_loop_post(struct gateway_loop *loop, void (*run)(void *arg), void *arg);

/* A place in the line of a revision, and then a slot of one of its pods, for one request.
 *
 * A claim counts for the autoscaler as an open request, and one that waits wakes the revision. So a
 * backlog becomes demand by keeping claims open for it. A claim waits without a time limit. */
struct gateway_claim;

enum gateway_claim_state {
    GATEWAY_CLAIM_WAITING,
    GATEWAY_CLAIM_GRANTED,
    GATEWAY_CLAIM_REFUSED,
};

/* Routes by the request's authority, target and fields, which are not kept. NULL if the authority
 * is no cluster-local host of a Route: use an HTTP client then. `settled` is called, never inline,
 * each time that the claim stops WAITING. One that is granted or refused at once gets no call. */
struct gateway_claim *gateway_claim_new(struct gateway_loop *loop, const struct http_head *request,
                                        void (*settled)(void *arg), void *arg);

/* Takes NULL. In any state; close the stream first. `status` is for the metrics: the app's answer,
 * 502 or 504 if it gave none, or 0 if nothing was sent. */
void gateway_claim_free(struct gateway_claim *claim, int status);

enum gateway_claim_state gateway_claim_state(const struct gateway_claim *claim);

/* What a client of the gateway would have been told. The strings last as long as the claim. */
struct gateway_refusal {
    int status;
    const char *reason;  /* CamelCase */
    const char *message; /* one sentence */
};

/* Of a claim that is REFUSED. */
struct gateway_refusal gateway_claim_refusal(const struct gateway_claim *claim);

/* The revision's limit on the time to an answer, which the caller enforces. Zero is none. */
uint32_t gateway_claim_timeout_s(const struct gateway_claim *claim);

/* Of a claim that is GRANTED: http_pool_request to its pod, with the forwarding headers added. */
struct http_stream *gateway_claim_send(struct gateway_claim *claim, const struct http_head *request,
                                       bool end, const struct http_events *events, void *arg);

/* From the stream's on_error. True if the app cannot have seen the request and another pod may do
 * better: close the stream and look at the state again, as after gateway_claim_new. */
bool gateway_claim_retry(struct gateway_claim *claim, const struct http_failure *failure);
