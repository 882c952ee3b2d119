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
    KIND_COUNT,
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
    const char *const *short_names;
    const char *const *categories;
    bool namespaced;
    bool has_status; /* as a subresource */
    bool custom;     /* on Kubernetes, a CRD defines it */
    enum name_rule name_rule;
    const struct field *schema;
    const struct column *columns;  /* after Name */
    const char *const *selectable; /* field paths, besides metadata.name and metadata.namespace */

    /* For admit(). Either may be NULL. */
    void (*set_defaults)(struct admission *admission);
    void (*validate)(struct admission *admission);
};

/* Rows of one group and version are adjacent. */
const struct kind *kind_get(enum kind_id id);

/* Each gives NULL if there is no such kind, or if an argument is NULL. */
const struct kind *kind_find_resource(const char *group, const char *version, const char *plural);
const struct kind *kind_find(const char *api_version, const char *name);
const struct kind *kind_of(const json_t *object);

/* As a person types it, in any case: a plural, singular or short name, alone or followed by
 * ".group". The first row that matches wins, so "service" is the core kind. */
const struct kind *kind_find_typed(const char *text);
