/* served.h: the metrics, spans and log line of one request to a revision. For the thread that
 * serves it. Unless it is traced or logged, it takes no lock and allocates nothing. */
#pragma once

#include "base/address.h"
#include "telemetry/meter.h"
#include "telemetry/span.h"

/* Start from {0}. */
struct served {
    struct meter *meter;
    int64_t arrived_us, sent_us;
    bool waited, cold;
    struct span span, app_span;
};

/* `meter` may be NULL, and is borrowed until served_end. If a request that waits is routed anew,
 * set the member. */
void served_begin(struct served *served, struct meter *meter, const struct http_head *request,
                  int64_t now_us);

/* It has to wait for a slot; `cold` if no pod is ready. */
static inline void served_wait(struct served *served, bool cold)
{
    served->waited = true;
    served->cold |= cold;
}

/* It goes to a pod now, perhaps not for the first time. Returns the fields to send in place of
 * `fields`, which last as those of span_inject. */
struct http_fields served_send(struct served *served, struct http_fields fields);

struct served_outcome {
    const struct http_head *request; /* as the client sent it */
    const union address *peer;
    const struct http_fields *added; /* what each step of its route added, for the route tag */
    size_t added_count;

    int status;                       /* of the final answer; 0 if the client left before one */
    const char *reason;               /* the Knap-Reason if knap made the answer, else NULL */
    uint64_t response_bytes;          /* of its body */
    const char *pod;                  /* NULL if it reached none */
    const union address *pod_address; /* the same */
};

/* Once, while the client's stream is still open. */
void served_end(struct served *served, const struct served_outcome *outcome, int64_t now_us);

/* Counts an error that the gateway made itself, by its Knap-Reason. */
void served_refusal(int status, const char *reason);

/* A probe that the gateway answers itself. It is only logged, and only if that is asked for. */
void served_probe(struct meter *meter, const struct served_outcome *outcome);
