/* As in Kubernetes, admin includes edit, edit includes view, and a ClusterRole joins any of them by
 * a label. */
#include "apiserver/roles.h"

#include "api/keys.h"
#include "api/object.h"
#include "api/selector.h"
#include "apiserver/rbac.h"
#include "base/alloc.h"
#include "base/text.h"

#define AGGREGATE_TO RBAC_GROUP "/aggregate-to-"
#define AUTOUPDATE "rbac.authorization.kubernetes.io/autoupdate"

#define READ "get list watch"
#define WRITE "create delete deletecollection patch update"
#define EVENTING_GROUPS \
    "eventing.knative.dev messaging.knative.dev flows.knative.dev sources.knative.dev"
#define INTERNAL_GROUPS                                                 \
    "autoscaling.internal.knative.dev networking.internal.knative.dev " \
    "caching.internal.knative.dev"

/* Lists are separated by spaces. A rule without a group is about paths. */
struct default_rule {
    const char *verbs, *groups, *targets;
};

#define RULES(...) .rules = ((const struct default_rule[]){__VA_ARGS__, {0}})

static const struct default_role {
    const char *name;
    const struct default_rule *rules; /* NULL: it gathers those that join it */
    const char *joins;
    const char *group; /* that a binding of the same name gives it to */
} default_roles[] = {
    {"cluster-admin", RULES({"*", "*", "*"}, {"*", NULL, "*"}), .group = GROUP_MASTERS},
    {"system:discovery",
     RULES({"get", NULL, "/api /api/* /apis /apis/* /healthz /livez /readyz /version /version/"},
           {"get", NULL, "/openapi /openapi/*"}),
     .group = GROUP_AUTHENTICATED},
    {"system:basic-user",
     RULES({"create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"},
           {"create", "authentication.k8s.io", "selfsubjectreviews"}),
     .group = GROUP_AUTHENTICATED},
    {"system:auth-delegator", RULES({"create", "authentication.k8s.io", "tokenreviews"},
                                    {"create", "authorization.k8s.io", "subjectaccessreviews"})},
    {"system:aggregate-to-view",
     RULES({READ, "",
            "configmaps endpoints events namespaces namespaces/status persistentvolumeclaims "
            "persistentvolumeclaims/status pods pods/log pods/status serviceaccounts services "
            "services/status"},
           {READ, "apps", "deployments deployments/scale deployments/status"},
           {READ, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"},
           {READ, "policy", "poddisruptionbudgets"},
           {READ, "serving.knative.dev " EVENTING_GROUPS " " INTERNAL_GROUPS, "*"}),
     .joins = "view"},
    {"system:aggregate-to-edit",
     RULES(
         {READ, "", "pods/exec secrets"},
         {WRITE, "",
          "configmaps events persistentvolumeclaims pods pods/exec secrets serviceaccounts "
          "services"},
         {"create", "", "pods/attach pods/portforward serviceaccounts/token"},
         {"impersonate", "", "serviceaccounts"}, {WRITE, "apps", "deployments deployments/scale"},
         {WRITE, "autoscaling", "horizontalpodautoscalers"},
         {WRITE, "policy", "poddisruptionbudgets"},
         {WRITE, "serving.knative.dev", "services configurations revisions routes domainmappings"},
         {WRITE, EVENTING_GROUPS, "*"},
         {"get create delete", "events.knap.dev", "brokers channels"}),
     .joins = "edit"},
    {"system:aggregate-to-admin", RULES({READ " " WRITE, RBAC_GROUP, "roles rolebindings"}),
     .joins = "admin"},
    {.name = "view", .joins = "edit"},
    {.name = "edit", .joins = "admin"},
    {.name = "admin"},
};

static json_t *words(const char *text)
{
    json_t *list = json_array();
    struct slice rest = slice_of(text);
    do {
        struct slice word = slice_cut(&rest, ' ');
        json_array_append_new(list, json_stringn(word.data, word.len));
    } while (rest.len);
    return list;
}

static json_t *default_new(enum kind_id kind, const char *name)
{
    json_t *object = obj_new(kind, NULL, name);
    obj_set_label(object, "kubernetes.io/bootstrapping", "rbac-defaults");
    obj_set_annotation(object, AUTOUPDATE, "true");
    return object;
}

static json_t *role_new(const struct default_role *row)
{
    json_t *role = default_new(KIND_CLUSTER_ROLE, row->name);
    scoped(free_drop) char *own_label = xasprintf(AGGREGATE_TO "%s", row->name);
    scoped(free_drop) char *label = row->joins ? xasprintf(AGGREGATE_TO "%s", row->joins) : NULL;
    if (label)
        obj_set_label(role, label, "true");
    if (!row->rules)
        obj_set(role, "aggregationRule.clusterRoleSelectors",
                json_pack("[{s:{s:s}}]", "matchLabels", own_label, "true"));
    for (const struct default_rule *rule = row->rules; rule && rule->verbs; rule++)
        json_array_append_new(obj_ensure_array(role, "rules"),
                              json_pack("{s:o, s:o*, s:o}", "verbs", words(rule->verbs),
                                        "apiGroups", rule->groups ? words(rule->groups) : NULL,
                                        rule->groups ? "resources" : "nonResourceURLs",
                                        words(rule->targets)));
    return role;
}

static json_t *binding_new(const struct default_role *row)
{
    json_t *binding = default_new(KIND_CLUSTER_ROLE_BINDING, row->name);
    obj_set(binding, "roleRef", json_pack("{s:s, s:s}", "kind", "ClusterRole", "name", row->name));
    obj_set(binding, "subjects", json_pack("[{s:s, s:s}]", "kind", "Group", "name", row->group));
    return binding;
}

/* Takes `want`. */
static bool restore(struct cluster *cluster, enum kind_id kind, json_t *want, struct err *err)
{
    json_auto_t *object = want;
    json_auto_t *old = cluster_get(cluster, kind, NULL, obj_name(object));
    /* A binding to another role is someone else's, and its role cannot change. */
    if (text_eq(obj_annotation(old, AUTOUPDATE), "false") ||
        (obj_get(old, "roleRef") && !text_eq(obj_str(old, "roleRef.name"), obj_name(old))))
        return true;
    if (old && obj_get(object, "aggregationRule"))
        obj_set(object, "rules", json_incref(obj_get(old, "rules")));
    json_auto_t *stored = (old ? cluster_update : cluster_create)(cluster, kind, object, NULL, err);
    return stored || err_wrap(err, "restore %s %s", kind_get(kind)->name, obj_name(object));
}

bool roles_ensure_defaults(struct cluster *cluster, struct err *err)
{
    for (const struct default_role *row = default_roles;
         row < default_roles + countof(default_roles); row++)
        if (!restore(cluster, KIND_CLUSTER_ROLE, role_new(row), err) ||
            (row->group && !restore(cluster, KIND_CLUSTER_ROLE_BINDING, binding_new(row), err)))
            return false;
    return true;
}

/* Rules are keyed by their text. That drops duplicates and gives one order, so roles that gather
 * each other come to rest. */
static void gather(json_t *found, const json_t *role)
{
    obj_each(rule, obj_get(role, "rules")) {
        scoped(free_drop) char *text = obj_dump(rule);
        json_object_set(found, text, rule);
    }
}

static json_t *sorted_values(const json_t *map, struct err *err)
{
    scoped(free_drop) char *text = obj_dump(map);
    json_auto_t *sorted = obj_parse(slice_of(text), err);
    json_t *values = json_object_size(sorted) ? json_array() : NULL;
    obj_each_key(key, sorted)
        json_array_append(values, json_object_get(sorted, key));
    return values;
}

static bool aggregate(struct pass *pass, json_t *role, struct err *err)
{
    json_auto_t *found = json_object();
    obj_each(given, obj_get(role, "aggregationRule.clusterRoleSelectors")) {
        scoped(selector_drop) struct selector *selector = selector_from_json(given, err);
        if (err->code)
            return false;
        json_auto_t *sources = cluster_list(
            pass->cluster, &(struct cluster_query){.kind = KIND_CLUSTER_ROLE, .labels = selector});
        obj_each(source, sources)
            if (!text_eq(obj_name(source), obj_name(role)))
                gather(found, source);
    }
    json_auto_t *rules = sorted_values(found, err);
    if (err->code || obj_equal(rules, obj_get(role, "rules")))
        return !err->code;
    obj_set(role, "rules", take(rules));
    json_auto_t *stored = cluster_update(pass->cluster, KIND_CLUSTER_ROLE, role, NULL, err);
    return stored != NULL;
}

static bool is_aggregated(const json_t *role)
{
    return json_array_size(obj_get(role, "aggregationRule.clusterRoleSelectors")) > 0;
}

static void on_role_change(struct controller *controller, void *context,
                           const struct cluster_change *change)
{
    (void)context, (void)change;
    controller_enqueue_all(controller, NULL);
}

const struct controller_type roles_aggregation_controller = {
    .name = "clusterrole-aggregation",
    .kind = KIND_CLUSTER_ROLE,
    .reconcile = aggregate,
    .accepts = is_aggregated,
    .watches = CONTROLLER_WATCHES({KIND_CLUSTER_ROLE, .map = on_role_change}),
};
