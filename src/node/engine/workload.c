/* Keeps the right number of pods of the right template. A sleeping workload is its key and its
 * packed plan: no tree, no timer. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "node/engine/state.h"
#include "node/spec/rollout.h"

enum {
    WAKE_LAPSE_MS = 10 * 1000,
    CAP_LAPSE_MS = 2000, /* ample for the autoscaler to hear that a pod gave way */
    RETRIAL_MS = 60 * 1000,
};

struct workload *workload_ensure(struct engine *engine, const char *key)
{
    struct workload *workload = map_get(&engine->workloads, key);
    if (workload)
        return workload;
    workload = xcalloc(1, sizeof *workload);
    workload->engine = engine;
    workload->key = map_put(&engine->workloads, key, workload);
    list_init(&workload->pods);
    list_init(&workload->touched);
    return workload;
}

void workload_free(struct workload *workload)
{
    standby_drop(workload);
    list_remove(&workload->touched);
    delay_free(workload->timer);
    json_decref(workload->packed);
    json_decref(workload->plan);
    map_remove(&workload->engine->workloads, workload->key);
    free(workload);
}

void workload_touch(struct workload *workload)
{
    if (list_empty(&workload->touched))
        list_push_back(&workload->engine->touched, &workload->touched);
    delay_start(workload->engine->pass_timer, 0);
}

static void on_timer(void *arg)
{
    workload_touch(arg);
}

static const json_t *open_plan(struct workload *workload)
{
    if (!workload->plan && workload->packed)
        workload->plan = plan_open(workload->packed);
    return workload->plan;
}

/* An object that was deleted and made again under its name has none of the earlier one's pods. */
static bool same_owner(const json_t *a, const json_t *b)
{
    return text_eq(obj_str(a, "ownerUID"), obj_str(b, "ownerUID")) &&
           text_eq(obj_str(a, "podUID"), obj_str(b, "podUID"));
}

static bool is_current(const struct pod *pod, const json_t *plan)
{
    return text_eq(obj_str(pod->plan, "hash"), obj_str(plan, "hash"));
}

static bool is_replica(const struct pod *pod)
{
    return !pod->stopping && !pod->nap.dismissed;
}

/* The autoscaler's write after a cold start does not wait for the disk, so a crash can lose it. */
static void repeat_wake(struct workload *workload)
{
    list_foreach(pod, &workload->pods, struct pod, link) {
        if (is_replica(pod) && pod_revision(pod)) {
            workload->awake_until_ms = clock_mono_ms() + WAKE_LAPSE_MS;
            engine_post_found_awake(workload->engine, pod_namespace(pod), pod_revision(pod));
            return;
        }
    }
}

void workload_set(struct workload *workload, json_t *packed, int replicas)
{
    if (replicas > workload->replicas || !packed)
        workload->awake_until_ms = 0; /* spec.replicas has caught up */
    if (replicas != workload->replicas)
        workload->capped_until_ms = 0;
    workload->replicas = replicas;
    workload_touch(workload);
    if (!workload->adopted && obj_equal(packed, workload->packed))
        return;
    if (workload->adopted && packed && replicas == 0)
        repeat_wake(workload);
    workload->adopted = false;

    json_auto_t *before = take(workload->plan);
    json_decref(workload->packed);
    workload->packed = json_incref(packed);
    if (packed)
        standby_renew(workload);
    else
        standby_drop(workload);
    list_foreach(pod, &workload->pods, struct pod, link) {
        if (!open_plan(workload) || !same_owner(pod->plan, workload->plan))
            pod_stop(pod);
        else if (is_current(pod, workload->plan))
            pod_replan(pod, workload->plan);
    }
    if (obj_get(before, "share.onTrial") && !obj_get(workload->plan, "share.onTrial"))
        workload->proven_ms = clock_mono_ms();
    arbiter_wake(workload->engine);
    /* A bare Pod runs once, and from now, so that a request to stop it always finds it. */
    if (workload->key[0] == WORKLOAD_POD && packed && !workload->engine->stopping &&
        !(before && same_owner(before, open_plan(workload))) && open_plan(workload))
        pod_start(workload);
}

/* A new revision that gives way has failed its trial. Its autoscaler is not told, which leaves it
 * to run into its progress deadline. */
void workload_note_yield(struct pod *pod)
{
    struct workload *workload = pod->workload;
    const struct node_hooks *hooks = &pod->engine->hooks;
    int left = 0;
    list_foreach(other, &workload->pods, struct pod, link)
        left += other != pod && is_replica(other) && other->room.holds && !other->room.wants;
    bool requested = hooks->waiting_since(hooks->arg, pod_namespace(pod), pod_revision(pod));
    int64_t now_ms = clock_mono_ms();
    workload->given_up = obj_get(pod->plan, "share.onTrial") != NULL;
    workload->cap = MAX(left, requested);
    workload->capped_until_ms = now_ms + (workload->given_up ? RETRIAL_MS : CAP_LAPSE_MS);
    workload->awake_until_ms = requested ? now_ms + WAKE_LAPSE_MS : 0;
    if (!workload->given_up)
        engine_post_yield(pod->engine, pod_namespace(pod), pod_revision(pod), left);
    workload_touch(workload);
}

/* The lower, the sooner it is stopped: unscheduled, unready, idle, and then the least busy. */
static uint64_t worth(const struct pod *pod, bool available)
{
    const struct node_hooks *hooks = &pod->engine->hooks;
    if (!pod->conditions[POD_CONDITION_READY])
        return pod->stage == POD_UNSCHEDULED || pod->room.wants ? 0 : pod->failure_reason ? 1 : 2;
    uint64_t load = pod->announced
                        ? hooks->load(hooks->arg, pod_namespace(pod), pod_revision(pod), pod->name)
                        : 0;
    return 3 + available + 2 * load;
}

/* How long until the pod counts as available: 0 if it does, and -1 if it is not ready. */
static int64_t available_in_ms(const struct pod *pod, const json_t *plan)
{
    if (!pod->conditions[POD_CONDITION_READY])
        return -1;
    int64_t min_ready_ms = 1000 * obj_int(plan, "minReadySeconds", 0);
    int64_t ready_for_ms = MAX(clock_wall_ms() - pod->condition_ms[POD_CONDITION_READY], 0);
    return MAX(min_ready_ms - ready_for_ms, 0);
}

struct candidate {
    struct pod *pod;
    uint64_t worth;
    size_t age_rank;
};

/* Of equals, the newest goes first. */
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->worth != b->worth)
        return a->worth < b->worth ? -1 : 1;
    return a->age_rank > b->age_rank ? -1 : 1;
}

static void stop_some(struct workload *workload, bool current, int count, int out_of)
{
    if (count == 0)
        return;
    scoped(free_drop) struct candidate *candidates = xcalloc(out_of, sizeof *candidates);
    size_t found = 0;
    list_foreach(pod, &workload->pods, struct pod, link) {
        if (!is_replica(pod) || is_current(pod, workload->plan) != current)
            continue;
        bool available = available_in_ms(pod, workload->plan) == 0;
        candidates[found] = (struct candidate){pod, worth(pod, available), found};
        found++;
    }
    qsort(candidates, found, sizeof *candidates, compare_candidates);
    for (size_t i = 0; i < found && i < (size_t)count; i++) {
        struct pod *pod = candidates[i].pod;
        bool last = i + 1 == found;
        if (current && nap_possible(pod) && (last || pod->nap.stage == NAP_RESTING))
            nap_dismiss(pod);
        else
            pod_stop(pod);
    }
}

static void add_pod(struct workload *workload)
{
    list_foreach(pod, &workload->pods, struct pod, link) {
        if (pod->nap.dismissed && !pod->stopping) {
            nap_rouse(pod);
            return;
        }
    }
    if (!obj_get(workload->plan, "refusal"))
        pod_start(workload);
}

/* Returns `next_ms`, or the time until a pod becomes available if that is less. */
static int64_t scale(struct workload *workload, int replicas, int64_t next_ms)
{
    const json_t *plan = workload->plan;
    struct rollout_counts counts = {0};
    list_foreach(pod, &workload->pods, struct pod, link) {
        bool current = is_current(pod, plan);
        int64_t wait_ms = available_in_ms(pod, plan);
        if (pod->nap.dismissed && !pod->stopping && (!current || !nap_possible(pod)))
            pod_stop(pod);
        if (!is_replica(pod)) {
            counts.old_stopping += !current;
            continue;
        }
        *(current ? &counts.current : &counts.old) += 1;
        *(current ? &counts.current_available : &counts.old_available) += wait_ms == 0;
        if (wait_ms > 0)
            next_ms = MIN(next_ms, wait_ms);
    }

    struct rollout_step step = rollout_step(obj_get(plan, "strategy"), replicas, counts);
    if (counts.old && obj_bool(plan, "paused", false))
        step = (struct rollout_step){0};
    stop_some(workload, true, step.stop_current, counts.current);
    stop_some(workload, false, step.stop_old, counts.old);
    for (int i = 0; i < step.start; i++)
        add_pod(workload);
    return next_ms;
}

static void pass(struct workload *workload)
{
    list_remove(&workload->touched);
    int64_t awake_ms = workload->awake_until_ms - clock_mono_ms();
    int64_t next_ms = awake_ms > 0 ? awake_ms : INT64_MAX;
    int replicas = MAX(workload->replicas, awake_ms > 0);
    int64_t capped_ms = workload->capped_until_ms - clock_mono_ms();
    if (capped_ms > 0 && replicas > workload->cap) {
        replicas = workload->cap;
        next_ms = MIN(next_ms, capped_ms);
    }
    bool in_use = replicas > 0 || !list_empty(&workload->pods);

    if (in_use && !workload->engine->stopping && open_plan(workload) &&
        workload->key[0] == WORKLOAD_DEPLOYMENT)
        next_ms = scale(workload, replicas, next_ms);
    if (next_ms == INT64_MAX) {
        delay_free(take(workload->timer));
    } else {
        if (!workload->timer)
            workload->timer = delay_new(&workload->engine->thread.loop, on_timer, workload);
        delay_start(workload->timer, next_ms);
    }
    if (!in_use && workload->served && open_plan(workload))
        standby_offer(workload);
    workload->served = workload->served && in_use;
    if (!in_use && workload->packed)
        json_decref(take(workload->plan));
    else if (!in_use)
        workload_free(workload);
}

/* Callers fail at once, unless some pod is still on its way up. */
static void repeat_failure(struct workload *workload)
{
    const struct node_hooks *hooks = &workload->engine->hooks;
    const json_t *plan = workload->plan, *refusal = obj_get(plan, "refusal");
    struct pod *failed = NULL;
    list_foreach(pod, &workload->pods, struct pod, link) {
        if (!pod->stopping && !pod->failure_reason)
            return;
        if (!pod->stopping)
            failed = pod;
    }
    if (failed)
        pod_repeat_failure(failed);
    else if (refusal && obj_str(plan, "revision") && !workload->engine->stopping)
        hooks->failed(hooks->arg, obj_str(plan, "namespace"), obj_str(plan, "revision"),
                      obj_str(refusal, "reason"), obj_str(refusal, "message"));
}

void workload_wake(struct workload *workload)
{
    /* Also while spec.replicas is above zero, since its change to zero may be on its way. */
    workload->awake_until_ms = clock_mono_ms() + WAKE_LAPSE_MS;
    workload->capped_until_ms = 0;
    workload->given_up = false;
    arbiter_reconsider(workload->engine);
    pass(workload);
    repeat_failure(workload);
}

void workloads_pass(void *arg)
{
    struct engine *engine = arg;
    if (engine->room_changed) {
        engine->room_changed = false;
        map_foreach(entry, &engine->pods) {
            struct pod *pod = entry->value;
            if (pod->stage == POD_UNSCHEDULED && !pod->room.wants)
                pod_advance(pod);
        }
    }
    for (struct workload *next; (next = list_first(&engine->touched, struct workload, touched));)
        pass(next);
}
