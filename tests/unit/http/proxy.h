/* proxy.h: the proxy that stream.h describes, to the letter. */
#pragma once

#include "http/pool.h"

/* By all proxies so far. */
extern uint64_t proxy_spliced_bytes;

/* An on_request whose `arg` is the pool to forward to. */
void proxy_request(void *arg, struct http_stream *stream, const struct http_head *head, bool end);
