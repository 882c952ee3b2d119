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
    [FIELD_RELAY] = SLICE_INIT("Knap-Relay"),
};

/* CGI and its heirs give the app the same variable for an underscore as for a hyphen. */
static bool reads_as(struct slice name, struct slice prefix)
{
    if (name.len < prefix.len)
        return false;
    for (size_t i = 0; i < prefix.len; i++)
        if ((name.data[i] == '_' ? '-' : ascii_lower(name.data[i])) != prefix.data[i])
            return false;
    return true;
}

static enum field_role find(struct slice name, enum field_role first, enum field_role last)
{
    for (enum field_role role = first; role <= last; role++)
        if (slice_eq_nocase(name, field_names[role]))
            return role;
    return FIELD_OTHER;
}

enum field_role field_role(struct slice name)
{
    switch (name.len ? ascii_lower(name.data[0]) : 0) {
    case 'f':
        return find(name, FIELD_FORWARDED, FIELD_FORWARDED);
    case 'k':
        return find(name, FIELD_KUBELET_PROBE, FIELD_ROLE_COUNT - 1);
    case 'u':
        return find(name, FIELD_USER_AGENT, FIELD_USER_AGENT);
    case 'x':
        if (reads_as(name, SLICE("x-forwarded-")) ||
            (name.len == strlen("x-real-ip") && reads_as(name, SLICE("x-real-ip"))))
            return find(name, FIELD_FORWARDED_FOR, FIELD_FORWARDED_PROTO) ?: FIELD_FORWARDED_OTHER;
        return FIELD_OTHER;
    default:
        return FIELD_OTHER;
    }
}
