/* succession.h: a gateway that gives way to one in another process, and cuts no request.
 *
 * The successor takes over the listeners, and has one for peers. This gateway finishes what is at a
 * pod already, and relays all else there: what waits for a slot, and the last request of each
 * connection. It must have a guest. The functions are for the control loop, in this order. */
#pragma once

#include <jansson.h>

#include "base/address.h"
#include "base/err.h"

struct gateway;
struct tls_context;

/* The guest starts no more work. */
void gateway_drain_guest(struct gateway *gateway);
/* The requests that the guest would take are relayed, and no more peers are accepted. `tls` must
 * outlive the gateway. */
void gateway_name_successor(struct gateway *gateway, const union address *address,
                            struct tls_context *tls);
/* Whether the guest has finished what it had begun before the last of these two. Ask repeatedly. */
bool gateway_guest_is_idle(struct gateway *gateway);

/* Stops the guest, accepts no more, gives out no more slots, and ends the threads, so that the
 * process can fork. No hook runs afterwards, and the gateway cannot be freed. */
void gateway_suspend(struct gateway *gateway);
/* Carries on in new threads. It and the rest need no loop. */
bool gateway_resume(struct gateway *gateway, struct err *err);

/* What is still at the pods, for the successor's gateway_set_leftovers. */
json_t *gateway_read_loads(struct gateway *gateway);
/* Closes the connections that are idle, which otherwise get some time for one more request. */
void gateway_hurry(struct gateway *gateway);
bool gateway_is_empty(const struct gateway *gateway);
