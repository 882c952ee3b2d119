/* Gathers what a Deployment or a bare Pod refers to into a plan (spec/plan.h), so that starting a
 * pod needs no object. */
#include "api/condition.h"
#include "api/config.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/scaling.h"
#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/text.h"
#include "cluster/peek.h"
#include "node/control.h"
#include "node/keeper/keeper.h"
#include "node/spec/plan.h"
#include "node/spec/support.h"

struct planner {
    struct pass *pass;
    struct node *node;
    json_t *packed;
    json_t *own;     /* the part that no other plan shares */
    struct map seen; /* the keys of the shared parts so far */
};

/* Adds `part`, which it takes, as the very string that other plans have for that key. */
static void add_shared(struct planner *planner, const char *key, json_t *part)
{
    json_auto_t *text = plan_pack_part(part);
    json_decref(part);
    json_t *known = map_get(&planner->node->plan_parts, key);
    if (!obj_equal(known, text)) {
        json_decref(known);
        map_put(&planner->node->plan_parts, key, known = take(text));
    }
    json_array_append(planner->packed, known);
}

static void add_source(struct planner *planner, enum kind_id kind, const char *name)
{
    static const char *const fields[] = {"kind", "type", "data", "binaryData"};
    const char *group = kind == KIND_SECRET ? "secrets" : "configMaps";
    scoped(free_drop) char *key = xasprintf("%s/%s/%s", group, planner->pass->ns, name ?: "");
    if (text_empty(name) || map_get(&planner->seen, key))
        return;
    map_put(&planner->seen, key, planner);
    json_auto_t *object = pass_peek(planner->pass, kind, planner->pass->ns, name);
    if (!object) {
        json_decref(map_remove(&planner->node->plan_parts, key));
        return;
    }
    json_t *source = json_pack("{s:{s:s}}", "metadata", "name", name);
    for (size_t i = 0; i < countof(fields); i++)
        obj_set(source, fields[i], json_incref(obj_get(object, fields[i])));
    add_shared(planner, key, json_pack("{s:{s:o}}", group, name, source));
}

static void add_sources_of(struct planner *planner, const json_t *item)
{
    static const struct {
        const char *path;
        enum kind_id kind;
    } references[] = {
        {"valueFrom.secretKeyRef.name", KIND_SECRET},
        {"valueFrom.configMapKeyRef.name", KIND_CONFIG_MAP},
        {"secretRef.name", KIND_SECRET},
        {"configMapRef.name", KIND_CONFIG_MAP},
        {"secret.secretName", KIND_SECRET},
        {"secret.name", KIND_SECRET},
        {"configMap.name", KIND_CONFIG_MAP},
    };
    for (size_t i = 0; i < countof(references); i++)
        if (obj_str(item, references[i].path))
            add_source(planner, references[i].kind, obj_str(item, references[i].path));
}

static void add_claim(struct planner *planner, const char *name)
{
    json_auto_t *claim =
        pass_peek(planner->pass, KIND_PERSISTENT_VOLUME_CLAIM, planner->pass->ns, name);
    if (!text_eq(obj_str(claim, "status.phase"), "Bound") || obj_deleting(claim))
        return;
    const char *volume_name = obj_str(claim, "spec.volumeName");
    json_auto_t *volume = text_empty(volume_name)
                              ? NULL
                              : pass_peek(planner->pass, KIND_PERSISTENT_VOLUME, NULL, volume_name);
    if (text_empty(volume_name) || volume_is_bound_to(volume, claim))
        json_object_set_new(obj_ensure(planner->own, "claims"), name,
                            volume ? volume_host_path(volume) : json_string(obj_uid(claim)));
}

static void add_references(struct planner *planner, const json_t *spec)
{
    spec_each_container(container, spec) {
        obj_each(variable, obj_get(container, "env"))
            add_sources_of(planner, variable);
        obj_each(from, obj_get(container, "envFrom"))
            add_sources_of(planner, from);
    }
    obj_each(volume, obj_get(spec, "volumes")) {
        add_sources_of(planner, volume);
        obj_each(source, obj_get(volume, "projected.sources"))
            add_sources_of(planner, source);
        if (obj_str(volume, "persistentVolumeClaim.claimName"))
            add_claim(planner, obj_str(volume, "persistentVolumeClaim.claimName"));
    }
}

static void add_pull_secrets(struct planner *planner, const json_t *holder)
{
    obj_each(reference, obj_get(holder, "imagePullSecrets")) {
        if (!obj_str(reference, "name"))
            continue;
        add_source(planner, KIND_SECRET, obj_str(reference, "name"));
        json_array_append(obj_ensure_array(planner->own, "pullSecrets"),
                          obj_get(reference, "name"));
    }
}

/* A new namespace gets its `default` a moment after it is made, so that one is not waited for. */
static bool add_service_account(struct planner *planner, const json_t *spec, struct err *err)
{
    const char *name = spec_service_account(spec), *ns = planner->pass->ns;
    json_auto_t *account = pass_peek(planner->pass, KIND_SERVICE_ACCOUNT, ns, name);
    add_pull_secrets(planner, spec);
    add_pull_secrets(planner, account);
    obj_set_str(planner->own, "serviceAccountUID", obj_str(account, "metadata.uid"));
    return account || text_eq(name, "default") ||
           err_set(err, ERR_NOT_FOUND,
                   "error looking up service account %s/%s: serviceaccount \"%s\" not found", ns,
                   name, name);
}

static char *linked_key(const struct pass *pass)
{
    return xasprintf("%s/%s/%d", pass->ns, pass->name, (int)pass->kind);
}

static void add_links(struct planner *planner, const json_t *spec)
{
    struct pass *pass = planner->pass;
    scoped(free_drop) char *user = linked_key(pass);
    if (!obj_bool(spec, "enableServiceLinks", true)) {
        map_remove(&planner->node->linked, user);
        return;
    }
    map_put(&planner->node->linked, user, pass->controller);
    scoped(free_drop) char *key = xasprintf("links/%s", pass->ns);
    add_shared(planner, key, json_pack("{s:o}", "links", services_links(planner->node, pass->ns)));
}

void planner_on_links_change(struct node *node, const char *ns)
{
    map_foreach(entry, &node->linked) {
        struct slice rest = slice_of(entry->key);
        if (!slice_eq(slice_cut(&rest, '/'), slice_of(ns)))
            continue;
        scoped(free_drop) char *name = slice_dup(slice_cut(&rest, '/'));
        controller_enqueue(entry->value, ns, name);
    }
}

static json_t *node_facts(const json_t *object)
{
    return json_pack("{s:{s:s, s:O*}, s:O*, s:{s:O*}}", "metadata", "name", NODE_NAME, "labels",
                     obj_labels(object), "spec", obj_get(object, "spec"), "status", "allocatable",
                     obj_get(object, "status.allocatable"));
}

void planner_on_node_change(struct controller *controller, void *context,
                            const struct cluster_change *change)
{
    (void)context;
    json_auto_t *before = node_facts(change->before);
    json_auto_t *after = node_facts(change->after);
    if (!obj_equal(before, after))
        controller_enqueue_all(controller, NULL);
}

static void add_machine(struct planner *planner)
{
    const struct config_deployment *config = &planner->pass->config->deployment;
    json_auto_t *object = cluster_peek(planner->pass->cluster, KIND_NODE, NULL, NODE_NAME);
    const struct config_autoscaler *sharing = &planner->pass->config->autoscaler;
    /* clang-format off */
    add_shared(planner, "machine", json_pack("{s:o, s:{s:s, s:s}, s:{s:I, s:I}}",
        "node", node_facts(object),
        "registries", "insecure", config->insecure_registries, "ca", config->registry_ca,
        "sharing", "leastStay", (json_int_t)sharing->least_stay_ms,
                   "longestWait", (json_int_t)sharing->longest_wait_ms));
    /* clang-format on */
}

static bool is_unreachable(const json_t *autoscaler)
{
    return text_eq(obj_str(autoscaler, "spec.reachability"), "Unreachable");
}

static bool is_initialized(const json_t *autoscaler)
{
    return condition_is_true(autoscaler, "ScaleTargetInitialized");
}

void planner_on_autoscaler_change(struct controller *controller, void *context,
                                  const struct cluster_change *change)
{
    (void)context;
    const json_t *was = change->before, *is = change->after;
    const char *deployment = obj_str(is, "spec.scaleTargetRef.name");
    if (deployment && (!was || is_unreachable(was) != is_unreachable(is) ||
                       is_initialized(was) != is_initialized(is) ||
                       !obj_equal(obj_annotations(was), obj_annotations(is))))
        controller_enqueue(controller, change->ns, deployment);
}

/* What a revision's pods may insist on when room is short. Its PodAutoscaler comes a moment after
 * its Deployment. Only what is unusual is said, since every sleeping revision keeps its plan. */
static void add_share(struct planner *planner, const json_t *deployment, const char *revision)
{
    struct pass *pass = planner->pass;
    json_auto_t *autoscaler = cluster_peek(pass->cluster, KIND_POD_AUTOSCALER, pass->ns, revision);
    struct scaling scaling;
    scaling_parse(pass->config, obj_annotations(autoscaler), 0, &scaling, NULL);
    bool on_trial = !is_initialized(autoscaler) && scaling.class != SCALING_FOREIGN;
    int64_t floor = MAX(scaling.min_scale, scaling.class == SCALING_HPA || !scaling.scale_to_zero);
    if (!autoscaler || scaling.class == SCALING_FOREIGN)
        floor = obj_int(deployment, "spec.replicas", 1);
    else if (on_trial)
        floor = MAX(floor, scaling.initial_scale);

    json_t *own = planner->own;
    int64_t deadline_s = obj_int(deployment, "spec.progressDeadlineSeconds", PLAN_USUAL_DEADLINE_S);
    if (deadline_s != PLAN_USUAL_DEADLINE_S)
        obj_set(own, "share.deadline", json_integer(deadline_s));
    if (on_trial)
        obj_set(own, "share.onTrial", json_true());
    if (is_unreachable(autoscaler))
        obj_set(own, "share.unreachable", json_true());
    else if (floor)
        obj_set(own, "share.floor", json_integer(floor));
}

static json_t *own_part(const json_t *owner, bool bare)
{
    const json_t *source = bare ? owner : obj_get(owner, "spec.template");
    json_t *template = json_object();
    obj_set(template, "spec", obj_copy(obj_get(source, "spec")));
    obj_set(template, "metadata.labels", obj_copy(obj_labels(source)));
    obj_set(template, "metadata.annotations", obj_copy(obj_annotations(source)));

    json_t *own = json_pack("{s:s, s:s, s:s, s:o}", "namespace", obj_namespace(owner), "name",
                            obj_name(owner), bare ? "podUID" : "ownerUID", obj_uid(owner),
                            "template", template);
    if (!bare) {
        obj_set_str(own, "hash", plan_hash(source).text);
        obj_set_str(own, "revision", obj_label(source, LABEL_REVISION));
        obj_set(own, "strategy", json_incref(obj_get(owner, "spec.strategy")));
        obj_set(own, "paused", json_incref(obj_get(owner, "spec.paused")));
        obj_set(own, "minReadySeconds", json_incref(obj_get(owner, "spec.minReadySeconds")));
    }
    return own;
}

static json_t *judge(struct planner *planner, const json_t *owner, bool bare)
{
    const json_t *spec = plan_spec(planner->own);
    scoped(err_fini) struct err err = {0};
    json_auto_t *warnings = json_array();
    bool ok = support_check(spec, keeper_info(planner->node->keeper)->lacks, warnings, &err);
    ok = add_service_account(planner, spec, &err) && ok;
    /* Once for each object: a status marks one that has been seen. */
    bool seen = obj_get(owner, "status.conditions") &&
                (bare || obj_observed(owner) || obj_get(planner->own, "revision"));
    obj_each(warning, seen ? NULL : warnings)
        pass_event(planner->pass, owner, "Warning", "FieldIgnored", "%s",
                   json_string_value(warning));
    return ok ? NULL
              : json_pack("{s:s, s:o}", "reason",
                          err.code == ERR_UNSUPPORTED ? "UnsupportedField" : "FailedCreate",
                          "message", obj_text(err.message));
}

json_t *planner_build(struct pass *pass, const json_t *owner, json_t **refusal)
{
    bool bare = pass->kind == KIND_POD;
    json_auto_t *own = own_part(owner, bare);
    struct planner planner = {pass, pass->context, json_array(), own, {0}};
    *refusal = judge(&planner, owner, bare);
    obj_set(own, "refusal", json_incref(*refusal));
    add_references(&planner, plan_spec(own));
    add_links(&planner, plan_spec(own));
    add_machine(&planner);
    if (obj_str(own, "revision"))
        add_share(&planner, owner, obj_str(own, "revision"));
    json_array_append_new(planner.packed, plan_pack_part(own));
    map_fini(&planner.seen);
    return planner.packed;
}

/* Also lets go of the shared parts that no plan holds any more. */
void planner_forget(struct pass *pass)
{
    struct node *node = pass->context;
    scoped(free_drop) char *key = linked_key(pass);
    map_remove(&node->linked, key);
    map_foreach(entry, &node->plan_parts) {
        const json_t *part = entry->value;
        if (__atomic_load_n(&part->refcount, __ATOMIC_ACQUIRE) == 1)
            json_decref(map_remove(&node->plan_parts, entry->key));
    }
}

void planner_fini(struct node *node)
{
    map_foreach(entry, &node->plan_parts)
        json_decref(entry->value);
    map_fini(&node->plan_parts);
}
