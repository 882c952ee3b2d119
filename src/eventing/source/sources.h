/* sources.h: PingSource, ApiServerSource, SinkBinding and ContainerSource. For the control loop.
 *
 * The first two run in this process, and have no pod. eventing/kafka/kafka.h has KafkaSource. */
#pragma once

#include "cluster/cluster.h"

struct plane;
struct remote_access;

/* A service account's wish to read objects. */
struct source_access {
    const char *account_ns, *account;
    const char *verb;
    const struct kind *kind;
    const char *ns; /* NULL for a kind that has none */
};

struct sources_options {
    struct cluster *cluster;
    struct plane *plane;
    const char *api_url; /* the `source` of an ApiServerSource's events; must outlive the sources */
    bool (*allows)(struct cluster *cluster, const struct source_access *access);
    /* On Kubernetes, in place of `allows`: the API server is asked, and watched. */
    const struct remote_access *remote;
};

/* Also becomes the cluster's mutator, through which SinkBindings take effect. */
struct sources *sources_new(const struct sources_options *options);
/* Takes NULL. Before the plane is freed. */
void sources_free(struct sources *sources);
