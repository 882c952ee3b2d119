/* classes.h: on Kubernetes, which Ingresses are knap's, and which are left to another plugin. */
#pragma once

#include "api/keys.h"
#include "cluster/cluster.h"

#define INGRESS_CLASS_KNAP "knap.ingress.networking.knative.dev"
#define INGRESS_CLASS_KOURIER "kourier.ingress.networking.knative.dev"

/* The core Services in SYSTEM_NAMESPACE that lead to the gateway. */
#define GATEWAY_SERVICE_PUBLIC "knap-gateway"
#define GATEWAY_SERVICE_INTERNAL "knap-internal"

/* knap's own class, and Kourier's while a KnativeServing enables it. Takes NULL. */
bool class_is_served(struct cluster *cluster, const char *name);

bool class_serves_ingress(struct cluster *cluster, const json_t *ingress);

/* A controller_watch for KIND_KNATIVE_SERVING: queues every object when those answers change. */
struct controller;
struct cluster_change;
void class_on_operator(struct controller *controller, void *context,
                       const struct cluster_change *change);
