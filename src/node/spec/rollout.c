#include "node/spec/rollout.h"

#include "api/condition.h"
#include "api/napping.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define PROGRESSING "Progressing"
#define COMPLETE "NewReplicaSetAvailable"
#define TIMED_OUT "ProgressDeadlineExceeded"

/* A count, or a percentage of the replicas; 25% if absent. */
static int share(const json_t *value, int replicas, bool round_up)
{
    if (json_is_integer(value))
        return (int)MIN(MAX(json_integer_value(value), 0), replicas);
    uint64_t percent = 25;
    struct slice text = slice_of(json_string_value(value));
    if (text.len && !slice_to_u64(slice_cut(&text, '%'), 100, &percent))
        percent = 100;
    return (int)((percent * replicas + (round_up ? 99 : 0)) / 100);
}

static bool recreates(const json_t *strategy)
{
    return text_eq(obj_str(strategy, "type"), "Recreate");
}

static int max_surge(const json_t *strategy, int replicas)
{
    return share(obj_get(strategy, "rollingUpdate.maxSurge"), replicas, true);
}

static int max_unavailable(const json_t *strategy, int replicas)
{
    if (recreates(strategy))
        return 0;
    int count = share(obj_get(strategy, "rollingUpdate.maxUnavailable"), replicas, false);
    return count == 0 && max_surge(strategy, replicas) == 0 ? MIN(1, replicas) : count;
}

struct rollout_step rollout_step(const json_t *strategy, int replicas, struct rollout_counts counts)
{
    struct rollout_step step = {.stop_current = MAX(counts.current - replicas, 0)};
    int missing = MAX(replicas - counts.current, 0);
    if (recreates(strategy)) {
        step.stop_old = counts.old;
        step.start = counts.old + counts.old_stopping ? 0 : missing;
        return step;
    }
    /* An old pod that is not available goes first, but only while the rest could keep the
     * promise; a starting one may be all that a waking service has. */
    int keep = replicas - max_unavailable(strategy, replicas);
    int available = MIN(counts.current_available, replicas);
    step.stop_old = MIN(counts.old, MAX(counts.old + available - keep, 0));
    if (counts.old_available == 0 && counts.current == 0)
        step.stop_old = counts.old;
    int room =
        replicas + max_surge(strategy, replicas) - counts.current - counts.old + step.stop_old;
    step.start = MIN(missing, MAX(room, 0));
    return step;
}

struct tally {
    int64_t replicas, updated, ready, available, updated_ready, updated_available;
    int64_t next_change_ms;
};

static void wish(struct tally *tally, int64_t after_ms)
{
    tally->next_change_ms =
        tally->next_change_ms < 0 ? after_ms : MIN(tally->next_change_ms, after_ms);
}

json_t *rollout_pod_summary(const json_t *pod)
{
    const json_t *ready =
        condition_is_true(pod, CONDITION_READY) ? condition_get(pod, CONDITION_READY) : NULL;
    /* One that naps is no more a replica than one that has failed. */
    bool failed = text_eq(obj_str(pod, "status.phase"), "Failed") ||
                  text_eq(obj_str(pod, "status.reason"), REASON_NAPPING);
    /* clang-format off */
    return json_pack("{s:{s:s*, s:{s:s*}}, s:{s:s*, s:[o*]}}",
        "metadata", "deletionTimestamp", obj_str(pod, "metadata.deletionTimestamp"),
                    "labels", LABEL_TEMPLATE_HASH, obj_label(pod, LABEL_TEMPLATE_HASH),
        "status", "phase", failed ? "Failed" : NULL,
                  "conditions", json_deep_copy(ready));
    /* clang-format on */
}

static struct tally count_pods(const json_t *deployment, const json_t *pods, const char *hash,
                               int64_t now_ms)
{
    struct tally tally = {.next_change_ms = -1};
    int64_t min_ready_ms = 1000 * obj_int(deployment, "spec.minReadySeconds", 0);
    obj_each(pod, pods) {
        if (obj_deleting(pod) || text_eq(obj_str(pod, "status.phase"), "Failed"))
            continue;
        bool updated = text_eq(obj_label(pod, LABEL_TEMPLATE_HASH), hash);
        bool ready = condition_is_true(pod, CONDITION_READY);
        int64_t wait_ms =
            min_ready_ms ? condition_since_ms(pod, CONDITION_READY) + min_ready_ms - now_ms : 0;
        tally.replicas++;
        tally.updated += updated;
        tally.ready += ready;
        tally.available += ready && wait_ms <= 0;
        tally.updated_ready += updated && ready;
        tally.updated_available += updated && ready && wait_ms <= 0;
        if (ready && wait_ms > 0)
            wish(&tally, wait_ms);
    }
    return tally;
}

/* lastUpdateTime moves with any field, or when `touch` says so. */
static void put(json_t *deployment, const char *type, bool status, const char *reason,
                const char *message, bool touch, int64_t now_ms)
{
    touch = touch || !text_eq(condition_reason(deployment, type), reason) ||
            !text_eq(condition_message(deployment, type), message);
    json_auto_t *before = json_incref(obj_get(condition_get(deployment, type), "lastUpdateTime"));
    json_t *condition = condition_put(deployment, type, status ? CONDITION_TRUE : CONDITION_FALSE,
                                      reason, message, now_ms);
    obj_set(condition, "lastUpdateTime",
            touch || !before ? json_string(time_format(now_ms).text) : json_incref(before));
}

static void put_progress(json_t *deployment, const char *hash, bool status, const char *reason,
                         const char *what, bool touch, int64_t now_ms)
{
    scoped(free_drop) char *message =
        xasprintf("Template \"%s-%s\" %s.", obj_name(deployment), hash, what);
    put(deployment, PROGRESSING, status, reason, message, touch, now_ms);
}

/* As in Kubernetes, the deadline is about rolling a template out, and not about scaling it later.
 * Unlike there, scaling to zero does not wipe out a missed deadline. */
static void update_progress(json_t *deployment, struct tally *tally, const char *hash,
                            int64_t now_ms)
{
    const char *reason = condition_reason(deployment, PROGRESSING);
    bool same_template = strstr(condition_message(deployment, PROGRESSING), hash) != NULL;
    int64_t wanted = obj_int(deployment, "spec.replicas", 1);
    bool complete = tally->updated_available >= wanted && tally->replicas == tally->updated;
    bool advanced = !same_template ||
                    tally->updated > obj_int(deployment, "status.updatedReplicas", 0) ||
                    tally->available > obj_int(deployment, "status.availableReplicas", 0);

    if (same_template && (text_eq(reason, COMPLETE) ||
                          (text_eq(reason, TIMED_OUT) && tally->updated_available == 0)))
        return;
    if (complete) {
        put_progress(deployment, hash, true, COMPLETE, "has successfully progressed", false,
                     now_ms);
        return;
    }
    if (advanced)
        put_progress(deployment, hash, true, "ReplicaSetUpdated", "is progressing", true, now_ms);
    else if (text_eq(reason, TIMED_OUT))
        return;

    int64_t since_ms = now_ms;
    time_parse(obj_str(condition_get(deployment, PROGRESSING), "lastUpdateTime"), &since_ms);
    /* The stored time is cut to a whole second. */
    int64_t left_ms =
        since_ms + 1000 * obj_int(deployment, "spec.progressDeadlineSeconds", 600) + 1000 - now_ms;
    if (left_ms > 0)
        wish(tally, left_ms);
    else
        put_progress(deployment, hash, false, TIMED_OUT, "has timed out progressing", false,
                     now_ms);
}

void rollout_restart_deadline(json_t *deployment, int64_t stepped_ms, int64_t now_ms)
{
    json_t *progress = (json_t *)condition_get(deployment, PROGRESSING);
    int64_t since_ms;
    if (stepped_ms && condition_is_true(deployment, PROGRESSING) &&
        !text_eq(obj_str(progress, "reason"), COMPLETE) &&
        time_parse(obj_str(progress, "lastUpdateTime"), &since_ms) &&
        (since_ms < stepped_ms || since_ms > now_ms))
        obj_set_str(progress, "lastUpdateTime", time_format(stepped_ms).text);
}

static void set_count(json_t *deployment, const char *path, int64_t count)
{
    obj_set(deployment, path, count > 0 ? json_integer(count) : NULL);
}

int64_t rollout_update_status(json_t *deployment, const json_t *pods, const char *hash,
                              const json_t *refusal, int64_t now_ms)
{
    struct tally tally = count_pods(deployment, pods, hash, now_ms);
    int wanted = (int)obj_int(deployment, "spec.replicas", 1);

    if (obj_bool(deployment, "spec.paused", false))
        condition_put(deployment, PROGRESSING, CONDITION_UNKNOWN, "DeploymentPaused",
                      "Deployment is paused", now_ms);
    else
        update_progress(deployment, &tally, hash, now_ms);

    bool enough =
        tally.available >= wanted - max_unavailable(obj_get(deployment, "spec.strategy"), wanted);
    put(deployment, "Available", enough,
        enough ? "MinimumReplicasAvailable" : "MinimumReplicasUnavailable",
        enough ? "Deployment has minimum availability."
               : "Deployment does not have minimum availability.",
        false, now_ms);

    /* A refusal that was met stays in sight after a scale to zero, for as long as it holds. */
    if (refusal && (tally.updated < wanted || condition_get(deployment, "ReplicaFailure")))
        put(deployment, "ReplicaFailure", true, obj_str(refusal, "reason"),
            obj_str(refusal, "message"), false, now_ms);
    else
        condition_remove(deployment, "ReplicaFailure");

    set_count(deployment, "status.observedGeneration", obj_generation(deployment));
    set_count(deployment, "status.replicas", tally.replicas);
    set_count(deployment, "status.updatedReplicas", tally.updated);
    set_count(deployment, "status.readyReplicas", tally.ready);
    set_count(deployment, "status.availableReplicas", tally.available);
    set_count(deployment, "status.unavailableReplicas", wanted - tally.available);
    return tally.next_change_ms;
}

json_t *rollout_template_status(const json_t *deployment, const json_t *pods, const char *hash,
                                int64_t now_ms)
{
    struct tally tally = count_pods(deployment, pods, hash, now_ms);
    json_t *status = json_object();
    obj_set(status, "replicas", json_integer(tally.updated));
    set_count(status, "readyReplicas", tally.updated_ready);
    set_count(status, "availableReplicas", tally.updated_available);
    return status;
}
