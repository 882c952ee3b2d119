/* server.h: serves reviews on a thread of its own, since the control loop may be waiting for the
 * very write that is being reviewed. The functions are for one other thread. */
#pragma once

#include "kube/webhook/review.h"

struct tls_certificate;
struct webhook_server;

/* `fd` listens. Takes reviewer->config, as webhook_server_configure does. Handshakes fail until
 * there is a certificate. */
struct webhook_server *webhook_server_new(int fd, const struct reviewer *reviewer, struct err *err);

/* Takes NULL. First answers the calls that are open, for up to a second. */
void webhook_server_free(struct webhook_server *server);

/* Each takes its argument. The config is on the heap, and shares nothing with another. */
void webhook_server_configure(struct webhook_server *server, struct config *config);
void webhook_server_certify(struct webhook_server *server, struct tls_certificate *certificate);
