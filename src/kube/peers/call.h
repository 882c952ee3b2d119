/* call.h: JSON requests to other replicas, from one loop. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "base/address.h"

struct peer_client;
struct tls_context;

enum {
    PEER_BODY_MAX = 16 * 1024 * 1024
};

/* `tls` is peers_tls. Keeps its connection between calls. */
struct peer_client *peer_client_new(uv_loop_t *uv, struct tls_context *tls,
                                    const union address *address);
/* Takes NULL. Cancels the calls that are under way. */
void peer_client_free(struct peer_client *client);

/* `answer` is the body of a 200, borrowed for the call; or else NULL, and `error` says why. */
typedef void peer_done_fn(void *arg, const json_t *answer, const char *error);

/* POSTs `body`. `done` runs once and never inline, and may free the client. */
void peer_client_call(struct peer_client *client, const char *path, const json_t *body,
                      int64_t timeout_ms, peer_done_fn *done, void *arg);
