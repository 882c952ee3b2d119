#include "autoscale/deployment.h"

#include "api/object.h"
#include "base/json_tree.h"

int32_t deployment_replicas(const json_t *deployment)
{
    return (int32_t)obj_int(deployment, "spec.replicas", 0);
}

int32_t deployment_ready(const json_t *deployment)
{
    return (int32_t)obj_int(deployment, "status.readyReplicas", 0);
}

bool deployment_scale(struct cluster *cluster, const json_t *deployment, int32_t replicas,
                      struct err *err)
{
    if (replicas == deployment_replicas(deployment))
        return true;
    json_auto_t *next = obj_copy(deployment);
    obj_set(next, "spec.replicas", json_integer(replicas));
    json_auto_t *stored = cluster_update(cluster, KIND_DEPLOYMENT, next, NULL, err);
    return stored || err_wrap(err, "scale Deployment \"%s\"", obj_name(deployment));
}
