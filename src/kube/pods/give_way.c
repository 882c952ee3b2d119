/* One pod gives way at a time for each kind of device, and only on a node whose idle pods together
 * hold as many as are wanted, so a pod that can never fit displaces nobody. */
#include "kube/pods/give_way.h"

#include "api/condition.h"
#include "api/object.h"
#include "api/scaling.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/controller.h"
#include "kube/pods/shrink.h"
#include "kube/pods/standing.h"

enum {
    LOOK_AGAIN_MS = 1000,
    /* After a holder has gone, for the scheduler to try the waiting pod again. */
    SCHEDULER_MS = 3000,
};

struct give_way {
    struct give_way_options options;
    struct controller *controller;
    json_t *quiet_until; /* a device's name to a wall time in milliseconds */
};

struct search {
    const char *device;
    json_t *holders;
};

static bool add_holder(void *arg, const struct cluster_item *item)
{
    const struct search *search = arg;
    if (!memmem(item->bytes.data, item->bytes.len, search->device, strlen(search->device)))
        return true;
    scoped(err_fini) struct err err = {0};
    json_auto_t *pod = obj_parse(item->bytes, &err);
    if (obj_str(pod, "spec.nodeName") && standing_devices(pod, search->device) &&
        (standing_live(pod) || obj_deleting(pod)))
        json_array_append(search->holders, pod);
    return true;
}

/* The pods that the revision would be left with, or -1 if it must keep all that it has. */
static int32_t pods_after(struct pass *pass, const json_t *pod)
{
    const char *ns = obj_namespace(pod);
    json_auto_t *pa =
        cluster_get(pass->cluster, KIND_POD_AUTOSCALER, ns, obj_label(pod, LABEL_REVISION));
    struct scaling scaling;
    scaling_parse(pass->config, obj_annotations(pa), 0, &scaling, NULL);
    bool reachable = !text_eq(obj_str(pa, "spec.reachability"), "Unreachable");
    int32_t least = MAX(reachable ? scaling.min_scale : 0, !scaling.scale_to_zero);
    int32_t left = (int32_t)obj_int(pa, "status.desiredScale", 0) - 1;
    if (scaling.class != SCALING_KPA || !condition_is_true(pa, "ScaleTargetInitialized"))
        return -1;
    return left >= least ? left : -1;
}

/* Nodes are not read, so a holder's node is known to suit only a waiter that asks no more of it. */
static bool suits(const json_t *holder, const json_t *waiter)
{
    static const char *const paths[] = {"spec.nodeSelector", "spec.affinity.nodeAffinity"};
    for (size_t i = 0; i < countof(paths); i++)
        if (obj_get(waiter, paths[i]) &&
            !obj_equal(obj_get(waiter, paths[i]), obj_get(holder, paths[i])))
            return false;
    return true;
}

static bool is_idle(struct pass *pass, const json_t *pod, const json_t *waiter)
{
    const struct pods_hooks *hooks = ((struct give_way *)pass->context)->options.pods;
    const char *revision = obj_label(pod, LABEL_REVISION);
    int64_t stay_ms = pass->now_ms - condition_since_ms(pod, CONDITION_READY);
    return standing_live(pod) && condition_is_true(pod, CONDITION_READY) &&
           stay_ms >= pass->config->autoscaler.least_stay_ms &&
           !text_eq(obj_label(pod, LABEL_REVISION_UID), obj_label(waiter, LABEL_REVISION_UID)) &&
           suits(pod, waiter) && pods_after(pass, pod) >= 0 &&
           !hooks->load(hooks->arg, obj_namespace(pod), revision, obj_name(pod));
}

static int64_t held_on_node(const json_t *pods, const json_t *pod, const char *device)
{
    int64_t count = 0;
    obj_each(other, pods)
        if (text_eq(obj_str(other, "spec.nodeName"), obj_str(pod, "spec.nodeName")))
            count += standing_devices(other, device);
    return count;
}

static const json_t *longest_idle(struct pass *pass, const struct search *search,
                                  const json_t *waiter)
{
    const struct give_way_options *options = &((struct give_way *)pass->context)->options;
    json_auto_t *idle = json_array();
    obj_each(pod, search->holders)
        if (is_idle(pass, pod, waiter))
            json_array_append(idle, pod);
    const json_t *chosen = NULL;
    int64_t chosen_ms = INT64_MAX;
    obj_each(pod, idle) {
        int64_t used_ms = options->last_used_ms(options->arg, obj_namespace(pod),
                                                obj_label(pod, LABEL_REVISION), obj_name(pod));
        if (used_ms < chosen_ms &&
            held_on_node(idle, pod, search->device) >= standing_devices(waiter, search->device)) {
            chosen = pod;
            chosen_ms = used_ms;
        }
    }
    return chosen;
}

/* One that is overdue, as on a lost node, makes no room. */
static bool is_leaving(const json_t *pod, int64_t now_ms)
{
    int64_t due_ms = 0;
    if (time_parse(obj_str(pod, "metadata.deletionTimestamp"), &due_ms))
        return now_ms < due_ms;
    return obj_annotation(pod, ANNOTATION_DRAINING) != NULL;
}

static bool reconcile(struct pass *pass, json_t *waiter, struct err *err)
{
    struct give_way *give_way = pass->context;
    const char *device = standing_awaited_device(waiter);
    pass_requeue_after(pass, LOOK_AGAIN_MS);
    json_auto_t *holders = json_array();
    struct search search = {device, holders};
    cluster_scan(pass->cluster, &(struct cluster_query){.kind = KIND_POD}, add_holder, &search);
    obj_each(pod, holders)
        if (is_leaving(pod, pass->now_ms))
            json_object_set_new(give_way->quiet_until, device,
                                json_integer(pass->now_ms + SCHEDULER_MS));
    if (pass->now_ms < json_integer_value(json_object_get(give_way->quiet_until, device)))
        return true;

    const json_t *pod = longest_idle(pass, &search, waiter);
    if (!pod)
        return true;
    if (!shrink_choose(pass->cluster, pod, err))
        return false;
    const char *ns = obj_namespace(pod), *revision = obj_label(pod, LABEL_REVISION);
    log_note("autoscaler", "%s/%s: the idle pod %s gives its %s to %s/%s", ns, revision,
             obj_name(pod), device, pass->ns, pass->name);
    give_way->options.yield(give_way->options.arg, ns, revision, pods_after(pass, pod));
    return true;
}

static bool accepts(const json_t *pod)
{
    return standing_awaited_device(pod) && !obj_annotation(pod, ANNOTATION_DRAINING);
}

static const struct controller_type controller_type = {
    .name = "give-way",
    .kind = KIND_POD,
    .reconcile = reconcile,
    .accepts = accepts,
};

struct give_way *give_way_new(struct cluster *cluster, const struct give_way_options *options)
{
    struct give_way *give_way = xmalloc(sizeof *give_way);
    *give_way = (struct give_way){*options, controller_new(cluster, &controller_type, give_way),
                                  json_object()};
    return give_way;
}

void give_way_free(struct give_way *give_way)
{
    controller_free(give_way->controller);
    json_decref(give_way->quiet_until);
    free(give_way);
}
