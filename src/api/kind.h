/* kind.h: the kind table. All that knap knows about a kind of object is one row of it. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

struct admission;
struct column;
struct field;

enum kind_id {
    KIND_NAMESPACE,
    KIND_NODE,
    KIND_POD,
    KIND_CORE_SERVICE,
    KIND_ENDPOINTS,
    KIND_CONFIG_MAP,
    KIND_SECRET,
    KIND_SERVICE_ACCOUNT,
    KIND_PERSISTENT_VOLUME_CLAIM,
    KIND_PERSISTENT_VOLUME,
    KIND_EVENT,
    KIND_DEPLOYMENT,
    KIND_HORIZONTAL_POD_AUTOSCALER,
    KIND_ROLE,
    KIND_CLUSTER_ROLE,
    KIND_ROLE_BINDING,
    KIND_CLUSTER_ROLE_BINDING,
    KIND_SERVICE, /* Knative's */
    KIND_CONFIGURATION,
    KIND_REVISION,
    KIND_ROUTE,
    KIND_DOMAIN_MAPPING,
    KIND_POD_AUTOSCALER,
    KIND_METRIC,
    KIND_INGRESS,
    KIND_SERVERLESS_SERVICE,
    KIND_CERTIFICATE,
    KIND_CLUSTER_DOMAIN_CLAIM,
    KIND_IMAGE,
    KIND_KNATIVE_SERVING,
    KIND_CLUSTER_ISSUER,

    KIND_BROKER,
    KIND_TRIGGER,
    KIND_EVENT_TYPE,
    KIND_CHANNEL,
    KIND_IN_MEMORY_CHANNEL,
    KIND_SUBSCRIPTION, /* Knative's */
    KIND_SEQUENCE,
    KIND_PARALLEL,
    KIND_PING_SOURCE,
    KIND_API_SERVER_SOURCE,
    KIND_SINK_BINDING,
    KIND_CONTAINER_SOURCE,
    KIND_KAFKA_SOURCE,
    KIND_KAFKA_SINK,
    KIND_KNATIVE_EVENTING,

    /* Stored, and not acted on. */
    KIND_RESOURCE_QUOTA,
    KIND_LIMIT_RANGE,
    KIND_REPLICATION_CONTROLLER,
    KIND_REPLICA_SET,
    KIND_STATEFUL_SET,
    KIND_DAEMON_SET,
    KIND_JOB,
    KIND_CRON_JOB,
    KIND_POD_DISRUPTION_BUDGET,
    KIND_CORE_INGRESS,
    KIND_INGRESS_CLASS,
    KIND_NETWORK_POLICY,
    KIND_PRIORITY_CLASS,
    KIND_STORAGE_CLASS,
    KIND_RUNTIME_CLASS,
    KIND_MUTATING_WEBHOOKS,
    KIND_VALIDATING_WEBHOOKS,
    KIND_CUSTOM_RESOURCE_DEFINITION,
    KIND_LEASE,
    KIND_OLM_OPERATOR_GROUP,
    KIND_OLM_SUBSCRIPTION,
    KIND_OLM_SERVICE_VERSION,
    KIND_COUNT,
    KIND_FIRST_EVENTING = KIND_BROKER,
    KIND_FIRST_STORED = KIND_RESOURCE_QUOTA,
};

/* What the name of an object must look like. */
enum name_rule {
    NAME_SUBDOMAIN,
    NAME_LABEL,
    NAME_LABEL_1035, /* a label that starts with a letter */
    NAME_PATH_SEGMENT,
};

/* Lists end with NULL, or a row without a name, and are never NULL themselves. */
struct kind {
    enum kind_id id;
    const char *group; /* "" for the core group */
    const char *version;
    const char *api_version; /* "v1", "apps/v1" */
    const char *name;        /* "Deployment" */
    const char *plural, *singular;
    const char *description; /* for `kubectl explain`; may be NULL */
    const char *no_effect;   /* the warning for a client that writes one; NULL if knap acts on it */
    const char *const *short_names;
    const char *const *categories;
    bool namespaced;
    bool has_status; /* as a subresource */
    bool custom;     /* on Kubernetes, a CRD defines it */
    bool json_only;  /* built in, but its schema has no protobuf tags */
    enum name_rule name_rule;
    const struct field *schema;
    const struct column *columns;  /* see table.h */
    const char *const *selectable; /* field paths, besides metadata.name and metadata.namespace */

    /* For admit(). Either may be NULL. */
    void (*set_defaults)(struct admission *admission);
    void (*validate)(struct admission *admission);

    /* Only in the row of a version that is not the stored one, if its fields differ. */
    void (*to_stored)(struct admission *admission);
    void (*from_stored)(json_t *object);
};

/* The row of the version in which objects are stored, which is the one that controllers see. */
const struct kind *kind_get(enum kind_id id);

/* Every row that is served: the stored versions, and then the others, which share their `id`.
 * NULL after the last. admit() takes an object of any version, and leaves the stored one. */
const struct kind *kind_served(size_t index);

/* Edits an object of the stored version into that of `kind`. Leaves anything else, and NULL,
 * alone. Returns `object`. */
json_t *kind_present(const struct kind *kind, json_t *object);

/* Each gives NULL if there is no such kind, or if an argument is NULL. */
const struct kind *kind_find_resource(const char *group, const char *version, const char *plural);
const struct kind *kind_find(const char *api_version, const char *name);
const struct kind *kind_of(const json_t *object);

/* As a person types it, in any case: a plural, singular or short name, alone or followed by
 * ".group". The first row that matches wins, so "service" is the core kind. */
const struct kind *kind_find_typed(const char *text);
