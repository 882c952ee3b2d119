#include "cluster/controller.h"

#include "api/condition.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/backend.h"
#include "cluster/event.h"
#include "cluster/peek.h"
#include "cluster/queue.h"
#include "cluster/remote.h"
#include "cluster/tracker.h"
#include "cluster/visit.h"

struct controller {
    struct list link;
    struct cluster *cluster;
    const struct controller_type *type;
    void *context;
    struct queue *queue;
    struct tracker tracker;
    struct map own_versions; /* of its status writes that have not been announced yet */
    struct cluster_subscription *kinds[KIND_COUNT], *config;
    bool muted;
};

static void enqueue(struct controller *controller, const char *ns, const char *name,
                    enum queue_priority priority)
{
    if (text_empty(name))
        return;
    scoped(free_drop) char *key = cluster_key(controller->type->kind, ns, name);
    queue_add(controller->queue, key, priority);
}

void controller_enqueue(struct controller *controller, const char *ns, const char *name)
{
    enqueue(controller, ns, name, QUEUE_NORMAL);
}

void controller_enqueue_first(struct controller *controller, const char *ns, const char *name)
{
    enqueue(controller, ns, name, QUEUE_URGENT);
}

static bool enqueue_item(void *queue, const struct cluster_item *item)
{
    queue_add(queue, item->key, QUEUE_SWEEP);
    return true;
}

void controller_enqueue_all(struct controller *controller, const char *ns)
{
    cluster_scan_names(controller->cluster,
                       &(struct cluster_query){.kind = controller->type->kind, .ns = ns},
                       enqueue_item, controller->queue);
}

void controller_mute(struct controller *controller, bool muted)
{
    if (controller->muted && !muted)
        controller_enqueue_all(controller, NULL);
    controller->muted = muted;
}

bool pass_muted(const struct pass *pass)
{
    return pass->controller->muted;
}

void controller_resync(struct cluster *cluster)
{
    list_foreach(controller, &cluster->controllers, struct controller, link)
        controller_enqueue_all(controller, NULL);
}

static void enqueue_key(void *queue, const char *key)
{
    queue_add(queue, key, QUEUE_NORMAL);
}

static void enqueue_owner(struct controller *controller, const json_t *child)
{
    const json_t *reference = obj_controller(child);
    const struct kind *kind = kind_of(reference);
    if (kind && kind->id == controller->type->kind)
        controller_enqueue(controller, obj_namespace(child), obj_str(reference, "name"));
}

static void follow_watch(struct controller *controller, const struct controller_watch *watch,
                         const struct cluster_change *change)
{
    if (watch->map) {
        watch->map(controller, controller->context, change);
        return;
    }
    controller_enqueue(controller, change->ns, obj_label(change->before, watch->label));
    controller_enqueue(controller, change->ns, obj_label(change->after, watch->label));
}

static void on_change(void *arg, const struct cluster_change *change)
{
    struct controller *controller = arg;
    const struct controller_type *type = controller->type;
    if (change->kind == type->kind &&
        !map_remove(&controller->own_versions, obj_resource_version(change->after)))
        controller_enqueue(controller, change->ns, change->name);

    for (size_t i = 0; i < type->owns.count; i++) {
        if (type->owns.kinds[i] == change->kind) {
            enqueue_owner(controller, change->before);
            enqueue_owner(controller, change->after);
        }
    }
    for (size_t i = 0; i < type->watches.count; i++)
        if (type->watches.rows[i].kind == change->kind)
            follow_watch(controller, &type->watches.rows[i], change);

    scoped(free_drop) char *key = cluster_key(change->kind, change->ns, change->name);
    tracker_visit(&controller->tracker, change->kind, key, enqueue_key, controller->queue);
}

static void on_config(void *controller)
{
    controller_enqueue_all(controller, NULL);
}

static void subscribe(struct controller *controller, enum kind_id kind)
{
    if (!controller->kinds[kind])
        controller->kinds[kind] =
            cluster_subscribe(controller->cluster, kind, on_change, controller);
}

/* Starts from the stored object, which the pass may have written meanwhile. */
static bool save_finalizer(struct pass *pass, json_t *object, bool present, struct err *err)
{
    const char *finalizer = pass->controller->type->finalizer;
    if (!finalizer || pass->controller->muted || obj_has_finalizer(object, finalizer) == present)
        return true;
    json_auto_t *latest = cluster_get(pass->cluster, pass->kind, pass->ns, pass->name);
    if (!latest)
        return true;
    (present ? obj_add_finalizer : obj_remove_finalizer)(latest, finalizer);
    json_auto_t *stored = cluster_update(pass->cluster, pass->kind, latest, NULL, err);
    if (stored)
        obj_set(object, "metadata", json_incref(obj_get(stored, "metadata")));
    return stored != NULL;
}

/* The status belongs to the controller, so it is written whatever else has changed since. */
static bool save_status(struct pass *pass, json_t *object, struct err *err)
{
    if (!cluster_has(pass->cluster, pass->kind, pass->ns, pass->name))
        return true;
    uint64_t version = cluster_version(pass->cluster);
    obj_set(object, "metadata", json_copy(obj_get(object, "metadata")));
    obj_set(object, "metadata.resourceVersion", NULL);
    json_auto_t *stored = pass->cluster->ops->update_status(pass->cluster, pass->kind, object,
                                                            &cluster_no_options, err);
    if (!stored)
        return err_wrap(err, "write the status");
    if (cluster_version(pass->cluster) != version)
        map_put(&pass->controller->own_versions, obj_resource_version(stored), pass->controller);
    return true;
}

static bool reconcile(struct pass *pass, json_t *object, struct err *err)
{
    const struct controller_type *type = pass->controller->type;
    if (!save_finalizer(pass, object, true, err))
        return false;
    if (!type->conditions)
        return type->reconcile(pass, object, err);

    /* During the pass, observedGeneration still tells whether the generation is new. */
    json_t *observed = json_incref(obj_get(object, "status.observedGeneration"));
    conditions_begin(&(struct conditions){object, type->dependents, pass->now_ms});
    obj_set(object, "status.observedGeneration", observed);
    bool ok = type->reconcile(pass, object, err);
    obj_set(object, "status.observedGeneration", json_integer(obj_generation(object)));
    return ok;
}

static bool finalize(struct pass *pass, json_t *object, struct err *err)
{
    const struct controller_type *type = pass->controller->type;
    if (type->finalize && !type->finalize(pass, object, err))
        return false;
    return visit_of(pass)->again_ms || save_finalizer(pass, object, false, err);
}

static bool visit_object(struct pass *pass, const json_t *stored, struct err *err)
{
    const json_t *status = obj_get(stored, "status");
    json_auto_t *object = NULL;
    if (pass->controller->type->edits_only_status) {
        object = json_copy((json_t *)stored);
        obj_set(object, "status", obj_copy(status));
    } else {
        object = obj_copy(stored);
    }
    bool ok = obj_deleting(object) ? finalize(pass, object, err) : reconcile(pass, object, err);
    if (pass->controller->muted || obj_equal(status, obj_get(object, "status")))
        return ok;
    scoped(err_fini) struct err lesser = {0};
    return save_status(pass, object, ok ? err : &lesser) && ok;
}

/* Conflicts are part of normal work. So are refusals in a namespace that is being emptied, and an
 * object that a Kubernetes API server deletes during its pass. */
static void report(struct pass *pass, const json_t *object, const struct err *err,
                   unsigned failures)
{
    json_auto_t *ns = cluster_get(pass->cluster, KIND_NAMESPACE, NULL, pass->ns);
    bool expected = err->code == ERR_CONFLICT || obj_deleting(ns) ||
                    (err->code == ERR_NOT_FOUND &&
                     !cluster_has(pass->cluster, pass->kind, pass->ns, pass->name));
    const char *message = err->message ?: "the pass failed";
    log_write(expected || failures ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN, pass->controller->type->name,
              "%s %s: %s", kind_get(pass->kind)->name, visit_of(pass)->key, message);
    if (!expected && !failures && pass->kind != KIND_EVENT)
        pass_event(pass, object, "Warning", "InternalError", "%s", message);
}

static struct queue_outcome work(void *arg, const char *key, unsigned failures)
{
    struct controller *controller = arg;
    const struct controller_type *type = controller->type;
    struct cluster *cluster = controller->cluster;
    scoped(free_drop) char *ns = cluster_key_namespace(key);
    struct visit visit = {
        .pass = {cluster, controller, cluster_config(cluster), controller->context, type->kind, ns,
                 cluster_key_name(key), cluster_now_ms(cluster)},
        .key = key,
    };
    tracker_forget(&controller->tracker, key);

    json_auto_t *object = cluster_peek(cluster, type->kind, ns, visit.pass.name);
    scoped(err_fini) struct err err = {0};
    bool ok = true;
    if (object && (!type->accepts || type->accepts(object)))
        ok = visit_object(&visit.pass, object, &err);
    else if (type->gone)
        type->gone(&visit.pass);
    if (!ok)
        report(&visit.pass, object, &err, failures);
    map_fini(&visit.applied);
    return (struct queue_outcome){!ok, visit.again_ms};
}

struct controller *controller_new(struct cluster *cluster, const struct controller_type *type,
                                  void *context)
{
    struct controller *controller = xmalloc(sizeof *controller);
    *controller = (struct controller){.cluster = cluster, .type = type, .context = context};
    list_push_back(&cluster->controllers, &controller->link);
    /* Against a slow API server the low controllers always have work, and owners would starve. */
    unsigned height = cluster_is_remote(cluster) ? 0 : type->height;
    controller->queue = queue_new(cluster, height, work, controller);
    subscribe(controller, type->kind);
    for (size_t i = 0; i < type->owns.count; i++)
        subscribe(controller, type->owns.kinds[i]);
    for (size_t i = 0; i < type->watches.count; i++)
        subscribe(controller, type->watches.rows[i].kind);
    if (type->resync_on_config)
        controller->config = cluster_subscribe_config(cluster, on_config, controller);
    controller_enqueue_all(controller, NULL);
    return controller;
}

void controller_free(struct controller *controller)
{
    if (!controller)
        return;
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        cluster_unsubscribe(controller->kinds[kind]);
    cluster_unsubscribe(controller->config);
    list_remove(&controller->link);
    queue_free(controller->queue);
    tracker_fini(&controller->tracker);
    map_fini(&controller->own_versions);
    free(controller);
}

void pass_requeue_after(struct pass *pass, int64_t after_ms)
{
    struct visit *visit = visit_of(pass);
    after_ms = MAX(after_ms, 1);
    visit->again_ms = visit->again_ms ? MIN(visit->again_ms, after_ms) : after_ms;
}

void pass_track(struct pass *pass, enum kind_id kind, const char *ns, const char *name)
{
    if (!pass->controller)
        return;
    scoped(free_drop) char *key = cluster_key(kind, ns, name);
    subscribe(pass->controller, kind);
    tracker_add(&pass->controller->tracker, visit_of(pass)->key, kind, key);
}

json_t *pass_get(struct pass *pass, enum kind_id kind, const char *ns, const char *name)
{
    pass_track(pass, kind, ns, name);
    return cluster_get(pass->cluster, kind, ns, name);
}

json_t *pass_peek(struct pass *pass, enum kind_id kind, const char *ns, const char *name)
{
    pass_track(pass, kind, ns, name);
    return cluster_peek(pass->cluster, kind, ns, name);
}

void pass_event(struct pass *pass, const json_t *object, const char *type, const char *reason,
                const char *fmt, ...)
{
    if (pass_muted(pass))
        return;
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    cluster_event_record(pass->cluster, pass->controller->type->name, object, type, reason,
                         message);
}
