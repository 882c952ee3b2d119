/* Tells the control loop about pods, in the kubelet's terms. Changes are gathered for a moment, so
 * that a cold start is over before the API spends any CPU on it. */
#include "api/pod_message.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "node/engine/state.h"

enum {
    GATHER_MS = 40,
    COLD_START_MS = 200, /* as long as an interpreter may take */
    EVENTS_MAX = 8,      /* in one report */
};

static bool is_running(const struct container *container)
{
    return container->state == CONTAINER_RUNNING || health_ready(container);
}

static bool is_napping(const struct pod *pod)
{
    return pod->nap.dismissed && !pod->stopping;
}

static bool is_ready(const struct container *container)
{
    if (container->role == CONTAINER_INIT)
        return container->state == CONTAINER_DONE && container->ended &&
               !container_failed(container);
    return health_ready(container) && !container->pod->stopping &&
           container->pod->nap.stage == NAP_AWAKE;
}

static json_t *waiting_state(const struct container *container)
{
    const struct pod *pod = container->pod;
    bool initializing =
        !pod->conditions[POD_CONDITION_INITIALIZED] && pod->containers[0].role != CONTAINER_APP;
    const char *reason =
        container->reason ?: (initializing ? "PodInitializing" : "ContainerCreating");
    return json_pack("{s:{s:s, s:o*}}", "waiting", "reason", reason, "message",
                     obj_text(container->message));
}

static json_t *terminated_state(const json_t *ended)
{
    return json_pack("{s:o*}", "terminated", json_deep_copy(ended));
}

static json_t *container_status(const struct container *container)
{
    bool over = container->state == CONTAINER_DONE && container->ended;
    bool running = is_running(container);
    json_t *state = over      ? terminated_state(container->ended)
                    : running ? json_pack("{s:{s:s}}", "running", "startedAt",
                                          time_format(container->started_wall_ms).text)
                              : waiting_state(container);
    /* A run counts once its log exists. */
    uint32_t runs = container->runs - (container->state == CONTAINER_LAUNCHED && !running);
    return json_pack("{s:s, s:s, s:s, s:b, s:b, s:I, s:o, s:o}", "name", container_name(container),
                     "image", obj_str(container->spec, "image") ?: "", "imageID",
                     container->image_id ?: "", "ready", is_ready(container), "started",
                     running && container->health.started, "restartCount",
                     (json_int_t)(runs ? runs - 1 : 0), "state", state, "lastState",
                     terminated_state(over && !container->pod->crashing ? container->ended_before
                                                                        : container->ended));
}

static void add_condition(json_t *status, const struct pod *pod, const char *type,
                          enum pod_condition which, const char *reason, const char *message)
{
    bool met = pod->conditions[which];
    json_array_append_new(
        obj_ensure_array(status, "conditions"),
        json_pack("{s:s, s:s, s:s, s:s*, s:o*}", "type", type, "status", met ? "True" : "False",
                  "lastTransitionTime", time_format(pod->condition_ms[which]).text, "reason",
                  met ? NULL : reason, "message", met ? NULL : obj_text(message)));
}

/* Names the containers that hold the pod back, and then what their probes found. */
static char *describe_unready(const struct pod *pod, bool init)
{
    scoped(buf_fini) struct buf names = {0};
    scoped(buf_fini) struct buf causes = {0};
    pod_each_container(container, pod) {
        if (container->role == (init ? CONTAINER_APP : CONTAINER_INIT) || is_ready(container))
            continue;
        buf_printf(&names, "%s%s", names.len ? " " : "", container_name(container));
        if (container->health.cause)
            buf_printf(&causes, "; %s", container->health.cause);
    }
    return xasprintf("containers with %s status: [%s]%s", init ? "incomplete" : "unready",
                     buf_slice(&names).data, buf_slice(&causes).data);
}

/* A report may come before the cause is known. Without this ending it would fail the revision. */
static const char *unscheduled_message(const struct pod *pod)
{
    return pod->unscheduled_message ?: "The machine has no room now." POD_MESSAGE_AWAITS_PODS;
}

static void add_conditions(json_t *status, const struct pod *pod)
{
    scoped(free_drop) char *incomplete = describe_unready(pod, true);
    scoped(free_drop) char *unready = describe_unready(pod, false);
    const char *reason = "ContainersNotReady", *message = unready;
    if (pod->finished) {
        reason = text_eq(pod->finished, "Failed") ? "PodFailed" : "PodCompleted";
        message = NULL;
    } else if (is_napping(pod)) {
        reason = REASON_NAPPING;
        message = pod->nap.settings.freeze ? "It is frozen until the next request."
                                           : "It sleeps until the next request.";
    } else if (pod->room.wants) {
        reason = "Unschedulable";
        message = unscheduled_message(pod);
    } else if (pod->nap.stage != NAP_AWAKE && !pod->stopping) {
        reason = pod->nap.yielding ? "GivingWay" : "Waking";
        message = pod->nap.yielding
                      ? "It finishes its requests, and then makes room for another pod."
                      : "It is waking from a nap.";
    } else if (pod->ports.mismatch) {
        reason = "PortMismatch";
        message = pod->ports.mismatch;
    }
    add_condition(status, pod, "PodReadyToStartContainers", POD_CONDITION_SANDBOX, NULL, NULL);
    add_condition(status, pod, "Initialized", POD_CONDITION_INITIALIZED, "ContainersNotInitialized",
                  incomplete);
    add_condition(status, pod, "Ready", POD_CONDITION_READY, reason, message);
    add_condition(status, pod, "ContainersReady", POD_CONDITION_READY, reason, message);
}

static const char *phase_of(const struct pod *pod)
{
    bool all_ran = true, any_runs = false, failed = pod->crashing;
    pod_each_container(container, pod) {
        any_runs = any_runs || container_alive(container);
        if (container->role == CONTAINER_APP) {
            all_ran = all_ran && (container->ended || is_running(container));
            failed = failed || !container->ended || container_failed(container);
        }
    }
    if (pod->finished && !any_runs)
        return pod->finished;
    if (pod->stage == POD_REMOVING)
        return failed ? "Failed" : "Succeeded";
    return all_ran ? "Running" : "Pending";
}

static const char *qos_class(const struct pod *pod)
{
    static const char *const resources[] = {"cpu", "memory"};
    bool any = false, guaranteed = true;
    pod_each_container(container, pod) {
        for (size_t i = 0; i < countof(resources); i++) {
            int64_t request = spec_request_milli(container->spec, resources[i]);
            int64_t limit = spec_limit_milli(container->spec, resources[i]);
            any = any || request || limit;
            guaranteed = guaranteed && limit && request == limit;
        }
    }
    return guaranteed ? "Guaranteed" : any ? "Burstable" : "BestEffort";
}

static void set_address(json_t *status, const char *field, const char *list, const char *ip)
{
    obj_set_str(status, field, ip);
    obj_set(status, list, json_pack("[{s:s}]", "ip", ip));
}

static json_t *pod_status(const struct pod *pod)
{
    json_t *status = json_pack("{s:s, s:s}", "phase", phase_of(pod), "qosClass", qos_class(pod));
    obj_set_str(status, "reason", is_napping(pod) ? REASON_NAPPING : NULL);
    if (pod->conditions[POD_CONDITION_SCHEDULED]) {
        obj_set_str(status, "startTime", time_format(pod->start_ms).text);
        set_address(status, "hostIP", "hostIPs", pod->identity.host_ip);
        if (pod->identity.ip && pod->stage != POD_REMOVING)
            set_address(status, "podIP", "podIPs", pod->identity.ip);
        pod_each_container(container, pod) {
            bool app = container->role == CONTAINER_APP;
            json_array_append_new(
                obj_ensure_array(status, app ? "containerStatuses" : "initContainerStatuses"),
                container_status(container));
        }
        add_conditions(status, pod);
    }
    add_condition(status, pod, "PodScheduled", POD_CONDITION_SCHEDULED, "Unschedulable",
                  unscheduled_message(pod));
    return status;
}

/* The pods that stay are reported before one that leaves, so that the objects never show a roll-out
 * with fewer ready pods than it had. */
static void report_staying(struct engine *engine)
{
    list_foreach(pod, &engine->changed, struct pod, changed) {
        if (!pod->stopping)
            report_now(pod, false);
    }
}

void report_now(struct pod *pod, bool gone)
{
    if (gone)
        report_staying(pod->engine);
    list_remove(&pod->changed);
    adopt_note(pod);
    json_t *report =
        json_pack("{s:s, s:s, s:s, s:o, s:o*, s:o*, s:b, s:b, s:b}", "namespace",
                  pod_namespace(pod), "name", pod->name, "uid", pod->uid, "status", pod_status(pod),
                  "events", take(pod->events), "logs", gone ? take(pod->logs) : NULL, "stopping",
                  pod->stopping, "crashing", pod->crashing, "gone", gone);
    if (obj_get(pod->plan, "ownerUID")) {
        obj_set_str(report, "deployment", obj_str(pod->plan, "name"));
        obj_set_str(report, "ownerUID", obj_str(pod->plan, "ownerUID"));
        obj_set_str(report, "hash", obj_str(pod->plan, "hash"));
        if (!pod->reported)
            obj_set(report, "template", json_deep_copy(obj_get(pod->plan, "template")));
    }
    pod->reported = true;
    engine_post_report(pod->engine, report);
}

void report_devices_soon(struct engine *engine)
{
    if (!delay_armed(engine->report_timer))
        delay_start(engine->report_timer, GATHER_MS);
}

void report_hurry(struct engine *engine)
{
    delay_start(engine->report_timer, 0);
}

void report_soon(struct pod *pod)
{
    if (list_empty(&pod->changed))
        list_push_back(&pod->engine->changed, &pod->changed);
    report_devices_soon(pod->engine);
}

void report_event(struct pod *pod, const char *type, const char *reason, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    pod->events = pod->events ?: json_array();
    if (json_array_size(pod->events) < EVENTS_MAX)
        json_array_append_new(pod->events, json_pack("{s:s, s:s, s:o}", "type", type, "reason",
                                                     reason, "message", obj_text(message)));
    report_soon(pod);
}

/* A revision's pod that has nothing to say yet but that it is starting. */
static bool can_wait(const struct pod *pod)
{
    return pod_revision(pod) && !pod->reported && !pod->announced && !pod->stopping &&
           !pod->events && pod->stage == POD_SANDBOXED &&
           clock_mono_ms() - pod->timing.begin_us / 1000 < COLD_START_MS;
}

void reports_flush(void *arg)
{
    struct engine *engine = arg;
    struct list later;
    list_init(&later);
    list_foreach(pod, &engine->changed, struct pod, changed) {
        if (can_wait(pod)) {
            list_remove(&pod->changed);
            list_push_back(&later, &pod->changed);
            report_devices_soon(engine);
        }
    }
    report_staying(engine);
    list_foreach(pod, &engine->changed, struct pod, changed)
        report_now(pod, false);
    list_move_all(&engine->changed, &later);
    engine_post_devices(engine);
}
