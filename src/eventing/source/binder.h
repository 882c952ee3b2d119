/* binder.h: SinkBindings for an admission webhook, which may not wait for the control loop. It
 * keeps its own copy of them. */
#pragma once

#include "cluster/cluster.h"

/* For the control loop. binder_free takes NULL. */
struct binder *binder_new(struct cluster *cluster);
void binder_free(struct binder *binder);

/* Gives a workload the variables of its binding, in place. It needs its apiVersion, kind and
 * namespace. Safe on any thread. */
void binder_apply(struct binder *binder, json_t *object);
