/* fields.h: the request headers that mean something to the gateway. */
#pragma once

#include "base/slice.h"

#define FIELD_NAME_REASON "Knap-Reason"

enum field_role {
    FIELD_OTHER,

    /* Only a trusted proxy may send these. */
    FIELD_FORWARDED,
    FIELD_FORWARDED_FOR,
    FIELD_FORWARDED_HOST,
    FIELD_FORWARDED_PROTO,
    FIELD_FORWARDED_OTHER, /* X-Real-IP, and the rest of X-Forwarded-* */

    FIELD_USER_AGENT,
    FIELD_KUBELET_PROBE,
    FIELD_NETWORK_PROBE,

    /* From here on they are Knative's own: a client's are dropped. */
    FIELD_INTERNAL,
    FIELD_REVISION = FIELD_INTERNAL,
    FIELD_NAMESPACE,
    FIELD_ORIGINAL_HOST,
    FIELD_PROXY_REQUEST,
    FIELD_DEFAULT_ROUTE,
    FIELD_RELAY,
    FIELD_ROLE_COUNT,
};

extern const struct slice field_names[FIELD_ROLE_COUNT];

enum field_role field_role(struct slice name);

static inline bool field_is_forwarding(enum field_role role)
{
    return role >= FIELD_FORWARDED && role <= FIELD_FORWARDED_OTHER;
}
