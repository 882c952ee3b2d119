/* pod_autoscaler.h: the reconciler of PodAutoscalers of the KPA and HPA classes. */
#pragma once

#include "autoscale/autoscale.h"

struct pod_autoscalers *pod_autoscalers_new(struct cluster *cluster,
                                            const struct autoscale_hooks *hooks);
void pod_autoscalers_free(struct pod_autoscalers *all);

/* A request has waited for this revision. */
void pod_autoscalers_poke(struct pod_autoscalers *all, const char *ns, const char *name);
void pod_autoscalers_yield(struct pod_autoscalers *all, const char *ns, const char *name,
                           int32_t pods);
