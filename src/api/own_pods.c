#include "api/own_pods.h"

#include "api/eventing_keys.h"
#include "base/text.h"

const struct own_pod own_pods[] = {
    {SYSTEM_NAMESPACE, "knap-activator", "activator", LOG_CHANNEL_GATEWAY},
    {SYSTEM_NAMESPACE, "knap-autoscaler", "autoscaler", LOG_CHANNEL_AUTOSCALER},
    {SYSTEM_NAMESPACE, "knap-controller", "controller", LOG_CHANNEL_OTHER},
    {EVENTING_NAMESPACE, "knap", "eventing-controller", LOG_CHANNEL_OTHER},
    {0},
};

const struct own_pod *own_pod_find(const char *ns, const char *name)
{
    for (const struct own_pod *pod = own_pods; pod->name; pod++)
        if (text_eq(pod->name, name) && text_eq(pod->ns, ns))
            return pod;
    return NULL;
}
