/* host.h: making a plane, and giving it loops to live on.
 *
 * Events are accepted and delivered on the gateway's loops, which this folder may not name. The
 * host's functions have the contracts of their namesakes in gateway/guest.h. */
#pragma once

#include <uv.h>

#include "http/loop.h"
#include "http/stream.h"

struct gateway_claim;
struct gateway_loop;
struct plane;
struct station;

enum plane_claim_state {
    PLANE_CLAIM_WAITING,
    PLANE_CLAIM_GRANTED,
    PLANE_CLAIM_REFUSED,
};

struct plane_refusal {
    int status;
    const char *reason, *message;
};

struct plane_host {
    unsigned loops;
    void (*post)(struct gateway_loop *loop, void (*run)(void *arg), void *arg);
    struct gateway_claim *(*claim_new)(struct gateway_loop *loop, const struct http_head *request,
                                       void (*settled)(void *arg), void *arg);
    void (*claim_free)(struct gateway_claim *claim, int status);
    /* Sets *refusal if the claim is refused. */
    enum plane_claim_state (*claim_state)(const struct gateway_claim *claim,
                                          struct plane_refusal *refusal);
    uint32_t (*claim_timeout_s)(const struct gateway_claim *claim);
    struct http_stream *(*claim_send)(struct gateway_claim *claim, const struct http_head *request,
                                      bool end, const struct http_events *events, void *arg);
    bool (*claim_retry)(struct gateway_claim *claim, const struct http_failure *failure);
};

/* For the control loop. The log at `path` is opened now if it exists, and else for the first topic.
 * plane_free takes NULL; call it once every station that was started has been stopped. */
struct plane *plane_new(uv_loop_t *loop, const char *path, const struct plane_host *host);
void plane_free(struct plane *plane);

/* A station is the plane's part of one loop. These are a guest's functions, for that loop. */
struct station *station_start(struct plane *plane, unsigned number, struct gateway_loop *loop,
                              uv_loop_t *uv, struct http_loop *http);
bool station_offer(struct station *station, struct http_stream *stream, bool end);
void station_drain(struct station *station, void (*done)(void *arg), void *arg);
bool station_has_requests(const struct station *station);
void station_stop(struct station *station);
