/* backends.h: keeps queues in line with the objects behind them. For the control loop.
 *
 * A Revision gives its queue limits; its pods come through gateway.h. A port of a core Service that
 * an Ingress names, as a DomainMapping may, is a queue too, whose pods are the Service's ready
 * Endpoints. */
#pragma once

#include "gateway/ingress.h"

struct cluster;
struct queues;

/* Has read every Revision when it returns. */
struct backends *backends_new(struct cluster *cluster, struct queues *queues);
/* Takes NULL. */
void backends_free(struct backends *backends);

/* An ingress_open_fn, whose `arg` is the backends. */
struct queue *backends_open(void *arg, const struct ingress_backend *backend);
