/* A container's life: image, launch, exit, restart with back-off, and graceful stop. */
#include <signal.h>

#include "api/pod_message.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "node/engine/state.h"
#include "node/log/tail.h"
#include "node/spec/env.h"
#include "node/spec/launch.h"
#include "node/spec/schedule.h"

enum {
    BACKOFF_FIRST_MS = 1000,
    BACKOFF_MAX_MS = 60 * 1000,
    FORGIVEN_AFTER_MS = 2 * BACKOFF_MAX_MS,
    MESSAGE_LINES = 80, /* these two as in the kubelet */
    MESSAGE_BYTES = 2048,
    INFANCY_MS = 500,
    EXIT_START_ERROR = 128,
};

int64_t backoff_ms(unsigned setbacks)
{
    return setbacks ? MIN(BACKOFF_FIRST_MS << MIN(setbacks - 1, 10), BACKOFF_MAX_MS) : 0;
}

void container_set_waiting(struct container *container, const char *reason, const char *message)
{
    if (message && !text_eq(message, container->message))
        report_event(container->pod, "Warning",
                     text_has_suffix(reason, "BackOff") ? "BackOff" : "Failed", "%s", message);
    char *copy = xstrdup(message);
    free(container->message);
    container->reason = reason;
    container->message = copy;
}

static void hold(struct container *container, const char *reason, const char *message)
{
    container->state = CONTAINER_WAITING;
    container_set_waiting(container, reason, message);
    pod_fail(container->pod, reason, "Container \"%s\" cannot start: %s.",
             container_name(container), message);
}

/* Whether the environment is in place. If not, the container waits for what it lacks. */
static bool resolve_env(struct container *container)
{
    struct pod *pod = container->pod;
    scoped(err_fini) struct err err = {0};
    json_decref(container->env);
    container->env = env_resolve(pod->plan, &pod->identity, container->spec, &err);
    if (!container->env && err.code != ERR_UNAVAILABLE)
        hold(container, "CreateContainerConfigError", err.message);
    return container->env != NULL;
}

static void launch(struct container *container, const struct image *image)
{
    struct pod *pod = container->pod;
    scoped(err_fini) struct err err = {0};
    scoped(container_launch_fini) struct container_launch request = {0};
    if (!container_launch_build(&request, plan_spec(pod->plan), container->spec, container->env,
                                image, &err)) {
        hold(container, "CreateContainerError", err.message);
        delay_start(container->timer, backoff_ms(++container->setbacks));
        return;
    }
    scoped(strings_fini) struct strings devices = {0};
    json_auto_t *names = schedule_container_devices(plan_spec(pod->plan),
                                                    container - pod->containers, pod->room.devices);
    strings_add_array(&devices, names);
    request.spec.devices = strings_list(&devices);
    request.spec.run = container->runs++;
    keeper_container_start(pod->sandbox, &request.spec);

    container->state = CONTAINER_LAUNCHED;
    container->started_ns = clock_mono_ns();
    container->started_wall_ms = clock_wall_ms();
    container->stop_signal = launch_stop_signal(image->stop_signal);
    container->health = (struct health){0};
    free(container->image_id);
    container->image_id = xstrdup(image->pinned);
    container_set_waiting(container, NULL, NULL);

    bool others_held = false;
    pod_each_container(other, pod)
        others_held = others_held || other->reason;
    if (!others_held)
        pod_clear_failure(pod);
}

static void on_pulled(struct pull_wait *wait, const struct image *image, const struct err *failure)
{
    struct container *container = container_of(wait, struct container, pull);
    if (image) {
        timing_mark(container->pod, TIMING_PULL);
        report_event(container->pod, "Normal", "Pulled", "Image \"%s\" is ready", image->pinned);
        launch(container, image);
    } else {
        bool never = text_eq(obj_str(container->spec, "imagePullPolicy"), "Never");
        scoped(free_drop) char *message =
            xasprintf("%s%s", failure->message,
                      image_error_may_pass(failure) ? POD_MESSAGE_PULL_MAY_PASS : "");
        hold(container,
             never                 ? "ErrImageNeverPull"
             : container->setbacks ? "ImagePullBackOff"
                                   : "ErrImagePull",
             message);
        delay_start(container->timer, backoff_ms(++container->setbacks));
    }
    pod_advance(container->pod);
}

static void on_pull_progress(struct pull_wait *wait, const char *text)
{
    struct container *container = container_of(wait, struct container, pull);
    if (container->reason || text_eq(text, container->message))
        return;
    free(container->message);
    container->message = xstrdup(text);
    report_soon(container->pod);
}

void container_start(struct container *container)
{
    struct puller *puller = &container->pod->engine->puller;
    if (container->state != CONTAINER_WAITING || delay_armed(container->timer) ||
        !resolve_env(container))
        return;
    scoped(image_drop) struct image *image = puller_ready_image(puller, container->spec);
    if (image) {
        launch(container, image);
        return;
    }
    /* The cause of a failed pull stays in sight while the next one is tried. */
    if (!container->reason || !strstr(container->reason, "Image")) {
        container_set_waiting(container, NULL, NULL);
        pod_clear_failure(container->pod);
    }
    container->state = CONTAINER_PULLING;
    pull_wait_start(&container->pull, puller, container->pod->plan, container->spec);
}

void container_on_started(struct container *container)
{
    container->state = CONTAINER_RUNNING;
    container->started_ns = clock_mono_ns();
    timing_mark(container->pod, TIMING_CONTAINER);
    health_hurry(container);
}

void container_reset(struct container *container)
{
    health_stop(container);
    pull_wait_cancel(&container->pull);
    check_cancel(take(container->pre_stop));
    delay_stop(container->timer);
    free(take(container->killed_for));
    container->ending = container->signal_due = false;
    container->state = CONTAINER_WAITING;
}

static bool restarts(const struct container *container)
{
    const struct pod *pod = container->pod;
    const char *policy = obj_str(plan_spec(pod->plan), "restartPolicy");
    if (pod->stopping || pod->finished)
        return false;
    if (container->role == CONTAINER_SIDECAR)
        return true;
    if (text_eq(policy, "Never"))
        return false;
    return container_failed(container) ||
           (container->role == CONTAINER_APP && !text_eq(policy, "OnFailure"));
}

/* A caller hears the exit code but not the log, which is not the caller's to read. */
static void tell_callers(struct container *container, const char *reason, int code,
                         const char *killed_for)
{
    scoped(free_drop) char *exit_code = xasprintf("ExitCode%d", code);
    const char *name = container_name(container);
    if (text_eq(reason, "OOMKilled"))
        pod_fail(container->pod, reason, "Container \"%s\" ran out of memory; raise its limit.",
                 name);
    else if (text_eq(reason, "StartError"))
        pod_fail(container->pod, reason, "Container \"%s\" could not be started; its Pod says why.",
                 name);
    else if (killed_for)
        pod_fail(container->pod, "Unhealthy",
                 "Container \"%s\" was stopped as unhealthy; its Pod says why.", name);
    else
        pod_fail(container->pod, exit_code,
                 "Container \"%s\" exited with code %d; its log may say why.", name, code);
}

static void record_end(struct container *container, const char *reason, int code, int signal,
                       const char *message)
{
    json_t *ended = json_pack("{s:i, s:s, s:s, s:s}", "exitCode", code, "reason", reason,
                              "startedAt", time_format(container->started_wall_ms).text,
                              "finishedAt", time_format(clock_wall_ms()).text);
    obj_set(ended, "signal", signal ? json_integer(signal) : NULL);
    obj_set_str(ended, "message", text_empty(message) ? NULL : message);
    json_decref(container->ended_before);
    container->ended_before = container->ended;
    container->ended = ended;
    container->ended_run = container->runs - 1;
}

static void end_run(struct container *container, const char *reason, int code, int signal,
                    const char *message)
{
    scoped(free_drop) char *killed_for = take(container->killed_for);
    bool was_ready = container->health.was_ready;
    /* A pod that is stopped while it crashes is remembered by that crash. */
    if (!container->pod->crashing || !container->ended)
        record_end(container, reason, code, signal, message);
    container_reset(container);
    if (!restarts(container)) {
        container->state = CONTAINER_DONE;
        return;
    }

    if ((clock_mono_ns() - container->started_ns) / 1000000 >= FORGIVEN_AFTER_MS)
        container->setbacks = 0;
    if (!was_ready) /* it would only fail again at once */
        container->setbacks = MAX(container->setbacks, 1);
    int64_t pause_ms = backoff_ms(container->setbacks++);
    if (pause_ms == 0)
        return;
    scoped(free_drop) char *text =
        xasprintf("back-off %s restarting failed container=%s pod=%s",
                  duration_format(pause_ms).text, container_name(container), container->pod->name);
    container_set_waiting(container, "CrashLoopBackOff", text);
    delay_start(container->timer, pause_ms);
    tell_callers(container, reason, code, killed_for);
}

void container_on_start_failed(struct container *container, const struct err *failure)
{
    /* The keeper refuses a request that no retry can mend, such as root under runAsNonRoot. */
    if (failure->code == ERR_FORBIDDEN && !container->pod->stopping) {
        container_reset(container);
        hold(container, "CreateContainerConfigError", failure->message);
        delay_start(container->timer, backoff_ms(++container->setbacks));
        return;
    }
    report_event(container->pod, "Warning", "Failed", "%s", failure->message);
    end_run(container, "StartError", EXIT_START_ERROR, 0, failure->message);
}

void container_on_exited(struct container *container, const struct keeper_exit *exit)
{
    struct pod *pod = container->pod;
    bool falls_back =
        pod_revision(pod) ||
        text_eq(obj_str(container->spec, "terminationMessagePolicy"), "FallbackToLogsOnError");
    scoped(buf_fini) struct buf message = {0};
    if (container->killed_for)
        buf_printf(&message, "%s\n", container->killed_for);
    buf_add_text(&message, exit->message);
    if (text_empty(exit->message) && exit->code && falls_back) {
        scoped(free_drop) char *path = keeper_log_path(
            pod->engine->keeper, pod->uid, container_name(container), container->runs - 1);
        log_tail_text(path, MESSAGE_LINES, MESSAGE_BYTES, &message);
    }
    scoped(free_drop) char *text = text_from_bytes(buf_slice(&message));
    const char *reason = exit->oom_killed ? "OOMKilled" : exit->code ? "Error" : "Completed";
    end_run(container, reason, exit->code, exit->signal, text);
}

static void send_signal(struct container *container, int signal)
{
    keeper_container_signal(container->pod->sandbox, container_name(container), signal);
}

static void on_pre_stopped(void *arg, enum probe_outcome outcome, const char *cause)
{
    struct container *container = arg;
    container->pre_stop = NULL;
    if (outcome != PROBE_PASSED)
        report_event(container->pod, "Warning", "FailedPreStopHook", "%s", cause);
    send_signal(container, container->stop_signal);
}

static void ask_to_stop(struct container *container)
{
    int64_t left_ms = MAX(container->kill_at_ms - clock_mono_ms(), 0);
    const json_t *hook = obj_get(container->spec, "lifecycle.preStop");
    container->signal_due = false;
    delay_start(container->timer, left_ms);
    if (hook && container->health.probing && container->state == CONTAINER_RUNNING)
        container->pre_stop =
            check_start(&container->pod->engine->checker, hook, &container->health.target, left_ms,
                        on_pre_stopped, container);
    else
        send_signal(container, container->stop_signal);
}

/* The kernel drops a signal to a container's first process unless that has a handler for it. A new
 * one gets a moment to install its handler, or it would run until the end of its grace period. */
static int64_t infancy_left_ms(const struct container *container)
{
    bool proven = container->health.was_ready &&
                  (container->pod->announced || obj_get(container->spec, "readinessProbe"));
    int64_t age_ms = container->state == CONTAINER_RUNNING
                         ? (clock_mono_ns() - container->started_ns) / 1000000
                         : 0;
    return proven ? 0 : MAX(INFANCY_MS - age_ms, 0);
}

void container_stop(struct container *container, int64_t grace_ms)
{
    if (!container_alive(container)) {
        container_reset(container);
        container->state = CONTAINER_DONE;
        return;
    }
    int64_t kill_at_ms = clock_mono_ms() + grace_ms;
    if (container->ending) {
        if (kill_at_ms < container->kill_at_ms && !container->signal_due)
            delay_start(container->timer, grace_ms);
        container->kill_at_ms = MIN(container->kill_at_ms, kill_at_ms);
        return;
    }
    container->ending = container->signal_due = true;
    container->kill_at_ms = kill_at_ms;
    health_stop(container);
    if (infancy_left_ms(container))
        delay_start(container->timer, infancy_left_ms(container));
    else
        ask_to_stop(container);
}

static void on_timer(void *arg)
{
    struct container *container = arg;
    if (!container_alive(container))
        pod_advance(container->pod);
    else if (!container->signal_due)
        send_signal(container, SIGKILL);
    else if (infancy_left_ms(container) && clock_mono_ms() < container->kill_at_ms)
        delay_start(container->timer, infancy_left_ms(container));
    else
        ask_to_stop(container);
}

void container_init(struct container *container, struct pod *pod, size_t index)
{
    const json_t *pod_spec = plan_spec(pod->plan), *spec = spec_container(pod_spec, index);
    bool init = index < json_array_size(obj_get(pod_spec, "initContainers"));
    bool sidecar = init && text_eq(obj_str(spec, "restartPolicy"), "Always");
    *container = (struct container){
        .pod = pod,
        .spec = spec,
        .role = sidecar ? CONTAINER_SIDECAR
                : init  ? CONTAINER_INIT
                        : CONTAINER_APP,
        .timer = delay_new(&pod->engine->thread.loop, on_timer, container),
        .pull = {.done = on_pulled, .progress = on_pull_progress},
    };
}

void container_fini(struct container *container)
{
    container_reset(container);
    delay_free(container->timer);
    json_decref(container->env);
    json_decref(container->ended);
    json_decref(container->ended_before);
    free(container->message);
    free(container->image_id);
}
