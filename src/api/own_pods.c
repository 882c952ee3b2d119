#include "api/own_pods.h"

#include "api/keys.h"
#include "base/text.h"

const struct own_pod own_pods[] = {
    {SYSTEM_NAMESPACE, "knap-activator", "activator", LOG_CHANNEL_GATEWAY, false},
    {SYSTEM_NAMESPACE, "knap-autoscaler", "autoscaler", LOG_CHANNEL_AUTOSCALER, false},
    {SYSTEM_NAMESPACE, "knap-controller", "controller", LOG_CHANNEL_OTHER, false},
    {"knative-eventing", "knap", "knap", LOG_CHANNEL_OTHER, true},
    {0},
};

const struct own_pod *own_pod_find(const char *ns, const char *name)
{
    for (const struct own_pod *pod = own_pods; pod->name; pod++)
        if (text_eq(pod->name, name) && text_eq(pod->ns, ns))
            return pod;
    return NULL;
}
