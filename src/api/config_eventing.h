/* config_eventing.h: the ConfigMaps of EVENTING_NAMESPACE, parsed. As in config.h, admission and
 * the runtime call the same parser, and JSON values last until their ConfigMap is next applied. */
#pragma once

#include <jansson.h>

#include "base/err.h"

enum eventing_feature {
    EVENTING_DELIVERY_TIMEOUT,
    EVENTING_DELIVERY_RETRY_AFTER,
    EVENTING_KREFERENCE_GROUP,
    EVENTING_API_SERVER_SOURCE_FILTERS,
    EVENTING_FEATURE_COUNT,
};

struct config_eventing {
    bool features[EVENTING_FEATURE_COUNT];
    int64_t ping_data_max_size; /* in bytes; negative for no limit */
    json_t *brokers, *channels; /* {clusterDefault, namespaceDefaults} */
    /* LabelSelectors of what is given a Broker; NULL for nothing. */
    json_t *sugar_namespaces, *sugar_triggers;
};

/* With upstream's defaults. */
void config_eventing_init(struct config_eventing *config);
void config_eventing_fini(struct config_eventing *config);

/* Like config_knows, config_apply and config_first_start. */
bool config_eventing_knows(const char *name);
bool config_eventing_apply(struct config_eventing *config, const char *name, const json_t *data,
                           struct err *err);
json_t *config_eventing_first_start(void);

/* Its key in config-features. */
const char *eventing_feature_key(enum eventing_feature feature);
/* The key of a flag that `data` turns on although knap lacks the feature, or NULL. */
const char *config_eventing_unsupported(const json_t *data);

const char *config_broker_class(const struct config_eventing *config, const char *ns);
/* What a new Broker of this class starts with: the members of spec.config, and `delivery`.
 * Borrowed; may be NULL. */
const json_t *config_broker_defaults(const struct config_eventing *config, const char *ns,
                                     const char *class_name);
/* A channelTemplate. Borrowed; may be NULL. */
const json_t *config_channel_template(const struct config_eventing *config, const char *ns);
