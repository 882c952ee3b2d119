/* ContainerSource: a Deployment, and a SinkBinding for it. */
#include "api/names.h"
#include "api/object.h"
#include "api/source_keys.h"
#include "eventing/source/reconcilers.h"
#include "eventing/source/source.h"

#define CONDITION_BINDING "SinkBindingReady"
#define CONDITION_ADAPTER "ReceiveAdapterReady"

static struct name_text deployment_name(const json_t *source)
{
    return child_name(obj_name(source), "-deployment");
}

static json_t *desired_binding(const json_t *source)
{
    json_t *binding = obj_new(KIND_SINK_BINDING, obj_namespace(source),
                              child_name(obj_name(source), "-sinkbinding").text);
    obj_set(binding, "spec",
            json_pack("{s:o, s:o*, s:{s:s, s:s, s:s}}", "sink",
                      json_deep_copy(obj_get(source, "spec.sink")), "ceOverrides",
                      json_deep_copy(obj_get(source, "spec.ceOverrides")), "subject", "apiVersion",
                      "apps/v1", "kind", "Deployment", "name", deployment_name(source).text));
    return binding;
}

/* A selector never changes, so it leaves out the template's own labels, which may. */
static json_t *desired_deployment(const json_t *source)
{
    json_t *selected = json_pack("{s:s, s:s}", LABEL_SOURCE, "container-source-controller",
                                 LABEL_CONTAINER_SOURCE, obj_name(source));
    json_t *template = json_deep_copy(obj_get(source, "spec.template"));
    json_object_update(obj_ensure(template, "metadata.labels"), selected);

    json_t *deployment =
        obj_new(KIND_DEPLOYMENT, obj_namespace(source), deployment_name(source).text);
    obj_set(deployment, "metadata.labels", json_deep_copy(obj_labels(template)));
    obj_set(deployment, "metadata.annotations", json_deep_copy(obj_annotations(template)));
    obj_set(deployment, "spec.selector.matchLabels", selected);
    obj_set(deployment, "spec.template", template);
    return deployment;
}

static json_t *apply(struct pass *pass, const struct conditions *set, const char *condition,
                     const json_t *want, const char *const *keep, struct err *err)
{
    json_t *child = pass_apply_child(pass, set->object, kind_of(want)->id, want, keep, err);
    if (!child && err->code != ERR_CONFLICT)
        conditions_mark_false(set, condition, err->code == ERR_EXISTS ? "NotOwned" : "WriteFailed",
                              "%s", err->message);
    return child;
}

static void mark_deployment(const struct conditions *set, const json_t *deployment)
{
    if (!obj_observed(deployment))
        conditions_mark_unknown(set, CONDITION_ADAPTER, "Deploying",
                                "Deployment \"%s\" is starting", obj_name(deployment));
    else
        conditions_propagate(set, CONDITION_ADAPTER, deployment, "Available");
}

static const char *const dependents[] = {CONDITION_BINDING, CONDITION_ADAPTER, NULL};

static bool reconcile(struct pass *pass, json_t *source, struct err *err)
{
    const struct conditions set = {source, dependents, pass->now_ms};
    json_auto_t *want_binding = desired_binding(source);
    json_auto_t *binding = apply(pass, &set, CONDITION_BINDING, want_binding, NULL, err);
    if (!binding)
        return false;
    if (!obj_observed(binding) || obj_deleting(binding)) {
        conditions_mark_unknown(&set, CONDITION_BINDING, "Binding", "Its sink is being resolved");
        return true;
    }
    conditions_propagate(&set, CONDITION_BINDING, binding, CONDITION_READY);
    static const char *const copied[] = {"status.sinkUri", "status.sinkCACerts",
                                         "status.sinkAudience"};
    for (size_t i = 0; i < countof(copied); i++)
        obj_set(source, copied[i], json_incref(obj_get(binding, copied[i])));
    if (!obj_get(binding, "status.sinkUri"))
        return true; /* so that no pod starts without K_SINK */

    static const char *const keep[] = {
        "spec.replicas", "metadata.annotations.deployment.kubernetes.io/revision", NULL};
    json_auto_t *want_deployment = desired_deployment(source);
    json_auto_t *deployment = apply(pass, &set, CONDITION_ADAPTER, want_deployment, keep, err);
    if (deployment)
        mark_deployment(&set, deployment);
    return deployment != NULL;
}

const struct controller_type container_controller = {
    .name = "containersource-controller",
    .kind = KIND_CONTAINER_SOURCE,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .owns = CONTROLLER_OWNS(KIND_SINK_BINDING, KIND_DEPLOYMENT),
};
