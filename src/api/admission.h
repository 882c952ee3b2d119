/* admission.h: what the default and validate hooks of the kinds work with. Private to api. */
#pragma once

#include "api/admit.h"
#include "api/config_eventing.h"
#include "api/keys.h"
#include "api/names.h"
#include "api/object.h"
#include "api/schema.h"
#include "base/text.h"

/* A value and the way to it. Spots live on the stack, and a path is spelled out only for a fault,
 * so checking a good object costs little. */
struct spot {
    struct admission *admission;
    const struct spot *up;
    const char *key; /* from `up`: a dotted path or a map's key; may be NULL */
    size_t index;    /* into the list at `key`, or SIZE_MAX */
    json_t *json;    /* NULL if absent */
};

struct admission {
    const struct admit_request *request;
    const struct config *config;
    json_t *object;
    const json_t *old;
    struct spot root;
    struct err *err;
    size_t type_faults; /* the first causes; nothing more is said about their fields */
    struct buf unknown; /* what Strict has to say */
    size_t unknown_count;
};

struct spot spot_at(const struct spot *up, const char *path);
struct spot spot_key(const struct spot *up, const char *key);
/* A NULL path means that `up` is the list. */
struct spot spot_item(const struct spot *up, const char *path, size_t index);

/* Declares the spot `item`, and visits the list at `path`. */
#define spot_each(item, up, path)                                 \
    for (struct spot(item) = spot_item(up, path, 0); (item).json; \
         (item) = spot_item(up, path, (item).index + 1))

/* The path of `field` (may be NULL) below the spot. The caller frees it. */
char *spot_path(const struct spot *spot, const char *field);

void refuse(const struct spot *spot, const char *field, const char *fmt, ...) printf_like(3, 4);
/* Refuses each cause of `faults`, whose paths start at the spot. */
void refuse_all(const struct spot *spot, const struct err *faults);
void refuse_feature(const struct spot *spot, const char *field, enum feature feature);
void caution(struct admission *admission, const char *fmt, ...) printf_like(2, 3);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Only check_present and check_choice mind an absent field. */
bool check_present(const struct spot *spot, const char *field);
void check_range(const struct spot *spot, const char *field, int64_t min, int64_t max);
void check_word(const struct spot *spot, const char *field, const char *const *words);
void check_name(const struct spot *spot, const char *field, const char *(*fault)(const char *));
void check_ip(const struct spot *spot, const char *field);
void check_labels(const struct spot *spot, const char *field);
void check_selector(const struct spot *spot, const char *field);
/* Exactly one of the fields must be there. */
void check_choice(const struct spot *spot, const char *const *fields);
/* No earlier item of its list may have the same string in `field`. */
void check_unique(const struct spot *item, const char *field);

/* Whether the write is a create, or changes the value at `path`. */
bool admission_changes(const struct admission *admission, const char *path);
void check_immutable(struct admission *admission, const char *path);

/* Each sets the field if it is absent. NULL text sets nothing. */
void default_text(json_t *object, const char *path, const char *text);
void default_int(json_t *object, const char *path, int64_t number);
void default_bool(json_t *object, const char *path, bool flag);

/* prune.c: checks types, drops unknown fields, and leaves one spelling of each value. */
void prune(struct admission *admission, const struct field *schema);
/* A new string: the quantity as Kubernetes would write it. NULL if it is none. */
json_t *prune_quantity(const json_t *value);

/* admit.c */
void check_labels_and_annotations(const struct spot *metadata);

/* admit_pod.c: the rules for any pod spec. In a plain one only the host's flags are gates. False if
 * it is too large to be looked at. */
bool check_pod_spec(const struct spot *spec, bool in_revision);
void check_gates(const struct spot *spot, const struct field *fields, bool in_revision);
/* admit_volume.c */
void check_volumes(const struct spot *spec);
void check_mounts(const struct spot *container, const json_t *volumes, bool in_revision);
void check_field_ref(const struct spot *source);
const char *absolute_path_fault(const char *path);

/* admit_revision.c */
void default_revision_spec(struct admission *admission, const char *path);
void check_revision_spec(const struct spot *spec);

/* admit_duck.c: the shapes that Eventing's kinds share. Each lets an absent value pass. The
 * defaults give a reference the namespace of the object. */
void default_destination(struct admission *admission, json_t *destination);
void default_delivery(struct admission *admission, json_t *delivery);
void check_kreference(const struct spot *up, const char *field);
void check_destination(const struct spot *up, const char *field);
void check_delivery(const struct spot *up, const char *field);
void check_filters(const struct spot *spec); /* its `filter` and `filters` */
/* Refuses the field, if it is there, while the flag is off and a user changes the spec. */
void check_eventing_gate(const struct spot *spot, const char *field, enum eventing_feature feature);
/* The annotations of api/backlog.h: on a Broker, a channel or a flow, or else on a subscriber. */
void check_backlog_settings(struct admission *admission, bool of_topic);
/* Records the user in the annotations GROUP/creator and GROUP/lastModifier. */
void default_authors(struct admission *admission);

/* The hooks of the kind table. */
typedef void admission_hook(struct admission *admission);

/* admit_core.c */
admission_hook namespace_defaults, pod_defaults, pod_validate, core_service_defaults,
    core_service_validate, endpoints_defaults, endpoints_validate, claim_defaults, claim_validate,
    volume_defaults, volume_validate, deployment_defaults, deployment_validate, hpa_defaults,
    hpa_validate;
/* admit_data.c */
admission_hook config_map_validate, secret_defaults, secret_validate, knative_serving_validate,
    knative_eventing_validate;
/* admit_rbac.c */
admission_hook role_validate, binding_defaults, binding_validate;
/* admit_serving.c */
admission_hook service_defaults, service_validate, configuration_defaults, configuration_validate,
    revision_defaults, revision_validate, route_defaults, route_validate, domain_mapping_defaults,
    domain_mapping_validate, pod_autoscaler_validate;
/* admit_internal.c */
admission_hook ingress_defaults, ingress_validate, serverless_service_validate,
    certificate_validate, domain_claim_validate, image_validate;
/* admit_eventing.c */
admission_hook broker_defaults, broker_validate, trigger_defaults, trigger_validate,
    event_type_defaults, event_type_validate;
/* admit_messaging.c */
admission_hook channel_defaults, channel_validate, in_memory_channel_defaults,
    in_memory_channel_validate, subscription_defaults, subscription_validate, sequence_defaults,
    sequence_validate, parallel_defaults, parallel_validate;
/* admit_sources.c */
admission_hook ping_source_defaults, ping_source_validate, api_server_source_defaults,
    api_server_source_validate, sink_binding_defaults, sink_binding_validate,
    container_source_defaults, container_source_validate, kafka_source_defaults,
    kafka_source_validate, kafka_sink_defaults, kafka_sink_validate;
/* event_type.c */
admission_hook event_type_from_v1beta3;
void event_type_to_v1beta3(json_t *object);
