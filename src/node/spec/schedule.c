#include "node/spec/schedule.h"

#include "api/object.h"
#include "api/selector.h"
#include "base/alloc.h"
#include "base/text.h"

#define NO_NODE SCHEDULE_NO_NODE
#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"

static bool selects(const json_t *label_selector, const json_t *labels)
{
    scoped(err_fini) struct err err = {0};
    scoped(selector_drop) struct selector *selector = selector_from_json(label_selector, &err);
    return !err.code && selector_matches(selector, labels);
}

static bool expressions_match(json_t *expressions, const json_t *labels)
{
    json_auto_t *selector = json_pack("{s:O*}", "matchExpressions", expressions);
    return selects(selector, labels);
}

/* A term without requirements matches no node. */
static bool term_matches(const json_t *term, const json_t *node)
{
    json_t *labels = obj_get(term, "matchExpressions"), *fields = obj_get(term, "matchFields");
    json_auto_t *values = json_pack("{s:s}", "metadata.name", obj_name(node));
    return json_array_size(labels) + json_array_size(fields) > 0 &&
           expressions_match(labels, obj_labels(node)) && expressions_match(fields, values);
}

static bool check_selector(const json_t *spec, const json_t *node, struct err *err)
{
    static const char mismatch[] = NO_NODE "1 node(s) didn't match Pod's node affinity/selector";
    const json_t *selector = obj_get(spec, "nodeSelector");
    obj_each_key(key, selector) {
        const char *want = json_string_value(json_object_get(selector, key)) ?: "";
        if (!obj_label(node, key) || !text_eq(obj_label(node, key), want))
            return err_set(err, ERR_INVALID, "%s. Node \"%s\" lacks the label %s=%s.", mismatch,
                           obj_name(node), key, want);
    }
    const json_t *required = obj_get(spec, "affinity.nodeAffinity." REQUIRED);
    obj_each(term, obj_get(required, "nodeSelectorTerms"))
        if (term_matches(term, node))
            return true;
    return !required || err_set(err, ERR_INVALID, "%s. No required term matches Node \"%s\".",
                                mismatch, obj_name(node));
}

static bool tolerates(const json_t *spec, const json_t *taint)
{
    obj_each(toleration, obj_get(spec, "tolerations")) {
        const char *key = obj_str(toleration, "key"), *effect = obj_str(toleration, "effect");
        if ((text_empty(effect) || text_eq(effect, obj_str(taint, "effect"))) &&
            (text_empty(key) || text_eq(key, obj_str(taint, "key"))) &&
            (text_eq(obj_str(toleration, "operator"), "Exists") ||
             text_eq(obj_str(toleration, "value"), obj_str(taint, "value"))))
            return true;
    }
    return false;
}

static bool check_taints(const json_t *spec, const json_t *node, struct err *err)
{
    if (obj_bool(node, "spec.unschedulable", false)) {
        json_auto_t *cordon = json_pack("{s:s, s:s}", "key", "node.kubernetes.io/unschedulable",
                                        "effect", "NoSchedule");
        if (!tolerates(spec, cordon))
            return err_set(err, ERR_INVALID, NO_NODE "1 node(s) were unschedulable.");
    }
    obj_each(taint, obj_get(node, "spec.taints"))
        if (!text_eq(obj_str(taint, "effect"), "PreferNoSchedule") && !tolerates(spec, taint))
            return err_set(err, ERR_INVALID, NO_NODE "1 node(s) had untolerated taint {%s: %s}.",
                           obj_str(taint, "key") ?: "", obj_str(taint, "value") ?: "");
    return true;
}

bool schedule_suits_node(const json_t *plan, struct err *err)
{
    const json_t *spec = plan_spec(plan), *node = obj_get(plan, "node");
    const char *wanted = obj_str(spec, "nodeName");
    if (!text_empty(wanted) && !text_eq(wanted, obj_name(node)))
        return err_set(err, ERR_INVALID, NO_NODE "the only node is \"%s\", not \"%s\".",
                       obj_name(node), wanted);
    if (!check_taints(spec, node, err) || !check_selector(spec, node, err))
        return false;

    /* One node is never out of balance, so a constraint needs only its label. */
    obj_each(constraint, obj_get(spec, "topologySpreadConstraints")) {
        const char *key = obj_str(constraint, "topologyKey") ?: "";
        if (text_eq(obj_str(constraint, "whenUnsatisfiable"), "DoNotSchedule") &&
            !obj_label(node, key))
            return err_set(err, ERR_INVALID,
                           NO_NODE "1 node(s) didn't match pod topology spread constraints "
                                   "(missing required label %s).",
                           key);
    }
    obj_each(volume, obj_get(spec, "volumes")) {
        const char *claim = obj_str(volume, "persistentVolumeClaim.claimName");
        if (claim && !json_object_get(obj_get(plan, "claims"), claim))
            return err_set(err, ERR_INVALID,
                           NO_NODE "persistentvolumeclaim \"%s\" not found, or not bound.", claim);
    }
    return true;
}

int64_t schedule_amount(const json_t *amounts, const char *resource)
{
    return json_integer_value(json_object_get(amounts, resource));
}

static int64_t add_capped(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

/* Whether the container still runs when the next one starts. */
static bool stays(const json_t *spec, size_t index)
{
    return index >= json_array_size(obj_get(spec, "initContainers")) ||
           text_eq(obj_str(spec_container(spec, index), "restartPolicy"), "Always");
}

/* Containers that run side by side add up. An init container runs beside the sidecars before it. */
static int64_t pod_request(const json_t *spec, const char *resource)
{
    int64_t together = 0, peak = 0;
    spec_each_container(container, spec) {
        int64_t sum = add_capped(together, spec_request_milli(container, resource));
        if (stays(spec, container_index))
            together = sum;
        peak = MAX(peak, sum);
    }
    return peak;
}

json_t *schedule_container_devices(const json_t *spec, size_t index, const json_t *devices)
{
    json_t *own = json_array();
    json_auto_t *dealt = json_object();
    obj_each(device, devices) {
        const char *name = json_string_value(device);
        scoped(free_drop) char *resource = xmemdup(name, strcspn(name, "="));
        int64_t position = schedule_amount(dealt, resource);
        json_object_set_new(dealt, resource, json_integer(position + 1000));
        for (size_t i = 0; i < index; i++)
            position -= stays(spec, i) ? spec_request_milli(spec_container(spec, i), resource) : 0;
        if (position >= 0 && position < spec_request_milli(spec_container(spec, index), resource))
            json_array_append(own, device);
    }
    return own;
}

json_t *schedule_requests(const json_t *spec)
{
    static const char *const lists[] = {"resources.requests", "resources.limits"};
    json_t *requests = json_object();
    spec_each_container(container, spec)
        for (size_t i = 0; i < countof(lists); i++)
            obj_each_key(resource, obj_get(container, lists[i]))
                json_object_set_new(requests, resource, json_integer(pod_request(spec, resource)));
    json_object_set_new(requests, "pods", json_integer(1000));
    return requests;
}

bool schedule_fits(const json_t *plan, const json_t *requests, struct err *err)
{
    const json_t *allocatable = obj_get(plan, "node.status.allocatable");
    obj_each_key(resource, requests) {
        const json_t *quantity = json_object_get(allocatable, resource);
        if (schedule_amount(requests, resource) > spec_milli(quantity))
            return err_set(err, ERR_INVALID,
                           NO_NODE "1 Insufficient %s. The whole machine has only %s%s.", resource,
                           json_string_value(quantity) ?: "0",
                           quantity || !strchr(resource, '/')
                               ? ""
                               : ": knap found no CDI spec of that kind when it started");
    }
    return true;
}

void schedule_commit(json_t *committed, const json_t *requests, int sign)
{
    obj_each_key(resource, requests) {
        int64_t sum =
            schedule_amount(committed, resource) + sign * schedule_amount(requests, resource);
        json_object_set_new(committed, resource, json_integer(sum));
    }
}

/* Whether a term of `plan` is about the pods of `other`. */
static bool term_selects(const json_t *term, const json_t *plan, const json_t *other)
{
    const json_t *namespaces = obj_get(term, "namespaces");
    const char *ns = obj_str(other, "namespace");
    bool in_scope = obj_get(term, "namespaceSelector") ||
                    (!json_array_size(namespaces) && text_eq(ns, obj_str(plan, "namespace")));
    obj_each(name, namespaces)
        in_scope = in_scope || text_eq(json_string_value(name), ns);
    const json_t *selector = obj_get(term, "labelSelector");
    return in_scope && selector &&
           obj_label(obj_get(plan, "node"), obj_str(term, "topologyKey") ?: "") &&
           selects(selector, obj_labels(obj_get(other, "template")));
}

static bool repels(const json_t *plan, const json_t *other)
{
    obj_each(term, obj_get(plan_spec(plan), "affinity.podAntiAffinity." REQUIRED))
        if (term_selects(term, plan, other))
            return true;
    return false;
}

bool schedule_suits_neighbours(const json_t *plan, const json_t *running, struct err *err)
{
    obj_each(other, running)
        if (repels(plan, other) || repels(other, plan))
            return err_set(err, ERR_UNAVAILABLE,
                           NO_NODE "1 node(s) didn't match pod anti-affinity rules.");
    obj_each(term, obj_get(plan_spec(plan), "affinity.podAffinity." REQUIRED)) {
        bool met = term_selects(term, plan, plan); /* the first of its kind may start alone */
        obj_each(other, running)
            met = met || term_selects(term, plan, other);
        if (!met)
            return err_set(err, ERR_UNAVAILABLE,
                           NO_NODE "1 node(s) didn't match pod affinity rules.");
    }
    return true;
}
