/* Only the writes of Knative's own kinds wait for knap. Settings, with which a broken knap is
 * mended, and other people's workloads pass unseen while it is away. */
#include "kube/install/hooks.h"

#include "api/eventing_keys.h"
#include "api/object.h"
#include "kube/install/crds.h"
#include "kube/install/names.h"

#define LABEL_NAMESPACE_NAME "kubernetes.io/metadata.name"

enum {
    TIMEOUT_S = 10,
    OPTIONAL_TIMEOUT_S = 3,
};

json_t *hooks_client_config(const char *path)
{
    return json_pack("{s:{s:s, s:s, s:s, s:i}}", "service", "namespace", SYSTEM_NAMESPACE, "name",
                     INSTALL_WEBHOOK_SERVICE, "path", path, "port", 443);
}

static void add_condition(json_t *hook, const char *name, const char *expression)
{
    json_array_append_new(obj_ensure_array(hook, "matchConditions"),
                          json_pack("{s:s, s:s}", "name", name, "expression", expression));
}

/* knap admits its own writes before it sends them. So they cost no call, and do not depend on a
 * replica being ready. */
static json_t *add_hook(json_t *configuration, const char *name, const char *path, bool required)
{
    json_t *hook = json_pack("{s:s, s:o, s:[s], s:s, s:s, s:i}", "name", name, "clientConfig",
                             hooks_client_config(path), "admissionReviewVersions", "v1",
                             "sideEffects", "None", "failurePolicy", required ? "Fail" : "Ignore",
                             "timeoutSeconds", required ? TIMEOUT_S : OPTIONAL_TIMEOUT_S);
    add_condition(hook, "not-by-knap", "request.userInfo.username != '" INSTALL_USER "'");
    json_array_append_new(obj_ensure_array(configuration, "webhooks"), hook);
    return hook;
}

static void add_rule(json_t *hook, enum kind_id id)
{
    const struct kind *kind = kind_get(id);
    json_t *rules = obj_ensure_array(hook, "rules");
    obj_each(rule, rules)
        if (obj_lists(rule, "apiGroups", kind->group)) {
            json_array_append_new(obj_get(rule, "resources"), json_string(kind->plural));
            return;
        }
    json_array_append_new(rules, json_pack("{s:[s], s:[s], s:[s, s], s:[s]}", "apiGroups",
                                           kind->group, "apiVersions", "*", "operations", "CREATE",
                                           "UPDATE", "resources", kind->plural));
}

/* Takes `values`. */
static void add_requirement(json_t *hook, const char *selector, const char *key,
                            const char *relation, json_t *values)
{
    json_array_append_new(
        obj_ensure_array(obj_ensure(hook, selector), "matchExpressions"),
        json_pack("{s:s, s:s, s:o}", "key", key, "operator", relation, "values", values));
}

static void add_binding_hook(json_t *mutating)
{
    static const enum kind_id subjects[] = {KIND_DEPLOYMENT, KIND_STATEFUL_SET, KIND_DAEMON_SET,
                                            KIND_JOB};
    static const char exclude[] = "bindings.knative.dev/exclude";
    json_t *hook = add_hook(mutating, "sinkbindings.knap.dev", WEBHOOK_PATH_BIND, false);
    for (size_t i = 0; i < countof(subjects); i++)
        add_rule(hook, subjects[i]);
    add_requirement(hook, "namespaceSelector", LABEL_NAMESPACE_NAME, "NotIn",
                    json_pack("[s, s]", "kube-system", SYSTEM_NAMESPACE));
    add_requirement(hook, "namespaceSelector", exclude, "NotIn", json_pack("[s]", "true"));
    add_requirement(hook, "objectSelector", exclude, "NotIn", json_pack("[s]", "true"));
    obj_set_str(hook, "reinvocationPolicy", "IfNeeded");
}

static void add_config_map_hook(json_t *validating)
{
    json_t *hook = add_hook(validating, "config.knap.dev", WEBHOOK_PATH_VALIDATE, false);
    add_rule(hook, KIND_CONFIG_MAP);
    add_requirement(hook, "namespaceSelector", LABEL_NAMESPACE_NAME, "In",
                    json_pack("[s, s]", SYSTEM_NAMESPACE, EVENTING_NAMESPACE));
    add_condition(hook, "settings",
                  "request.name.startsWith('config-') || request.name == 'default-ch-webhook'");
}

static json_t *add_configuration(json_t *objects, enum kind_id kind)
{
    json_t *configuration = obj_new(kind, NULL, INSTALL_NAME);
    obj_set_label(configuration, LABEL_CALLS_WEBHOOK, "true");
    json_array_append_new(objects, configuration);
    return configuration;
}

void hooks_add(json_t *objects, const struct install *install)
{
    json_t *mutating = add_configuration(objects, KIND_MUTATING_WEBHOOKS);
    json_t *validating = add_configuration(objects, KIND_VALIDATING_WEBHOOKS);
    json_t *defaults = add_hook(mutating, "defaults.knap.dev", WEBHOOK_PATH_DEFAULT, true);
    json_t *checks = add_hook(validating, "validation.knap.dev", WEBHOOK_PATH_VALIDATE, true);
    json_t *settings = add_hook(validating, "operator.knap.dev", WEBHOOK_PATH_VALIDATE, false);
    for (enum kind_id id = 0; id < KIND_COUNT; id++) {
        if (!crd_is_wanted(id, install))
            continue;
        if (id == KIND_KNATIVE_SERVING || id == KIND_KNATIVE_EVENTING) {
            add_rule(settings, id);
        } else {
            add_rule(defaults, id);
            add_rule(checks, id);
        }
    }
    add_config_map_hook(validating);
    if (install->eventing)
        add_binding_hook(mutating);
}
