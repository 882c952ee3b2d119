/* metrics_server.h: GET /metrics. For the control loop. Private to telemetry. */
#pragma once

#include "base/err.h"
#include "http/loop.h"
#include "telemetry/scrape.h"

/* `fd` is listening, and is not taken. */
struct metrics_server *metrics_server_new(uv_loop_t *loop, struct http_loop *http, int fd,
                                          const struct scrape_hooks *hooks, struct err *err);
void metrics_server_set_names(struct metrics_server *server, struct scrape_names names);
/* Takes NULL. */
void metrics_server_free(struct metrics_server *server);
