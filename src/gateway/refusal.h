/* refusal.h: the gateway's own errors. */
#pragma once

#include "http/stream.h"

/* Answers with `reason` in Knap-Reason and the sentence as the body, and closes the stream. A gRPC
 * call gets the sentence as its status, since its client would show no body. */
void refusal_send(struct http_stream *client, int status, const char *reason, const char *fmt, ...)
    printf_like(4, 5);
