/* live.h: the parts of `knap install` that call a cluster. They block. */
#pragma once

#include "cluster/remote/caller.h"
#include "kube/install/install.h"

/* Chooses where the event logs go: where a running install has them, since a StatefulSet cannot
 * change that, and otherwise on claims if the cluster has a default StorageClass. Strings are
 * borrowed from *held, which the caller frees. */
bool live_choose_storage(struct caller *caller, struct install *install, json_t **held,
                         struct err *err);

/* Whether the cluster is an OpenShift. False if it does not say. */
bool live_is_openshift(struct caller *caller);

/* Creates the objects, or brings them up to date. What users set afterwards stays: ConfigMaps, the
 * number of replicas, and the type of a Service. */
bool live_apply(struct caller *caller, const json_t *objects, struct err *err);
