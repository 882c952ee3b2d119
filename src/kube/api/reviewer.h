/* reviewer.h: asks a Kubernetes API server who holds a token, and what a user may do. For the
 * control loop, which it blocks as remote_call does. So it remembers each yes for some seconds, and
 * after a few bad tokens in a second it asks about no new one until the next. */
#pragma once

#include "cluster/cluster.h"

/* A token for the API server itself is refused, so that nobody gets used to handing one to knap. */
#define REVIEWER_AUDIENCE "knap"
/* In place of Authorization, which the API server's proxy keeps for itself. */
#define REVIEWER_TOKEN_HEADER "Knap-Token"

/* Start from one that is zeroed but for `cluster`. */
struct reviewer {
    struct cluster *cluster;
    json_t *granted; /* statuses, by the text of the question */
    int64_t forget_ms, calm_ms;
    unsigned bad_tokens;
};

void reviewer_fini(struct reviewer *reviewer);

/* A new UserInfo, or NULL and ERR_UNAUTHORIZED, or the error of the call. */
json_t *reviewer_identify(struct reviewer *reviewer, struct slice token, struct err *err);

/* `attributes` are a SubjectAccessReview's resourceAttributes. ERR_FORBIDDEN is a no. */
bool reviewer_allows(struct reviewer *reviewer, const json_t *user, const json_t *attributes,
                     struct err *err);
