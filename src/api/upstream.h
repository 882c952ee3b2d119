/* upstream.h: recognises the objects with which upstream Knative installs itself. They are stored
 * so that install guides succeed, and start nothing. */
#pragma once

#include "api/kind.h"

enum upstream_part {
    UPSTREAM_NONE,
    UPSTREAM_SERVING, /* with its networking layers and its operator: knap does their work */
    UPSTREAM_EVENTING,
};

#define REASON_BUILT_IN "BuiltIn"

/* Which part a Deployment would run, judged by its images. Takes NULL. */
enum upstream_part upstream_deployment(const json_t *deployment);

/* Whether an OLM Subscription asks for an operator that installs Knative. */
bool upstream_subscription(const json_t *subscription);

/* Whether knap serves the kind that a CustomResourceDefinition defines. */
bool upstream_definition_served(const json_t *definition);

/* One sentence on what became of that part's objects; NULL for UPSTREAM_NONE. */
const char *upstream_notice(enum upstream_part part);

/* Why storing this object has no effect, as a sentence; NULL if knap acts on it. */
const char *upstream_no_effect(const json_t *object, const struct kind *kind);

/* The ConfigMap that a key of the operator's spec.config stands for. The caller frees it. */
char *operator_config_map_name(const char *key);
