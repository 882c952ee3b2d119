/* refusal.h: the gateway's own errors. */
#pragma once

#include "gateway/guest.h"
#include "gateway/ingress.h"
#include "gateway/queue.h"

/* Why a ticket gets no pod. The caller frees the message; the reason lasts until queue_leave. */
struct gateway_refusal refusal_of_queue(const struct queue *queue, const struct ticket *ticket,
                                        enum queue_answer answer);

/* If the Ingress asks for a key that `fields` lack: sets *refusal, as above, and returns true. */
bool refusal_of_key(const struct ingress *ingress, struct http_fields fields,
                    struct gateway_refusal *refusal);

/* refusal_send, for one of those. Takes the message. */
void refusal_deliver(struct http_stream *client, struct gateway_refusal refusal);

/* Answers with `reason` in Knap-Reason and the sentence as the body, and closes the stream. A gRPC
 * call gets the sentence as its status, since its client would show no body. */
void refusal_send(struct http_stream *client, int status, const char *reason, const char *fmt, ...)
    printf_like(4, 5);
