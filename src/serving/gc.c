/* gc.c: deletes the old Revisions of a Configuration, by the rules of config-gc. */
#include <stdlib.h>
#include <strings.h>

#include "api/config.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "serving/configuration.h"
#include "serving/reconcilers.h"

struct candidate {
    const json_t *revision;
    int64_t last_active_ms;
};

static bool is_collectable(const json_t *revision)
{
    return text_eq(obj_label(revision, LABEL_ROUTING_STATE), ROUTING_STATE_RESERVE) &&
           strcasecmp(obj_annotation(revision, ANNOTATION_NO_GC) ?: "", "true") != 0;
}

/* The latest created Revision would only be created again. */
static bool is_latest(const json_t *configuration, const json_t *revision)
{
    return text_eq(obj_str(configuration, "status.latestReadyRevisionName"), obj_name(revision)) ||
           text_eq(obj_str(configuration, "status.latestCreatedRevisionName"), obj_name(revision));
}

static int64_t last_active_ms(const json_t *revision)
{
    int64_t ms = 0;
    return time_parse(obj_annotation(revision, ANNOTATION_ROUTING_STATE_MODIFIED), &ms)
               ? ms
               : obj_created_ms(revision);
}

static int compare_age(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int64_t difference = a->last_active_ms - b->last_active_ms;
    if (difference == 0)
        difference =
            configuration_generation_of(a->revision) - configuration_generation_of(b->revision);
    return (difference > 0) - (difference < 0);
}

/* When the candidate is past both retain times. */
static int64_t stale_at_ms(const struct config_gc *gc, const struct candidate *candidate)
{
    bool by_creation = gc->retain_since_create_ms != CONFIG_DISABLED;
    bool by_activity = gc->retain_since_last_active_ms != CONFIG_DISABLED;
    if (!by_creation && !by_activity)
        return INT64_MAX;
    return MAX(by_creation ? obj_created_ms(candidate->revision) + gc->retain_since_create_ms : 0,
               by_activity ? candidate->last_active_ms + gc->retain_since_last_active_ms : 0);
}

static bool wants_pods(const json_t *revision)
{
    return obj_int(revision, "status.desiredReplicas", 0) > 0;
}

/* Requests that were in its queue when traffic moved on wait for up to timeoutSeconds, and would
 * be turned away. Stored times are cut to a whole second. */
static int64_t unused_at_ms(const struct candidate *candidate)
{
    int64_t timeout_s = obj_int(candidate->revision, "spec.timeoutSeconds", 0);
    return wants_pods(candidate->revision) ? candidate->last_active_ms + (timeout_s + 1) * 1000 : 0;
}

/* One that is still in use goes later, and no other goes in its place. */
static bool delete_candidate(struct pass *pass, struct candidate *candidate, struct err *err)
{
    int64_t wait_ms = unused_at_ms(candidate) - pass->now_ms;
    const char *name = obj_name(take(candidate->revision));
    if (wait_ms <= 0)
        return cluster_remove(pass->cluster, KIND_REVISION, pass->ns, name, err);
    pass_requeue_after(pass, wait_ms);
    return true;
}

/* `candidates` are sorted, the longest inactive first. */
static bool collect(struct pass *pass, struct candidate *candidates, int64_t count, struct err *err)
{
    const struct config_gc *gc = &pass->config->gc;
    int64_t left = count, next_ms = INT64_MAX;
    for (int64_t i = 0; i < count && left > gc->min_non_active; i++) {
        int64_t stale_ms = stale_at_ms(gc, &candidates[i]);
        if (stale_ms > pass->now_ms) {
            next_ms = MIN(next_ms, stale_ms);
            continue;
        }
        if (!delete_candidate(pass, &candidates[i], err))
            return false;
        left--;
    }
    int64_t max = gc->max_non_active == CONFIG_DISABLED ? INT64_MAX : gc->max_non_active;
    for (int64_t i = 0; i < count && left > max; i++) {
        if (!candidates[i].revision)
            continue;
        if (!delete_candidate(pass, &candidates[i], err))
            return false;
        left--;
    }
    if (left > gc->min_non_active && next_ms != INT64_MAX)
        pass_requeue_after(pass, next_ms - pass->now_ms);
    return true;
}

static bool reconcile(struct pass *pass, json_t *configuration, struct err *err)
{
    /* There is at most one Revision for each generation, so most passes read none. */
    if (!obj_observed(configuration) ||
        obj_generation(configuration) <= pass->config->gc.min_non_active)
        return true;

    json_auto_t *revisions = cluster_list_owned(pass->cluster, KIND_REVISION, configuration);
    scoped(free_drop) struct candidate *candidates =
        xcalloc(json_array_size(revisions) + 1, sizeof *candidates);
    size_t count = 0;
    obj_each(revision, revisions)
        if (is_collectable(revision) && !is_latest(configuration, revision) &&
            !obj_deleting(revision))
            candidates[count++] = (struct candidate){revision, last_active_ms(revision)};
    qsort(candidates, count, sizeof *candidates, compare_age);
    return collect(pass, candidates, (int64_t)count, err);
}

static void on_revision(struct controller *controller, void *context,
                        const struct cluster_change *change)
{
    (void)context;
    const char *name = obj_label(change->after, LABEL_CONFIGURATION);
    if (name && is_collectable(change->after) &&
        (!is_collectable(change->before) ||
         (wants_pods(change->before) && !wants_pods(change->after))))
        controller_enqueue(controller, change->ns, name);
}

const struct controller_type gc_controller = {
    .name = "revision-gc",
    .kind = KIND_CONFIGURATION,
    .height = HEIGHT_TIDYING,
    .edits_only_status = true,
    .reconcile = reconcile,
    .resync_on_config = true,
    .watches = CONTROLLER_WATCHES({KIND_REVISION, .map = on_revision}),
};
