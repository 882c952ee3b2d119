/* Pod objects. Those of a Deployment record what the engine has done; a bare one tells it what to
 * do. A finalizer keeps each object until its containers have stopped. */
#include "api/condition.h"
#include "api/object.h"
#include "api/own_pods.h"
#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/event.h"
#include "node/control.h"
#include "node/log/reader.h"
#include "node/spec/rollout.h"

#define FINALIZER "knap.dev/containers"

enum {
    REMAINS_MAX = 256,
    RECHECK_MS = 60 * 1000, /* the engine's last report normally comes first */
};

struct pod_record *pods_find_record(struct node *node, const char *ns, const char *name)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    return map_get(&node->records, key);
}

static void record_free(struct node *node, struct pod_record *record)
{
    if (!record)
        return;
    list_remove(&record->link);
    map_remove(&node->records, record->key);
    json_decref(record->logs);
    free(record->uid);
    free(record);
}

static struct pod_record *record_new(struct node *node, const char *ns, const char *name,
                                     const char *uid)
{
    record_free(node, pods_find_record(node, ns, name));
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    struct pod_record *record = xcalloc(1, sizeof *record);
    record->key = map_put(&node->records, key, record);
    record->uid = xstrdup(uid);
    list_init(&record->link);
    return record;
}

/* Only the node makes pods with the hash label and a Deployment for an owner. */
static bool is_managed(const json_t *pod)
{
    return text_eq(obj_str(obj_controller(pod), "kind"), "Deployment") &&
           obj_label(pod, LABEL_TEMPLATE_HASH);
}

static bool has_containers(const json_t *pod)
{
    return !own_pod_find(obj_namespace(pod), obj_name(pod));
}

/* Deletes the object without waiting for the finalizer. */
static void discard(struct node *node, const char *ns, const char *name)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *pod = cluster_get(node->cluster, KIND_POD, ns, name);
    if (pod && obj_remove_finalizer(pod, FINALIZER))
        json_decref(cluster_update(node->cluster, KIND_POD, pod, NULL, &err));
    if (!cluster_remove(node->cluster, KIND_POD, ns, name, &err))
        log_warn("node", "cannot delete Pod %s/%s: %s", ns, name, err.message);
    record_free(node, pods_find_record(node, ns, name));
}

void pods_sweep(struct node *node, const json_t *survivors)
{
    obj_each(survivor, survivors) {
        const json_t *plan = obj_get(survivor, "plan");
        const char *ns = obj_str(plan, "namespace");
        bool bare = !obj_get(plan, "ownerUID");
        record_new(node, ns, obj_str(survivor, "state.name"), obj_str(survivor, "state.uid"))
            ->bare = bare;
        controller_enqueue(bare ? node->pods : node->deployments, ns, obj_str(plan, "name"));
    }
    json_auto_t *pods = cluster_list(node->cluster, &(struct cluster_query){.kind = KIND_POD});
    obj_each(pod, pods) {
        const struct pod_record *record = pods_find_record(node, obj_namespace(pod), obj_name(pod));
        if (record && text_eq(record->uid, obj_uid(pod)))
            deployments_note_pod(node, pod);
        else if (is_managed(pod) || !has_containers(pod))
            discard(node, obj_namespace(pod), obj_name(pod));
    }
}

void pods_fini(struct node *node)
{
    map_foreach(entry, &node->records)
        record_free(node, entry->value);
    map_fini(&node->records);
}

static json_t *pod_from_template(const char *ns, const char *name, const json_t *template,
                                 const char *hash)
{
    json_t *pod = obj_new(KIND_POD, ns, name);
    obj_set(pod, "metadata.labels", json_deep_copy(obj_labels(template)));
    obj_set(pod, "metadata.annotations", json_deep_copy(obj_annotations(template)));
    obj_set(pod, "spec", json_deep_copy(obj_get(template, "spec")));
    obj_set_label(pod, LABEL_TEMPLATE_HASH, hash);
    obj_add_finalizer(pod, FINALIZER);
    return pod;
}

static json_t *owner_of(const json_t *report)
{
    json_t *owner =
        obj_new(KIND_DEPLOYMENT, obj_str(report, "namespace"), obj_str(report, "deployment"));
    obj_set_str(owner, "metadata.uid", obj_str(report, "ownerUID"));
    return owner;
}

static void create(struct node *node, const json_t *report)
{
    const char *ns = obj_str(report, "namespace"), *name = obj_str(report, "name");
    json_auto_t *owner = owner_of(report);
    json_auto_t *pod =
        pod_from_template(ns, name, obj_get(report, "template"), obj_str(report, "hash"));
    obj_set_controller(pod, owner);
    obj_set_str(pod, "metadata.uid", obj_str(report, "uid"));
    if (condition_is_true(report, "PodScheduled"))
        obj_set_str(pod, "spec.nodeName", NODE_NAME);

    scoped(err_fini) struct err err = {0};
    json_auto_t *stored = cluster_create(node->cluster, KIND_POD, pod, NULL, &err);
    if (stored)
        record_new(node, ns, name, obj_str(report, "uid"));
    else /* the pod runs on: a full disk must not take a service down */
        log_write(err.code == ERR_SYSTEM ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG, "node",
                  "cannot create Pod %s/%s: %s", ns, name, err.message);
}

static void write_status(struct node *node, json_t *pod, const json_t *report)
{
    scoped(err_fini) struct err err = {0};
    obj_set(pod, "metadata.resourceVersion", NULL);
    if (text_empty(obj_str(pod, "spec.nodeName")) && condition_is_true(report, "PodScheduled")) {
        obj_set_str(pod, "spec.nodeName", NODE_NAME);
        json_decref(cluster_update(node->cluster, KIND_POD, pod, NULL, &err));
        err_fini(&err);
    }
    obj_set(pod, "status", json_deep_copy(obj_get(report, "status")));
    json_auto_t *stored = cluster_update_status(node->cluster, KIND_POD, pod, NULL, &err);
    if (!stored)
        log_warn("node", "cannot write the status of Pod %s/%s: %s", obj_namespace(pod),
                 obj_name(pod), err.message);
    obj_each(event, obj_get(report, "events"))
        cluster_event_record(node->cluster, "node", pod, obj_str(event, "type"),
                             obj_str(event, "reason"), obj_str(event, "message"));
}

static void finish_log_readers(struct node *node, const json_t *report)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};
    const char *uid = obj_str(report, "uid");
    if (obj_bool(report, "gone", false))
        log_readers_finish(&node->log_readers, uid, NULL, INT64_MAX);
    for (size_t i = 0; i < countof(lists); i++)
        obj_each(status, obj_get(report, lists[i]))
            log_readers_finish(&node->log_readers, uid, obj_str(status, "name"),
                               obj_int(status, "restartCount", 0) +
                                   !obj_get(status, "state.running"));
}

/* Discards the remains among the Deployment's pods. Returns whether one of the others is ready. */
static bool clear_remains(struct node *node, const json_t *report)
{
    json_auto_t *owner = owner_of(report);
    json_auto_t *pods = cluster_list_owned(node->cluster, KIND_POD, owner);
    bool any_ready = false;
    obj_each(pod, pods) {
        const struct pod_record *record = pods_find_record(node, obj_namespace(pod), obj_name(pod));
        if (record && record->logs)
            discard(node, obj_namespace(pod), obj_name(pod));
        any_ready = any_ready || condition_is_true(pod, CONDITION_READY);
    }
    return any_ready;
}

static size_t count_remains(const struct node *node)
{
    size_t count = 0;
    for (const struct list *link = node->remains.next; link != &node->remains; link = link->next)
        count++;
    return count;
}

/* The last pod that crashed stays as a Failed Pod with the end of its logs, until one works. */
static bool keep_remains(struct node *node, const json_t *pod, const json_t *report)
{
    struct pod_record *record = pods_find_record(node, obj_namespace(pod), obj_name(pod));
    if (!record || !obj_get(report, "logs") || !is_managed(pod) || obj_deleting(pod) ||
        node->stopping || clear_remains(node, report))
        return false;
    if (count_remains(node) == REMAINS_MAX) {
        struct slice key = slice_of(list_first(&node->remains, struct pod_record, link)->key);
        scoped(free_drop) char *ns = slice_dup(slice_cut(&key, '/'));
        scoped(free_drop) char *name = slice_dup(key);
        discard(node, ns, name);
    }
    record->logs = json_incref(obj_get(report, "logs"));
    list_push_back(&node->remains, &record->link);
    return true;
}

static bool has_remains(const struct node *node, const char *ns)
{
    list_foreach(record, &node->remains, struct pod_record, link)
        if (text_has_prefix(record->key, ns) && record->key[strlen(ns)] == '/')
            return true;
    return false;
}

void pods_on_report(void *arg, const json_t *report)
{
    struct node *node = arg;
    if (node->closing)
        return;
    const char *ns = obj_str(report, "namespace"), *name = obj_str(report, "name");
    bool gone = obj_bool(report, "gone", false), managed = obj_get(report, "deployment") != NULL;
    finish_log_readers(node, report);
    if (obj_get(report, "template") && !gone)
        create(node, report);

    json_auto_t *pod = cluster_get(node->cluster, KIND_POD, ns, name);
    /* A bare Pod that stops with knap is left as it is, and runs again with the next start. */
    if (!text_eq(obj_uid(pod), obj_str(report, "uid")) ||
        (!managed && node->stopping && !obj_deleting(pod)))
        return;

    scoped(err_fini) struct err err = {0};
    if (obj_bool(report, "stopping", false) && !obj_deleting(pod) &&
        (node->stopping || !obj_bool(report, "crashing", false)))
        cluster_remove(node->cluster, KIND_POD, ns, name, &err);
    write_status(node, pod, report);
    if (gone && !keep_remains(node, pod, report))
        discard(node, ns, name);
    else if (managed && condition_is_true(report, CONDITION_READY) && has_remains(node, ns))
        clear_remains(node, report);
}

static bool has_ended(const json_t *pod)
{
    const char *phase = obj_str(pod, "status.phase");
    return text_eq(phase, "Succeeded") || text_eq(phase, "Failed");
}

static void reconcile_bare(struct pass *pass, json_t *pod, bool known)
{
    struct node *node = pass->context;
    if (!known && has_ended(pod))
        return;
    if (!known && text_eq(obj_str(pod, "spec.restartPolicy"), "Never") &&
        text_eq(obj_str(pod, "status.phase"), "Running")) {
        obj_set(pod, "status",
                json_pack("{s:s, s:s, s:s}", "phase", "Failed", "reason", "Terminated", "message",
                          "The pod was stopped with knap, and its restartPolicy is Never."));
        return;
    }
    if (!known)
        record_new(node, pass->ns, pass->name, obj_uid(pod))->bare = true;
    json_auto_t *refusal = NULL;
    json_auto_t *plan = planner_build(pass, pod, &refusal);
    engine_set(node->engine, WORKLOAD_POD, pass->ns, pass->name, plan, 1);
}

static bool reconcile(struct pass *pass, json_t *pod, struct err *err)
{
    (void)err;
    struct node *node = pass->context;
    const struct pod_record *record = pods_find_record(node, pass->ns, pass->name);
    bool known = record && text_eq(record->uid, obj_uid(pod));
    if (!known && is_managed(pod))
        discard(node, pass->ns, pass->name);
    else if (!known || record->bare)
        reconcile_bare(pass, pod, known);
    return true;
}

/* Returns whether the engine still has to report the pod's end. */
static bool stop(struct pass *pass)
{
    struct node *node = pass->context;
    const struct pod_record *record = pods_find_record(node, pass->ns, pass->name);
    if (!record || record->logs)
        return false;
    engine_stop_pod(node->engine, record->uid);
    return true;
}

/* The Deployment's own pass may come later, and until then the engine would replace the pod. */
static void retire_deleted_owner(struct pass *pass, const json_t *pod)
{
    struct node *node = pass->context;
    const char *name = obj_str(obj_controller(pod), "name");
    json_auto_t *owner = cluster_get(pass->cluster, KIND_DEPLOYMENT, pass->ns, name);
    json_auto_t *ns = cluster_get(pass->cluster, KIND_NAMESPACE, NULL, pass->ns);
    if (!owner || obj_deleting(owner) || obj_deleting(ns))
        engine_set(node->engine, WORKLOAD_DEPLOYMENT, pass->ns, name, NULL, 0);
}

static bool finalize(struct pass *pass, json_t *pod, struct err *err)
{
    (void)err;
    if (is_managed(pod))
        retire_deleted_owner(pass, pod);
    if (stop(pass))
        pass_requeue_after(pass, RECHECK_MS);
    return true;
}

/* Someone may have taken the finalizer off a pod that still runs. */
static void gone(struct pass *pass)
{
    struct node *node = pass->context;
    stop(pass);
    record_free(node, pods_find_record(node, pass->ns, pass->name));
    engine_set(node->engine, WORKLOAD_POD, pass->ns, pass->name, NULL, 0);
    planner_forget(pass);
}

const struct controller_type pod_controller = {
    .name = "node",
    .kind = KIND_POD,
    .reconcile = reconcile,
    .accepts = has_containers,
    .finalizer = FINALIZER,
    .finalize = finalize,
    .gone = gone,
    .resync_on_config = true,
    .watches = CONTROLLER_WATCHES({KIND_NODE, .map = planner_on_node_change}),
};
