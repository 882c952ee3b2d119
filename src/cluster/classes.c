#include "cluster/classes.h"

#include "api/config.h"
#include "api/object.h"
#include "base/text.h"
#include "cluster/controller.h"

static bool enables_kourier(const json_t *resource)
{
    return obj_bool(resource, "spec.ingress.kourier.enabled", false);
}

bool class_is_served(struct cluster *cluster, const char *name)
{
    if (!text_eq(name, INGRESS_CLASS_KOURIER))
        return text_eq(name, INGRESS_CLASS_KNAP);
    json_auto_t *resources = cluster_list(
        cluster, &(struct cluster_query){.kind = KIND_KNATIVE_SERVING, .ns = SYSTEM_NAMESPACE});
    obj_each(resource, resources)
        if (enables_kourier(resource))
            return true;
    return false;
}

bool class_serves_ingress(struct cluster *cluster, const json_t *ingress)
{
    return class_is_served(cluster,
                           config_ingress_class(cluster_config(cluster), obj_annotations(ingress)));
}

void class_on_operator(struct controller *controller, void *context,
                       const struct cluster_change *change)
{
    (void)context;
    if (enables_kourier(change->before) != enables_kourier(change->after))
        controller_enqueue_all(controller, NULL);
}
