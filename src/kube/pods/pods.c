#include "kube/pods/pods.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "cluster/watch.h"

struct pods {
    struct pods_hooks hooks;
    struct cluster_subscription *subscription;
};

static bool find_address(const json_t *pod, union address *address)
{
    obj_each(container, obj_get(pod, "spec.containers")) {
        const json_t *port = obj_find(obj_get(container, "ports"), "name", USER_PORT_NAME);
        if (port)
            return address_from_ip(obj_str(pod, "status.podIP") ?: "",
                                   obj_int(port, "containerPort", 0), address);
    }
    return false;
}

static void on_pod(void *arg, const struct cluster_change *change)
{
    const struct pods_hooks *hooks = &((struct pods *)arg)->hooks;
    const json_t *pod = change->after;
    const char *revision = obj_label(pod ?: change->before, LABEL_REVISION);
    union address address;
    if (!obj_deleting(pod) && condition_is_true(pod, CONDITION_READY) &&
        find_address(pod, &address))
        hooks->ready(hooks->arg, change->ns, revision, change->name, &address);
    else
        hooks->retire(hooks->arg, change->ns, revision, change->name);
}

struct pods *pods_new(struct cluster *cluster, const struct pods_hooks *hooks, struct err *err)
{
    (void)err;
    struct pods *pods = xmalloc(sizeof *pods);
    *pods = (struct pods){*hooks, cluster_subscribe(cluster, KIND_POD, on_pod, pods)};
    json_auto_t *all = cluster_list(cluster, &(struct cluster_query){.kind = KIND_POD});
    obj_each(pod, all)
        on_pod(pods,
               &(struct cluster_change){KIND_POD, obj_namespace(pod), obj_name(pod), NULL, pod});
    return pods;
}

void pods_free(struct pods *pods)
{
    if (pods)
        cluster_unsubscribe(pods->subscription);
    free(pods);
}
