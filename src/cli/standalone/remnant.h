/* remnant.h: the processes that finish what earlier servers had begun.
 *
 * Before a server executes its successor it forks. The child, a remnant, keeps the gateway and the
 * tunnels to cluster IPs, with their connections, and ends with the last of them or with the
 * server. Over a link it says which slots of which pods it still fills, and the server's gateway
 * counts those as taken. The functions are for the control loop. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "gateway/gateway.h"

struct network;
struct remnants;

/* Both are suspended, and no other thread is left. `close_others` runs in the child. Returns
 * {pid, link, loads}, or NULL. */
json_t *remnant_fork(struct gateway *gateway, struct network *network,
                     void (*close_others)(void *arg), void *arg, struct err *err);

/* `described` is an array of those. Takes their links. */
struct remnants *remnants_new(uv_loop_t *loop, struct gateway *gateway, const json_t *described);
/* The rest take NULL. This one gives a new array, whose links are borrowed. */
json_t *remnants_describe(const struct remnants *all);

/* Their requests to the revision count for its autoscaler. */
void remnants_add_demand(struct remnants *all, const char *ns, const char *revision,
                         struct gateway_demand *demand);

/* Calls `done`, perhaps inline, once they have ended. After `deadline_ms` they are killed. */
void remnants_drain(struct remnants *all, int64_t deadline_ms, void (*done)(void *), void *arg);
void remnants_free(struct remnants *all); /* kills them */
