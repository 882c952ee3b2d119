/* services.h: listeners for the cluster IPs of Services.
 *
 * Each is a socket on a port of the bridge's address that the kernel chose, to which the firewall
 * redirects. Binding the Service's own port would fail whenever a program on the host has that
 * port on every address. */
#pragma once

#include "node/keeper/keep.h"

struct kept_services *kept_services_new(struct keep *keep);
/* A server has attached. The sockets that it does not ask for in a while are closed. */
void kept_services_offer(struct kept_services *services);
/* Lets go of the sockets that it holds for the next server. */
void kept_services_stop(struct kept_services *services);
/* Once the loop has ended. */
void kept_services_free(struct kept_services *services);

bool kept_services_listen(struct keep *keep, struct keep_order *order, struct err *err);
