/* loop.h: what the servers, pools and streams of one libuv loop share: the read buffer, the free
 * lists, and the work that waits for the end of the loop's turn.
 *
 * Make one for each loop, or for each part of the program on it; it is small. Everything made from
 * it belongs to that loop's thread. It does not keep the loop alive, but connections do, idle ones
 * included. Sockets are written with MSG_NOSIGNAL. */
#pragma once

#include <uv.h>

struct http_loop;

struct http_loop *http_loop_new(uv_loop_t *uv);

/* Takes NULL. First close its streams and free its servers and pools. Connections that are still
 * sending their last bytes are cut. The memory goes when the libuv loop next runs. */
void http_loop_free(struct http_loop *loop);
