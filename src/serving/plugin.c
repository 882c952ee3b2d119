#include "serving/plugin.h"

#include "api/route_policy.h"
#include "cluster/classes.h"
#include "serving/ingress.h"
#include "serving/reconcilers.h"

static const char *policy_key(const json_t *ingress)
{
    obj_each_key(key, obj_annotations(ingress))
        if (route_policy_knows(key))
            return key;
    return NULL;
}

bool plugin_check(struct pass *pass, const struct conditions *set, const json_t *want,
                  struct err *err)
{
    const struct serving *serving = pass->context;
    const char *key = serving->kubernetes ? policy_key(want) : NULL;
    if (!key || class_serves_ingress(pass->cluster, want))
        return true;

    json_auto_t *present = cluster_get(pass->cluster, KIND_INGRESS, pass->ns, obj_name(want));
    if (obj_annotation(want, ANNOTATION_API_KEY_SECRET) &&
        obj_controlled_by(present, set->object) && !class_serves_ingress(pass->cluster, present) &&
        !cluster_remove(pass->cluster, KIND_INGRESS, pass->ns, obj_name(want), err))
        return false;
    err_set(err, ERR_INVALID,
            "The annotation %s needs knap's gateway, but the ingress class is %s; remove it, or "
            "set " ANNOTATION_INGRESS_CLASS " to " INGRESS_CLASS_KNAP ".",
            key, config_ingress_class(pass->config, obj_annotations(want)));
    conditions_mark(set, INGRESS_READY, CONDITION_FALSE, "NeedsGateway", err->message);
    return false;
}
