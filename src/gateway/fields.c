#include "gateway/fields.h"

const struct slice field_names[FIELD_ROLE_COUNT] = {
    [FIELD_FORWARDED] = SLICE_INIT("Forwarded"),
    [FIELD_FORWARDED_FOR] = SLICE_INIT("X-Forwarded-For"),
    [FIELD_FORWARDED_HOST] = SLICE_INIT("X-Forwarded-Host"),
    [FIELD_FORWARDED_PROTO] = SLICE_INIT("X-Forwarded-Proto"),
    [FIELD_USER_AGENT] = SLICE_INIT("User-Agent"),
    [FIELD_KUBELET_PROBE] = SLICE_INIT("K-Kubelet-Probe"),
    [FIELD_NETWORK_PROBE] = SLICE_INIT("K-Network-Probe"),
    [FIELD_REVISION] = SLICE_INIT("Knative-Serving-Revision"),
    [FIELD_NAMESPACE] = SLICE_INIT("Knative-Serving-Namespace"),
    [FIELD_ORIGINAL_HOST] = SLICE_INIT("K-Original-Host"),
    [FIELD_PROXY_REQUEST] = SLICE_INIT("K-Proxy-Request"),
    [FIELD_DEFAULT_ROUTE] = SLICE_INIT("Knative-Serving-Default-Route"),
};

enum field_role field_role(struct slice name)
{
    for (enum field_role role = FIELD_OTHER + 1; role < FIELD_ROLE_COUNT; role++)
        if (slice_eq_nocase(name, field_names[role]))
            return role;
    return FIELD_OTHER;
}
