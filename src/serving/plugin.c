#include "serving/plugin.h"

#include "api/route_policy.h"
#include "cluster/classes.h"
#include "serving/child.h"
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
    err_set(err, ERR_INVALID,
            "The annotation %s needs knap's gateway, but the ingress class is %s; remove it, or "
            "set " ANNOTATION_INGRESS_CLASS " to " INGRESS_CLASS_KNAP ".",
            key, config_ingress_class(pass->config, obj_annotations(want)));
    conditions_mark(set, INGRESS_READY, CONDITION_FALSE, "NeedsGateway", err->message);
    return false;
}

bool plugin_pass_key(struct pass *pass, const json_t *owner, const char *name, struct err *err)
{
    const struct serving *serving = pass->context;
    json_auto_t *ingress = serving->kubernetes && obj_annotation(owner, ANNOTATION_API_KEY_SECRET)
                               ? cluster_get(pass->cluster, KIND_INGRESS, pass->ns, name)
                               : NULL;
    if (obj_controlled_by(ingress, owner) && !class_serves_ingress(pass->cluster, ingress))
        return cluster_remove(pass->cluster, KIND_INGRESS, pass->ns, name, err);
    return child_pass_key(pass, owner, KIND_INGRESS, name, err);
}
