/* gate.h: the way of a request whose route has a policy: its key, its model and its session are
 * looked at, in that order, before anything wakes. For one loop's thread. */
#pragma once

#include "gateway/proxy.h"

struct gate {
    struct proxy *proxy;
    struct deadlines reading; /* the requests whose model is not known yet */
};

void gate_init(struct gate *gate, struct proxy *proxy);
void gate_fini(struct gate *gate);

/* In place of proxy_start. */
void gate_start(struct gate *gate, struct http_stream *client, bool end, struct route *route);

/* Ends the requests that are being read. Close the proxy too. */
void gate_close(struct gate *gate);
