/* A revision's pod on its way out of service and back, without being stopped:
 *
 *     AWAKE → DRAINING → SLEEP_HOOK → FREEZING → RESTING → THAWING → WAKE_HOOK → AWAKE
 *
 * A step that the revision has not asked for is skipped. A step that fails stops the pod, and the
 * workload starts another if one is wanted. Giving way to another pod begins the same: a drain that
 * no deadline cuts, and that can be taken back. */
#include <sys/sysinfo.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "node/engine/state.h"

enum {
    SETTLE_MS = 100, /* after a nap, the requests that waited go before the probes */
};

static bool is_sound(const struct pod *pod)
{
    pod_each_container(container, pod)
        if (container->role != CONTAINER_INIT && !health_ready(container))
            return false;
    return pod->announced;
}

bool nap_possible(const struct pod *pod)
{
    return napping_enabled(&pod->nap.settings) && is_sound(pod) &&
           !obj_get(pod->plan, "share.unreachable");
}

bool nap_is_near(const struct pod *pod)
{
    return !pod->stopping && !pod->nap.then_stop && pod->nap.stage != NAP_AWAKE;
}

bool nap_is_quiet(const struct pod *pod)
{
    const struct nap *nap = &pod->nap;
    return nap->stage > NAP_DRAINING ||
           (nap->stage == NAP_AWAKE && nap->timer && delay_armed(nap->timer));
}

static void fail(struct pod *pod, const char *reason, const char *cause)
{
    report_event(pod, "Warning", reason, "%s; the pod is stopped, and a new one starts when needed",
                 cause);
    pod_stop(pod);
    pod_hurry(pod);
}

static void on_timer(void *arg);

static void arm(struct pod *pod, int64_t after_ms)
{
    if (!pod->nap.timer)
        pod->nap.timer = delay_new(&pod->engine->thread.loop, on_timer, pod);
    delay_start(pod->nap.timer, MAX(after_ms, 0));
}

static void enter(struct pod *pod, enum nap_stage stage)
{
    pod->nap.stage = stage;
    if (pod->nap.timer)
        delay_stop(pod->nap.timer);
    adopt_note(pod); /* before the step, so that no server takes a sleeper for a pod that serves */
}

/* Resting */

static void on_reclaimed(void *arg, const struct err *failure)
{
    struct pod *pod = arg;
    pod->nap.call = NULL;
    if (failure)
        report_event(pod, "Warning", "ReclaimFailed", "%s", failure->message);
    else
        report_event(pod, "Normal", "PagedOut", "The frozen pod's memory went to swap");
}

/* Without swap the kernel could take only the program's files, which would just slow the thaw. */
static bool has_swap(struct pod *pod)
{
    static const char advice[] = "This machine has no swap, so a frozen pod keeps its memory";
    struct sysinfo machine = {0};
    if (sysinfo(&machine) == 0 && machine.totalswap)
        return true;
    if (!pod->nap.ends_ms)
        report_event(pod, "Warning", "NoSwap", advice);
    if (!pod->engine->warned_of_swap)
        log_warn("node", advice);
    pod->engine->warned_of_swap = true;
    return false;
}

static void rest(struct pod *pod)
{
    struct nap *nap = &pod->nap;
    enter(pod, NAP_RESTING);
    room_lend(pod);
    nap->reclaim_due = nap->frozen && has_swap(pod);
    nap->ends_ms = clock_mono_ms() + nap->settings.limit_ms;
    arm(pod,
        MIN(nap->settings.limit_ms, nap->reclaim_due ? nap->settings.reclaim_after_ms : INT64_MAX));
}

static void on_resting_timer(struct pod *pod)
{
    struct nap *nap = &pod->nap;
    int64_t left_ms = nap->ends_ms - clock_mono_ms();
    if (left_ms <= 0 && nap->dismissed) {
        pod_stop(pod);
        return;
    }
    if (nap->reclaim_due && nap->dismissed)
        nap->call = keeper_pod_reclaim(pod->sandbox, on_reclaimed, pod);
    nap->reclaim_due = false;
    arm(pod, left_ms > 0 ? left_ms : nap->settings.limit_ms);
}

static void on_frozen(void *arg, const struct err *failure)
{
    struct pod *pod = arg;
    pod->nap.call = NULL;
    if (failure) {
        fail(pod, "FreezeFailed", failure->message);
        return;
    }
    rest(pod);
    pod_advance(pod);
}

/* Hooks */

static void after_hook(struct pod *pod)
{
    struct nap *nap = &pod->nap;
    if (nap->stage == NAP_WAKE_HOOK) {
        enter(pod, NAP_AWAKE);
        arm(pod, SETTLE_MS);
    } else if (nap->settings.freeze) {
        enter(pod, NAP_FREEZING);
        nap->frozen = true;
        nap->call = keeper_pod_freeze(pod->sandbox, on_frozen, pod);
    } else {
        rest(pod);
    }
}

static void on_called(void *arg, enum probe_outcome outcome, const char *cause);

/* The plan may be replaced between two calls, so the hook is read anew for each. */
static bool find_call(const struct nap *nap, struct napping_call *call)
{
    struct slice hook =
        slice_of(nap->stage == NAP_SLEEP_HOOK ? nap->settings.sleep_hook : nap->settings.wake_hook);
    for (size_t i = 0; i <= nap->calls_made; i++)
        if (!napping_next_call(&hook, call))
            return false;
    return true;
}

static void call_next(struct pod *pod)
{
    struct nap *nap = &pod->nap;
    struct napping_call call;
    if (!find_call(nap, &call)) {
        after_hook(pod);
        return;
    }
    json_auto_t *handler =
        json_pack("{s:{s:s%, s:s%, s:s%}}", "httpGet", "method", call.method.data, call.method.len,
                  "path", call.target.data, call.target.len, "body", call.body.data, call.body.len);
    const struct check_target target = {.ip = pod->identity.ip, .default_port = pod->serving_port};
    nap->hook = check_start(&pod->engine->checker, handler, &target, nap->settings.hook_timeout_ms,
                            on_called, pod);
}

static void on_called(void *arg, enum probe_outcome outcome, const char *cause)
{
    struct pod *pod = arg;
    struct nap *nap = &pod->nap;
    struct napping_call call;
    nap->hook = NULL;
    if (outcome != PROBE_PASSED && find_call(nap, &call)) {
        scoped(free_drop) char *text =
            xasprintf("%.*s %.*s: %s", SLICE_ARG(call.method), SLICE_ARG(call.target), cause);
        fail(pod, nap->stage == NAP_SLEEP_HOOK ? "SleepHookFailed" : "WakeHookFailed", text);
        return;
    }
    nap->calls_made++;
    call_next(pod);
    pod_advance(pod);
}

static void start_hook(struct pod *pod, enum nap_stage stage)
{
    enter(pod, stage);
    pod->nap.calls_made = 0;
    call_next(pod);
}

/* Waking */

static void on_thawed(void *arg, const struct err *failure)
{
    struct pod *pod = arg;
    pod->nap.call = NULL;
    if (failure) {
        fail(pod, "ThawFailed", failure->message);
        return;
    }
    pod->nap.frozen = false;
    timing_mark(pod, TIMING_THAW);
    start_hook(pod, NAP_WAKE_HOOK);
    pod_advance(pod);
}

static void cancel_call(struct nap *nap)
{
    if (nap->call)
        keeper_cancel(take(nap->call));
}

static void wake(struct pod *pod)
{
    cancel_call(&pod->nap);
    timing_mark(pod, TIMING_ROOM);
    if (pod->nap.frozen) {
        enter(pod, NAP_THAWING);
        pod->nap.call = keeper_pod_thaw(pod->sandbox, on_thawed, pod);
    } else {
        start_hook(pod, NAP_WAKE_HOOK);
    }
}

void nap_rouse(struct pod *pod)
{
    pod->nap.dismissed = false;
    timing_begin(pod);
    pod_advance(pod);
}

/* Going */

static void drain(struct pod *pod)
{
    enter(pod, NAP_DRAINING);
    pod->draining = true;
    drain_start(pod);
    arbiter_wake(pod->engine);
}

void nap_dismiss(struct pod *pod)
{
    pod->nap.dismissed = true;
    room_leave_line(pod);
    pod_advance(pod);
}

void nap_give_way(struct pod *pod, bool then_stop)
{
    struct nap *nap = &pod->nap;
    report_event(pod, "Normal", "GivingWay", "Another pod needs what this one holds");
    if (nap->stage != NAP_AWAKE || !pod->announced) {
        if (!nap->dismissed)
            workload_note_yield(pod);
        pod_stop(pod);
        return;
    }
    pod->room.asked_ms = clock_mono_ms();
    nap->yielding = true;
    nap->then_stop = then_stop;
    drain(pod);
    /* A stream may never end. The requests that are held behind it must not time out for that. */
    arm(pod, pod_grace_ms(pod) / 2);
    pod_advance(pod);
}

void nap_take_back(struct pod *pod)
{
    if (!pod->nap.yielding || pod->stopping)
        return;
    pod->nap.yielding = pod->nap.then_stop = false;
    pod->room.asked_ms = 0;
    pod_advance(pod);
}

void nap_on_drained(struct pod *pod)
{
    struct nap *nap = &pod->nap;
    if (nap->yielding) {
        workload_note_yield(pod);
        nap->yielding = false;
        nap->dismissed = true;
    }
    if (nap->then_stop || !nap_possible(pod)) {
        pod_stop(pod);
        return;
    }
    pod_each_container(container, pod)
        health_stop(container);
    start_hook(pod, NAP_SLEEP_HOOK);
}

static void on_timer(void *arg)
{
    struct pod *pod = arg;
    if (pod->nap.stage == NAP_RESTING)
        on_resting_timer(pod);
    else if (pod->nap.stage == NAP_DRAINING)
        nap_take_back(pod);
    else
        pod_advance(pod);
}

void nap_advance(struct pod *pod)
{
    struct nap *nap = &pod->nap;
    if (nap->stage == NAP_AWAKE && nap->dismissed) {
        drain(pod);
    } else if (nap->stage == NAP_DRAINING && !nap->dismissed && !nap->yielding) {
        enter(pod, NAP_AWAKE);
        pod->draining = false;
    } else if (nap->stage == NAP_RESTING && !nap->dismissed && room_regain(pod)) {
        wake(pod);
    }
}

void nap_resume(struct pod *pod, enum nap_stage stage)
{
    struct nap *nap = &pod->nap;
    int64_t ends_ms = nap->ends_ms;
    nap->stage = stage;
    if (stage == NAP_SLEEP_HOOK) {
        start_hook(pod, stage);
    } else if (stage == NAP_FREEZING) {
        after_hook(pod);
    } else if (stage == NAP_RESTING) {
        rest(pod);
        nap->ends_ms = ends_ms > clock_mono_ms() ? ends_ms : nap->ends_ms;
        if (!nap->reclaim_due)
            arm(pod, nap->ends_ms - clock_mono_ms());
    } else if (stage > NAP_RESTING) {
        wake(pod);
    }
}

struct napping nap_settings_of(const json_t *plan)
{
    struct napping settings = {0};
    if (obj_str(plan, "revision"))
        napping_parse(obj_annotations(obj_get(plan, "template")), &settings, NULL);
    return settings;
}

void nap_read_settings(struct pod *pod)
{
    pod->nap.settings = nap_settings_of(pod->plan);
}

void nap_fini(struct pod *pod)
{
    check_cancel(take(pod->nap.hook));
    cancel_call(&pod->nap);
    delay_free(take(pod->nap.timer));
}

void nap_abandon(struct pod *pod)
{
    nap_fini(pod);
    if (pod->nap.frozen)
        keeper_pod_thaw(pod->sandbox, NULL, NULL);
    pod->nap.frozen = false;
}
