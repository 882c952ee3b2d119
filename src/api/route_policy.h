/* route_policy.h: what the annotations of a Service, a Route or a DomainMapping ask of the gateway.
 * They reach it on the Ingress. Admission and the gateway call the same parser. */
#pragma once

#include <jansson.h>

#include "api/keys.h"
#include "base/err.h"
#include "base/slice.h"

#define ANNOTATION_MODELS PREFIX_KNAP "models"
#define ANNOTATION_ROUTE_BY_MODEL PREFIX_KNAP "route-by-model"
#define ANNOTATION_API_KEY_SECRET PREFIX_KNAP "api-key-secret"
#define ANNOTATION_AFFINITY_HEADER PREFIX_KNAP "affinity-header"
#define ANNOTATION_AFFINITY_COOKIE PREFIX_KNAP "affinity-cookie"

enum {
    MODEL_NAME_MAX = 256,
    MODELS_MAX = 64, /* of one Service */
};

/* The strings are borrowed from the annotations, and NULL if not set. */
struct route_policy {
    const char *models; /* for route_policy_next_model */
    bool by_model;
    const char *api_key_secret;
    const char *affinity_header, *affinity_cookie;
};

/* `annotations` may be NULL. Each bad one is a cause in `err`, with its key as the path. */
bool route_policy_parse(const json_t *annotations, struct route_policy *policy, struct err *err);

/* Whether it is one of the keys above. */
bool route_policy_knows(const char *key);
/* The one that `key` is most like. */
const char *route_policy_nearest(const char *key);

/* Takes the first name off a list of models. False at its end. */
bool route_policy_next_model(struct slice *list, struct slice *name);
