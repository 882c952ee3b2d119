/* SinkBinding. binding_apply sees every write to a subject, so a new pod template has its variables
 * from the start, and neither its owner nor a later apply takes them away. The reconciler rewrites
 * the subjects that exist when the binding changes. */
#include "api/object.h"
#include "api/schema.h"
#include "api/source_keys.h"
#include "base/alloc.h"
#include "base/text.h"
#include "eventing/source/reconcilers.h"
#include "eventing/source/source.h"
#include "eventing/source/subject.h"

#define CONDITION_AVAILABLE "SinkBindingAvailable"
#define CONDITION_TRUST_BUNDLE "TrustBundlePropagated"
#define CONDITION_OIDC_TOKEN "OIDCTokenSecretCreated"

/* In status.annotations: spec.subject as it was last bound, to release it when that changes. */
#define BOUND_SUBJECT PREFIX_KNAP "subject"

static bool is_excluded(struct cluster *cluster, const json_t *object)
{
    json_auto_t *ns = cluster_get(cluster, KIND_NAMESPACE, NULL, obj_namespace(object));
    return subject_excluded(object) || subject_excluded(ns);
}

void binding_apply(void *arg, enum kind_id kind, json_t *object)
{
    const struct sources *sources = arg;
    struct cluster *cluster = sources->options.cluster;
    if (!obj_get(object, "spec.template.spec.containers") || !*obj_namespace(object))
        return;
    json_auto_t *bindings = cluster_list(
        cluster, &(struct cluster_query){.kind = KIND_SINK_BINDING, .ns = obj_namespace(object)});
    obj_each(stored, bindings) {
        const json_t *binding =
            text_eq(obj_uid(stored), obj_uid(sources->binding)) ? sources->binding : stored;
        if (subject_is_bound(binding, kind, object) && !is_excluded(cluster, object))
            subject_set_variables(object, binding);
    }
}

static bool has_pod_template(const struct kind *kind)
{
    const struct field *spec = schema_find(kind->schema, "spec");
    return spec && (spec->type == FIELD_OPAQUE || schema_find(spec->fields, "template"));
}

/* Writes the objects that `subject` names again, as `binding` and the other bindings want them. */
static bool rewrite(struct pass *pass, const json_t *binding, const json_t *subject, bool release,
                    struct err *err)
{
    struct sources *sources = pass->context;
    const struct kind *kind = kind_of(subject);
    if (!kind || !kind->namespaced)
        return true;
    json_auto_t *objects = cluster_list(
        pass->cluster, &(struct cluster_query){
                           .kind = kind->id, .ns = pass->ns, .name = obj_str(subject, "name")});
    bool ok = true;
    sources->binding = binding;
    obj_each(object, objects) {
        if (!subject_selects(subject, kind->id, object) || is_excluded(pass->cluster, object))
            continue;
        json_auto_t *next = json_deep_copy(object);
        if (release)
            subject_set_variables(next, NULL);
        binding_apply(sources, kind->id, next);
        if (obj_deleting(object) || json_equal(next, object))
            continue;
        scoped(err_fini) struct err refusal = {0};
        json_auto_t *stored = cluster_update(pass->cluster, kind->id, next, NULL, &refusal);
        if (!stored)
            ok = err_set(err, refusal.code, "cannot change %s \"%s\": %s", kind->name,
                         obj_name(object), refusal.message);
    }
    sources->binding = NULL;
    return ok;
}

/* A subject that refuses the change, as a Service does whose template has a name, keeps its
 * variables: it must not hold up the binding for ever. */
static bool release(struct pass *pass, json_t *binding, struct err *err)
{
    json_t *notes = obj_get(binding, "status.annotations");
    const char *text = json_string_value(json_object_get(notes, BOUND_SUBJECT));
    json_auto_t *subject = text ? json_loads(text, 0, NULL) : NULL;
    if (rewrite(pass, binding, subject, true, err))
        return true;
    if (err->code != ERR_INVALID && err->code != ERR_FORBIDDEN)
        return false;
    pass_event(pass, binding, "Warning", "UnbindFailed", "%s", err->message);
    return true;
}

static bool bind_subject(struct pass *pass, const struct conditions *set, struct err *err)
{
    json_t *binding = set->object;
    const json_t *subject = obj_get(binding, "spec.subject");
    scoped(free_drop) char *text = obj_dump(subject);
    json_t *notes = obj_ensure(binding, "status.annotations");
    if (!text_eq(json_string_value(json_object_get(notes, BOUND_SUBJECT)), text) &&
        !release(pass, binding, err))
        return false;
    json_object_set_new(notes, BOUND_SUBJECT, json_string(text));
    return rewrite(pass, binding, subject, false, err);
}

static bool find_subject(struct pass *pass, const struct conditions *set)
{
    const json_t *subject = obj_get(set->object, "spec.subject");
    const struct kind *kind = kind_of(subject);
    const char *name = obj_str(subject, "name");
    if (!kind || !has_pod_template(kind)) {
        conditions_mark_false(
            set, CONDITION_AVAILABLE, "SubjectUnavailable",
            "the API has no kind \"%s\" with apiVersion \"%s\" and a pod template",
            obj_str(subject, "kind"), obj_str(subject, "apiVersion"));
        return false;
    }
    if (!name)
        return true;
    pass_track(pass, kind->id, pass->ns, name);
    if (cluster_has(pass->cluster, kind->id, pass->ns, name))
        return true;
    conditions_mark_false(set, CONDITION_AVAILABLE, "SubjectMissing", "%s \"%s\" does not exist",
                          kind->name, name);
    return false;
}

static const char *const dependents[] = {
    CONDITION_AVAILABLE,  CONDITION_SINK_PROVIDED, CONDITION_TRUST_BUNDLE,
    CONDITION_OIDC_TOKEN, CONDITION_OIDC_IDENTITY, NULL,
};

static bool reconcile(struct pass *pass, json_t *binding, struct err *err)
{
    const struct conditions set = {binding, dependents, pass->now_ms};
    source_mark_no_oidc(&set, CONDITION_OIDC_IDENTITY);
    source_mark_no_oidc(&set, CONDITION_OIDC_TOKEN);
    conditions_mark_true(&set, CONDITION_TRUST_BUNDLE);
    pass_track(pass, KIND_NAMESPACE, NULL, pass->ns);

    /* A sink that goes away for a while must not restart the pods, so its last address stays. */
    json_auto_t *url = json_incref(obj_get(binding, "status.sinkUri"));
    json_auto_t *ca_certs = json_incref(obj_get(binding, "status.sinkCACerts"));
    if (!source_resolve_sink(pass, &set)) {
        obj_set(binding, "status.sinkUri", take(url));
        obj_set(binding, "status.sinkCACerts", take(ca_certs));
    }
    if (!bind_subject(pass, &set, err)) {
        conditions_mark_false(&set, CONDITION_AVAILABLE, "BindingFailed", "%s", err->message);
        return false;
    }
    if (!obj_get(binding, "status.sinkUri"))
        conditions_mark_unknown(&set, CONDITION_AVAILABLE, "NoAddressable",
                                "It waits for its sink");
    else if (find_subject(pass, &set))
        conditions_mark_true(&set, CONDITION_AVAILABLE);
    return true;
}

/* What goes with its owner is not rolled out once more first. */
static bool finalize(struct pass *pass, json_t *binding, struct err *err)
{
    const json_t *owner = obj_controller(binding);
    return kind_of(owner) == kind_get(KIND_CONTAINER_SOURCE) || release(pass, binding, err);
}

const struct controller_type binding_controller = {
    .name = "sinkbinding-controller",
    .kind = KIND_SINK_BINDING,
    .reconcile = reconcile,
    .finalizer = "sinkbindings.sources.knative.dev",
    .finalize = finalize,
    .conditions = true,
    .dependents = dependents,
};
