#include "kube/install/roles.h"

#include "api/eventing_keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "kube/install/crds.h"
#include "kube/install/names.h"

#define READ "get list watch"
#define CHANGE "create update patch delete"
#define WRITE READ " " CHANGE
#define TO(role) RBAC_GROUP "/aggregate-to-" role
#define INTERNAL_GROUPS                                                 \
    "networking.internal.knative.dev autoscaling.internal.knative.dev " \
    "caching.internal.knative.dev"
#define EVENTING_GROUPS \
    "eventing.knative.dev messaging.knative.dev flows.knative.dev sources.knative.dev"

enum half {
    BOTH,
    SERVING,
    EVENTING,
};

/* A table ends with a row without verbs. */
struct rule {
    enum half half;
    const char *verbs, *groups, *resources, *names;
};

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* Besides those on Knative's kinds. */
static const struct rule cluster_rules[] = {
    {BOTH, READ, "", "namespaces pods configmaps secrets serviceaccounts"},
    {BOTH, "get create update patch", "", "events"},
    {BOTH, WRITE, "", "services endpoints"},
    {BOTH, WRITE, "apps", "deployments"},
    /* OpenShift asks for this of whoever puts pods' addresses into Endpoints. */
    {BOTH, "create", "", "endpoints/restricted"},

    /* To know who calls the console and `knap events`, and what they may do. */
    {BOTH, "create", "authentication.k8s.io", "tokenreviews"},
    {BOTH, "create", "authorization.k8s.io", "subjectaccessreviews"},
    {SERVING, "get", "", "pods/log"},

    /* To keep the caBundles. */
    {BOTH, READ, "admissionregistration.k8s.io",
     "mutatingwebhookconfigurations validatingwebhookconfigurations"},
    {BOTH, "update", "admissionregistration.k8s.io",
     "mutatingwebhookconfigurations validatingwebhookconfigurations", INSTALL_NAME},
    {BOTH, READ, "apiextensions.k8s.io", "customresourcedefinitions"},
    {EVENTING, "update", "apiextensions.k8s.io", "customresourcedefinitions",
     "eventtypes.eventing.knative.dev"},

    /* To choose the pods that a scale-down takes. */
    {SERVING, "update", "", "pods"},
    {SERVING, WRITE, "autoscaling", "horizontalpodautoscalers"},
    /* A namespace owns its wildcard Certificates. */
    {SERVING, "update", "", "namespaces/finalizers"},
    {SERVING, "get create update", "cert-manager.io", "certificates"},
    {SERVING, "get", "acme.cert-manager.io", "challenges"},

    /* An ApiServerSource watches with the rights of its own account. */
    {EVENTING, "create", "", "serviceaccounts/token"},
    /* The gateway watches these even without Serving. */
    {EVENTING, READ, "networking.internal.knative.dev", "ingresses"},
    {EVENTING, READ, "serving.knative.dev", "revisions"},
    /* The subjects of SinkBindings. */
    {EVENTING, READ " update patch", "apps", "statefulsets daemonsets replicasets"},
    {EVENTING, READ " update patch", "batch", "jobs"},
    {0},
};

static const struct rule home_rules[] = {
    {BOTH, WRITE, "coordination.k8s.io", "leases"},
    {BOTH, "create", "", "secrets"},
    {BOTH, "update", "", "secrets", INSTALL_WEBHOOK_SECRET},
    {SERVING, "list create patch delete", "route.openshift.io", "routes"},
    {SERVING, "create update", "route.openshift.io", "routes/custom-host"},
    /* For KnativeServing and KnativeEventing. */
    {SERVING, "create update", "", "configmaps"},
    {BOTH, READ " update patch", "apps", "statefulsets statefulsets/scale", INSTALL_NAME},
    {0},
};

static const struct rule eventing_home_rules[] = {
    {EVENTING, "create update", "", "configmaps"},
    {0},
};

/* Upstream's names, so that the bindings which users made go on working. A role without rules
 * gathers those of the roles that have its label. */
static const struct shared_role {
    enum half half;
    const char *name, *label;
    const char *verbs, *groups, *resources;
    const char *read_groups; /* all of which it may also read */
} shared_roles[] = {
    {SERVING, "knative-serving-namespaced-admin", TO("admin"), "*", "serving.knative.dev", "*",
     INTERNAL_GROUPS},
    {SERVING, "knative-serving-namespaced-edit", TO("edit"), CHANGE, "serving.knative.dev", "*",
     INTERNAL_GROUPS},
    {SERVING, "knative-serving-namespaced-view", TO("view"), READ,
     "serving.knative.dev " INTERNAL_GROUPS, "*"},
    {SERVING, "knative-serving-aggregated-addressable-resolver", LABEL_ADDRESSABLE},
    {SERVING, "knative-serving-addressable-resolver", LABEL_ADDRESSABLE, READ,
     "serving.knative.dev", "routes routes/status services services/status"},
    {SERVING, "knative-serving-podspecable-binding", LABEL_PODSPECABLE, READ " update patch",
     "serving.knative.dev", "configurations services"},

    {EVENTING, "knative-eventing-namespaced-admin", TO("admin"), "*", EVENTING_GROUPS, "*"},
    {EVENTING, "knative-eventing-namespaced-edit", TO("edit"), CHANGE, EVENTING_GROUPS, "*"},
    {EVENTING, "knative-eventing-namespaced-view", TO("view"), READ, EVENTING_GROUPS, "*"},
    {EVENTING, "addressable-resolver", LABEL_ADDRESSABLE},
    {EVENTING, "service-addressable-resolver", LABEL_ADDRESSABLE, READ, "", "services"},
    {EVENTING, "serving-addressable-resolver", LABEL_ADDRESSABLE, READ, "serving.knative.dev",
     "routes routes/status services services/status"},
    {EVENTING, "broker-addressable-resolver", LABEL_ADDRESSABLE, READ, "eventing.knative.dev",
     "brokers brokers/status kafkasinks kafkasinks/status"},
    {EVENTING, "channel-addressable-resolver", LABEL_ADDRESSABLE, READ, "messaging.knative.dev",
     "channels channels/status inmemorychannels inmemorychannels/status"},
    {EVENTING, "flows-addressable-resolver", LABEL_ADDRESSABLE, READ, "flows.knative.dev",
     "sequences sequences/status parallels parallels/status"},
    {EVENTING, "podspecable-binding", LABEL_PODSPECABLE},
    {EVENTING, "source-observer", LABEL_SOURCE},
    {EVENTING, "eventing-sources-source-observer", LABEL_SOURCE, READ, "sources.knative.dev", "*"},
};

static bool has_half(const struct install *install, enum half half)
{
    return half == BOTH || (half == SERVING ? install->serving : install->eventing);
}

/* The empty text is one word: the core group. */
static json_t *words_of(const char *text)
{
    json_t *words = json_array();
    struct slice rest = slice_of(text);
    do {
        struct slice word = slice_cut(&rest, ' ');
        json_array_append_new(words, json_stringn(word.data, word.len));
    } while (rest.len);
    return words;
}

json_t *roles_rule(const char *verbs, const char *groups, const char *resources, const char *names)
{
    return json_pack("{s:o, s:o, s:o, s:o*}", "verbs", words_of(verbs), "apiGroups",
                     words_of(groups), "resources", words_of(resources), "resourceNames",
                     names ? words_of(names) : NULL);
}

static void add_rule(json_t *role, const char *verbs, const char *groups, const char *resources,
                     const char *names)
{
    json_array_append_new(obj_ensure_array(role, "rules"),
                          roles_rule(verbs, groups, resources, names));
}

/* Gives knap a role, in one namespace or, for NULL, in all. */
static json_t *add_binding(json_t *objects, const char *ns, const char *name, const char *role)
{
    json_t *binding = obj_new(ns ? KIND_ROLE_BINDING : KIND_CLUSTER_ROLE_BINDING, ns, name);
    obj_set(binding, "roleRef",
            json_pack("{s:s, s:s, s:s}", "apiGroup", RBAC_GROUP, "kind",
                      ns ? "Role" : "ClusterRole", "name", role));
    obj_set(binding, "subjects",
            json_pack("[{s:s, s:s, s:s}]", "kind", "ServiceAccount", "namespace", SYSTEM_NAMESPACE,
                      "name", INSTALL_NAME));
    json_array_append_new(objects, binding);
    return binding;
}

static json_t *add_own_role(json_t *objects, const char *ns, const struct rule *rules,
                            const struct install *install)
{
    json_t *role = obj_new(ns ? KIND_ROLE : KIND_CLUSTER_ROLE, ns, INSTALL_NAME);
    for (const struct rule *rule = rules; rule->verbs; rule++)
        if (has_half(install, rule->half))
            add_rule(role, rule->verbs, rule->groups, rule->resources, rule->names);
    json_array_append_new(objects, role);
    add_binding(objects, ns, INSTALL_NAME, INSTALL_NAME);
    return role;
}

static void add_shared_role(json_t *objects, const struct shared_role *row)
{
    json_t *role = obj_new(KIND_CLUSTER_ROLE, NULL, row->name);
    if (row->verbs) {
        obj_set_label(role, row->label, "true");
        add_rule(role, row->verbs, row->groups, row->resources, NULL);
    } else {
        obj_set(role, "aggregationRule.clusterRoleSelectors",
                json_pack("[{s:{s:s}}]", "matchLabels", row->label, "true"));
    }
    if (row->read_groups)
        add_rule(role, READ, row->read_groups, "*", NULL);
    json_array_append_new(objects, role);
}

/* The console and `knap events` act as this account, for those who may ask for its token. */
static void add_operator(json_t *objects)
{
    json_array_append_new(objects,
                          obj_new(KIND_SERVICE_ACCOUNT, SYSTEM_NAMESPACE, INSTALL_OPERATOR));
    json_t *role = obj_new(KIND_CLUSTER_ROLE, NULL, INSTALL_OPERATOR);
    add_rule(role, READ, "serving.knative.dev " INTERNAL_GROUPS " " EVENTING_GROUPS, "*", NULL);
    add_rule(role, READ, "", "namespaces nodes pods pods/log events", NULL);
    add_rule(role, "update", "serving.knative.dev", "services", NULL);
    add_rule(role, "get create delete", "events.knap.dev", "brokers channels", NULL);
    json_array_append_new(objects, role);
    json_t *binding = add_binding(objects, NULL, INSTALL_OPERATOR, INSTALL_OPERATOR);
    obj_set_str(json_array_get(obj_get(binding, "subjects"), 0), "name", INSTALL_OPERATOR);
}

void roles_add(json_t *objects, const struct install *install)
{
    add_operator(objects);
    json_array_append_new(objects, obj_new(KIND_SERVICE_ACCOUNT, SYSTEM_NAMESPACE, INSTALL_NAME));
    json_t *role = add_own_role(objects, NULL, cluster_rules, install);
    for (enum kind_id id = 0; id < KIND_COUNT; id++) {
        if (!crd_is_wanted(id, install))
            continue;
        const char *plural = kind_get(id)->plural;
        scoped(free_drop) char *all =
            xasprintf("%s %s/status %s/finalizers", plural, plural, plural);
        add_rule(role, WRITE, kind_get(id)->group, all, NULL);
    }
    add_own_role(objects, SYSTEM_NAMESPACE, home_rules, install);

    for (size_t i = 0; i < countof(shared_roles); i++)
        if (has_half(install, shared_roles[i].half))
            add_shared_role(objects, &shared_roles[i]);
    /* Other projects open their kinds to Knative through these. */
    if (install->serving)
        add_binding(objects, NULL, INSTALL_NAME "-serving-addressable-resolver",
                    "knative-serving-aggregated-addressable-resolver");
    if (install->eventing) {
        add_binding(objects, NULL, INSTALL_NAME "-addressable-resolver", "addressable-resolver");
        add_binding(objects, NULL, INSTALL_NAME "-podspecable-binding", "podspecable-binding");
        add_binding(objects, NULL, INSTALL_NAME "-source-observer", "source-observer");
        add_own_role(objects, EVENTING_NAMESPACE, eventing_home_rules, install);
    }
}
