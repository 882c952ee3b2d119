/* policy.h: the route_policy of one Ingress, with its keys, in the form that requests are checked
 * against. Immutable once a request can see it. No I/O. */
#pragma once

#include <jansson.h>

#include "base/err.h"
#include "http/head.h"

#define REASON_NO_API_KEYS "ApiKeysMissing"

/* A string is NULL if its annotation is not set. */
struct policy {
    char *models;
    bool by_model;
    char *affinity_header, *affinity_cookie;

    char *key_secret;
    char **keys;
    size_t key_count;
};

/* Sets *policy, to NULL if the annotations (may be NULL) ask for nothing. */
bool policy_compile(const json_t *annotations, struct policy **policy, struct err *err);
/* Takes NULL. */
void policy_free(struct policy *policy);

/* Every value of the Secret, which may be NULL, becomes a key. Until then no request passes. */
void policy_read_keys(struct policy *policy, const json_t *secret);

/* Each of these takes a NULL policy. */

enum policy_verdict {
    POLICY_PASS,
    POLICY_KEY_ABSENT,
    POLICY_KEY_WRONG,
    POLICY_NO_KEYS, /* the Secret is missing or empty */
};

enum policy_verdict policy_check_key(const struct policy *policy, struct http_fields fields);

bool policy_has_model(const struct policy *policy, struct slice name);
