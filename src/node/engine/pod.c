/* A pod's life: scheduling, sandbox, containers in their order, readiness, drain and removal. */
#include <stdio.h>

#include "api/keys.h"
#include "api/object.h"
#include "api/pod_message.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "http/probe/check.h"
#include "node/engine/state.h"
#include "node/log/tail.h"
#include "node/spec/launch.h"
#include "node/spec/schedule.h"

enum {
    NAME_PREFIX_MAX = 58, /* with the suffix, a name fits one DNS label */
    NAME_SUFFIX_SIZE = 5,
    LAST_CHANCE_MS = 2000, /* between SIGTERM and SIGKILL, if the drain took the grace period */
    HURRIED_GRACE_MS = 5000,
    SHUTDOWN_GRACE_MS = 30 * 1000,
    SHUTDOWN_REVISION_GRACE_MS = 10 * 1000, /* the gateway has drained already */
    SANDBOX_RETRY_MS = 100,
    KEPT_LOG_LINES = 200,
    KEPT_LOG_BYTES = 16 * 1024,
};

void pod_repeat_failure(struct pod *pod)
{
    const struct node_hooks *hooks = &pod->engine->hooks;
    if (pod_revision(pod) && !pod->stopping)
        hooks->failed(hooks->arg, pod_namespace(pod), pod_revision(pod), pod->failure_reason,
                      pod->failure_message);
}

void pod_clear_failure(struct pod *pod)
{
    free(take(pod->failure_reason));
    free(take(pod->failure_message));
}

void pod_fail(struct pod *pod, const char *reason, const char *fmt, ...)
{
    pod_clear_failure(pod);
    va_list args;
    va_start(args, fmt);
    pod->failure_reason = xstrdup(reason);
    pod->failure_message = xvasprintf(fmt, args);
    va_end(args);
    arbiter_wake(pod->engine);

    list_foreach(other, &pod->workload->pods, struct pod, link)
        if (!other->stopping && !other->failure_reason && other->stage != POD_UNSCHEDULED)
            return; /* callers may yet be served by that one */
    pod_repeat_failure(pod);
}

/* Returns whether it changed. */
static bool set_condition(struct pod *pod, enum pod_condition condition, bool value)
{
    if (pod->conditions[condition] == value)
        return false;
    pod->conditions[condition] = value;
    pod->condition_ms[condition] = clock_wall_ms();
    return true;
}

static bool may_run(struct pod *pod, const json_t *requests, struct err *err)
{
    struct engine *engine = pod->engine;
    if (!schedule_suits_node(pod->plan, err) || !schedule_fits(pod->plan, requests, err))
        return false;
    json_auto_t *running = json_array();
    map_foreach(entry, &engine->pods) {
        const struct pod *other = entry->value;
        if (other->room.holds)
            json_array_append(running, other->plan);
    }
    return schedule_suits_neighbours(pod->plan, running, err);
}

void pod_set_unscheduled(struct pod *pod, const char *cause, bool passing)
{
    scoped(free_drop) char *message =
        xasprintf("%s%s", cause, passing ? POD_MESSAGE_AWAITS_PODS : "");
    if (text_eq(message, pod->unscheduled_message))
        return;
    free(pod->unscheduled_message);
    pod->unscheduled_message = xstrdup(message);
    report_event(pod, "Warning", "FailedScheduling", "%s", message);
    if (passing)
        pod_clear_failure(pod);
    else
        pod_fail(pod, "Unschedulable", "%s", message);
}

static void admit(struct pod *pod, json_t *requests)
{
    room_take(pod, requests);
    pod->stage = POD_SCHEDULED;
    set_condition(pod, POD_CONDITION_SCHEDULED, true);
    timing_mark(pod, TIMING_ROOM);
}

static void schedule(struct pod *pod)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *requests = schedule_requests(plan_spec(pod->plan));
    const char *refusal = obj_str(pod->plan, "refusal.message");
    if (refusal || !may_run(pod, requests, &err)) {
        room_leave_line(pod);
        pod_set_unscheduled(pod, refusal ?: err.message, err.code == ERR_UNAVAILABLE);
    } else if (pod->workload->given_up && !room_is_free(pod, requests)) {
        /* In line it would end others' naps, and its wait would hide why the revision failed. */
        workload_note_yield(pod);
    } else if ((room_is_free(pod, requests) || prefetch_advance(pod)) && room_ask(pod, requests)) {
        prefetch_stop(pod);
        admit(pod, requests);
        pod_clear_failure(pod);
    }
}

static void hold_containers(struct pod *pod, const char *reason, const char *message)
{
    pod_each_container(container, pod)
        container_set_waiting(container, reason, message);
    pod_fail(pod, reason, "The pod cannot start: %s.", message);
}

static void on_reset(void *arg, const struct err *failure)
{
    (void)failure;
    struct pod *pod = arg;
    pod->removal = NULL;
    pod->stage = POD_SCHEDULED;
    delay_start(pod->timer, pod->failure_reason ? backoff_ms(++pod->setbacks) : SANDBOX_RETRY_MS);
    pod_advance(pod);
}

static void note_sandbox(struct pod *pod, const union address *address)
{
    pod->ip = address_format_ip(address);
    pod->identity.ip = pod->ip.text;
    set_condition(pod, POD_CONDITION_SANDBOX, true);
    timing_mark(pod, TIMING_SANDBOX);
}

static void on_created(void *arg, const union address *address, const struct err *failure)
{
    struct pod *pod = arg;
    if (failure) {
        pod_each_container(container, pod) {
            container_reset(container);
            container->runs = 0;
        }
        pod->stage = POD_RESETTING;
        pod->removal = keeper_pod_remove(take(pod->sandbox), on_reset, pod);
        /* Standbys may hold the last addresses or descriptors, and no caller fails for that. */
        if (failure->code != ERR_UNAVAILABLE || !standbys_give_way(pod->engine))
            hold_containers(pod, "CreatePodSandboxError", failure->message);
    } else {
        note_sandbox(pod, address);
    }
    pod_advance(pod);
}

static struct container *find_container(struct pod *pod, const char *name)
{
    pod_each_container(container, pod)
        if (text_eq(container_name(container), name))
            return container;
    abort(); /* the keeper speaks only of containers that it was given */
}

static void on_started(void *arg, const char *name, pid_t pid)
{
    (void)pid;
    container_on_started(find_container(arg, name));
    pod_advance(arg);
}

static void on_start_failed(void *arg, const char *name, const struct err *failure)
{
    container_on_start_failed(find_container(arg, name), failure);
    pod_advance(arg);
}

static void on_exited(void *arg, const char *name, const struct keeper_exit *exit)
{
    struct pod *pod = arg;
    struct container *container = find_container(pod, name);
    if (pod->nap.stage > NAP_DRAINING && !pod->stopping) { /* it may have no device to restart on */
        report_event(pod, "Warning", "NapEnded", "Container %s exited during the nap", name);
        pod_stop(pod);
    }
    if (container->role == CONTAINER_INIT)
        timing_mark(pod, TIMING_INIT);
    container_on_exited(container, exit);
    pod_advance(pod);
}

const struct keeper_pod_events pod_keeper_events = {on_created, on_started, on_start_failed,
                                                    on_exited};

static struct files_context files_context_of(const struct pod *pod)
{
    return (struct files_context){pod->plan, &pod->identity, pod->engine->token_key,
                                  clock_wall_ms()};
}

static void create_sandbox(struct pod *pod)
{
    scoped(err_fini) struct err err = {0};
    scoped(sandbox_launch_fini) struct sandbox_launch launch = {0};
    struct files_context context = files_context_of(pod);
    if (!sandbox_launch_build(&launch, &context, pod->engine->host_search, &err)) {
        hold_containers(pod, "CreateContainerConfigError", err.message);
        return;
    }
    launch.spec.freezable = pod->nap.settings.freeze;
    pod->sandbox = keeper_pod_create(pod->engine->keeper, &launch.spec, &pod_keeper_events, pod);
    pod->stage = POD_SANDBOXED;
    pod->plan_noted = false;
    if (!obj_get(pod->plan, "ownerUID")) /* a bare Pod must not run twice */
        adopt_note(pod);
    if (launch.renew_after_ms)
        delay_start(pod->timer, launch.renew_after_ms);
    pod_each_container(container, pod)
        container_set_waiting(container, NULL, NULL);
    pod_clear_failure(pod);
    if (launch.renew_after_ms) /* the API takes the pod's token only once it has the Pod */
        report_now(pod, false);
}

/* A volume whose source has gone keeps its files, as under the kubelet. */
static void refresh_volumes(struct pod *pod)
{
    struct files_context context = files_context_of(pod);
    int64_t renew_ms = INT64_MAX;
    obj_each(volume, obj_get(plan_spec(pod->plan), "volumes")) {
        scoped(err_fini) struct err err = {0};
        scoped(files_fini) struct files files = {0};
        if (!files_volume(volume))
            continue;
        if (files_build(&context, volume, &files, &err))
            keeper_volume_update(pod->sandbox, obj_str(volume, "name"), files.items, files.count,
                                 NULL, NULL);
        else
            report_event(pod, "Warning", "FailedMount", "%s", err.message);
        renew_ms = MIN(renew_ms, files.renew_after_ms ?: INT64_MAX);
    }
    if (renew_ms != INT64_MAX)
        delay_start(pod->timer, renew_ms);
}

/* Init containers take turns, and a sidecar's turn ends when it has started. */
static void start_containers(struct pod *pod)
{
    pod_each_container(container, pod) {
        if (container->role == CONTAINER_APP)
            set_condition(pod, POD_CONDITION_INITIALIZED, true);
        container_start(container);
        health_advance(container);
        bool passed = container->role == CONTAINER_INIT
                          ? container->state == CONTAINER_DONE && !container_failed(container)
                          : container->state == CONTAINER_RUNNING && container->health.started;
        if (!passed && !pod->conditions[POD_CONDITION_INITIALIZED])
            return;
    }
}

static void update_readiness(struct pod *pod)
{
    const struct node_hooks *hooks = &pod->engine->hooks;
    bool ready = !pod->stopping && pod->nap.stage == NAP_AWAKE && pod->identity.ip &&
                 pod->conditions[POD_CONDITION_INITIALIZED];
    pod_each_container(container, pod)
        ready = ready && (container->role == CONTAINER_INIT || health_ready(container));
    if (!set_condition(pod, POD_CONDITION_READY, ready))
        return;

    union address address;
    if (pod_revision(pod) && ready && address_from_ip(pod->ip.text, pod->serving_port, &address)) {
        timing_end(pod);
        pod->announced = true;
        pod->room.since_ms = clock_mono_ms();
        pod->workload->given_up = false;
        if (obj_get(pod->plan, "share.onTrial")) /* no request waits, but a user does */
            report_hurry(pod->engine);
        hooks->ready(hooks->arg, pod_namespace(pod), pod_revision(pod), pod->name, &address);
    } else if (pod->announced && !pod->stopping) {
        hooks->retire(hooks->arg, pod_namespace(pod), pod_revision(pod), pod->name, NULL, NULL);
    }
    workload_touch(pod->workload);
    arbiter_wake(pod->engine);
}

/* Sidecars go last. Returns whether nothing runs any more. */
static bool stop_containers(struct pod *pod)
{
    int64_t grace_ms = MAX(pod->kill_at_ms - clock_mono_ms(), LAST_CHANCE_MS);
    if (pod->hurried)
        grace_ms = MIN(grace_ms, HURRIED_GRACE_MS);
    bool others_run = false, any_runs = false;
    pod_each_container(container, pod) {
        others_run =
            others_run || (container->role != CONTAINER_SIDECAR && container_alive(container));
        any_runs = any_runs || container_alive(container);
    }
    pod_each_container(container, pod)
        if (container->role != CONTAINER_SIDECAR || !others_run)
            container_stop(container, grace_ms);
    return !any_runs;
}

/* The phase in which a pod that does not restart its containers has ended, or NULL. */
static const char *final_phase(const struct pod *pod)
{
    bool failed = false;
    pod_each_container(container, pod) {
        bool done = container->state == CONTAINER_DONE;
        if (container->role == CONTAINER_INIT && done && container_failed(container))
            return "Failed";
        if (container->role == CONTAINER_APP && !done)
            return NULL;
        failed = failed || (container->role == CONTAINER_APP && container_failed(container));
    }
    return failed ? "Failed" : "Succeeded";
}

static void keep_logs(struct pod *pod)
{
    pod->logs = json_object();
    pod_each_container(container, pod) {
        if (!container->ended)
            continue;
        scoped(free_drop) char *path = keeper_log_path(
            pod->engine->keeper, pod->uid, container_name(container), container->ended_run);
        scoped(buf_fini) struct buf records = {0};
        log_tail_records(path, KEPT_LOG_LINES, KEPT_LOG_BYTES, &records);
        json_object_set_new(pod->logs, container_name(container),
                            json_stringn_nocheck(buf_slice(&records).data, records.len));
    }
}

/* The container's last run and, as far as there is room, the one before. */
static void archive_log(const struct container *container)
{
    const struct pod *pod = container->pod;
    scoped(buf_fini) struct buf last = {0};
    scoped(buf_fini) struct buf records = {0};
    for (uint32_t back = 1; back <= MIN(container->runs, 2); back++) {
        scoped(free_drop) char *path = keeper_log_path(
            pod->engine->keeper, pod->uid, container_name(container), container->runs - back);
        log_tail_records(path, INT64_MAX, LOG_ARCHIVE_CONTAINER_BYTES - last.len,
                         back == 1 ? &last : &records);
        if (last.len > LOG_ARCHIVE_CONTAINER_BYTES / 2)
            break;
    }
    buf_add_slice(&records, buf_slice(&last));
    if (!records.len)
        return;
    const json_t *template = obj_get(pod->plan, "template");
    const char *usual =
        obj_annotation(template, ANNOTATION_DEFAULT_CONTAINER)
            ?: obj_str(json_array_get(obj_get(template, "spec.containers"), 0), "name");
    json_auto_t *about =
        json_pack("{s:s, s:s, s:s, s:s, s:b, s:O*}", "namespace", pod_namespace(pod), "pod",
                  pod->name, "uid", pod->uid, "container", container_name(container), "default",
                  text_eq(usual, container_name(container)), "labels", obj_labels(template));
    log_archive_add(&pod->engine->log_archive, about, buf_slice(&records), clock_wall_ns());
}

static void on_removed(void *arg, const struct err *failure)
{
    (void)failure; /* the keeper clears up what is left when it stops */
    struct pod *pod = arg;
    struct engine *engine = pod->engine;
    pod->removal = NULL;
    room_release(pod);
    report_now(pod, true);
    pod->workload->served |= pod->announced;
    workload_touch(pod->workload);
    pod_free(pod);
    engine_notice_idle(engine);
}

static void remove_sandbox(struct pod *pod)
{
    pod->stage = POD_REMOVING;
    if (pod->crashing)
        keep_logs(pod);
    pod_each_container(container, pod)
        archive_log(container);
    ports_fini(pod);
    delay_stop(pod->timer);
    if (pod->sandbox)
        pod->removal = keeper_pod_remove(take(pod->sandbox), on_removed, pod);
    else
        delay_start(pod->timer, 0);
}

static void on_timer(void *arg)
{
    struct pod *pod = arg;
    if (pod->stage == POD_REMOVING)
        on_removed(pod, NULL);
    else if (pod->stage == POD_SANDBOXED)
        refresh_volumes(pod);
    else
        pod_advance(pod);
}

static void advance_running(struct pod *pod)
{
    if (pod->stage == POD_UNSCHEDULED)
        schedule(pod);
    if (pod->stage == POD_SCHEDULED && !delay_armed(pod->timer))
        create_sandbox(pod);
    nap_advance(pod);
    if (pod->stage != POD_SANDBOXED || nap_is_quiet(pod))
        return;
    if (!pod->finished && (pod->finished = final_phase(pod)))
        pod->kill_at_ms = clock_mono_ms() + pod_grace_ms(pod);
    if (!pod->finished)
        start_containers(pod);
    else if (stop_containers(pod))
        room_release(pod); /* the sandbox stays, for its logs */
}

void pod_advance(struct pod *pod)
{
    if (pod->stage == POD_REMOVING)
        return;
    if (!pod->stopping)
        advance_running(pod);
    update_readiness(pod);
    if (pod->stopping && !pod->draining && pod->stage != POD_RESETTING && stop_containers(pod))
        remove_sandbox(pod);
    report_soon(pod);
}

int64_t pod_grace_ms(const struct pod *pod)
{
    int64_t seconds = obj_int(plan_spec(pod->plan), "terminationGracePeriodSeconds", 30);
    return 1000 * MIN(MAX(seconds, 0), INT32_MAX);
}

void pod_drained(struct pod *pod)
{
    pod->draining = false;
    delay_stop(pod->drain_timer);
    if (!pod->stopping)
        nap_on_drained(pod);
    pod_advance(pod);
}

void pod_hurry(struct pod *pod)
{
    if (!pod->stopping || pod->hurried)
        return;
    pod->hurried = true;
    pod_advance(pod);
}

static void on_drain_overdue(void *arg)
{
    pod_drained(arg);
}

/* A revision's grace period is its request timeout, often minutes. A pod that never took a request
 * has no use for that. */
static int64_t stop_grace_ms(const struct pod *pod)
{
    int64_t grace_ms = pod_grace_ms(pod);
    if (pod_revision(pod) && !pod->announced)
        return MIN(grace_ms, LAST_CHANCE_MS);
    if (pod->engine->stopping)
        return MIN(grace_ms, pod_revision(pod) ? SHUTDOWN_REVISION_GRACE_MS : SHUTDOWN_GRACE_MS);
    return grace_ms;
}

void pod_stop(struct pod *pod)
{
    int64_t now_ms = clock_mono_ms(), kill_at_ms = now_ms + stop_grace_ms(pod);
    if (pod->stopping) {
        pod->kill_at_ms = MIN(pod->kill_at_ms, kill_at_ms);
    } else {
        pod->stopping = true;
        pod->kill_at_ms = kill_at_ms;
        nap_abandon(pod);
        prefetch_stop(pod);
        room_leave_line(pod);
        arbiter_wake(pod->engine);
        pod_each_container(container, pod) {
            bool unwell = container->role == CONTAINER_INIT ? container->state != CONTAINER_DONE
                                                            : !health_ready(container);
            pod->crashing = pod->crashing || (unwell && container->ended);
            health_stop(container);
            if (!container_alive(container))
                container_stop(container, 0);
        }
        if ((pod->draining = pod->announced))
            drain_start(pod);
        workload_touch(pod->workload);
    }
    if (pod->draining)
        delay_start(pod->drain_timer, MAX(pod->kill_at_ms - now_ms, 0));
    pod_advance(pod);
}

void pod_replan(struct pod *pod, json_t *plan)
{
    if (pod->stopping || pod->finished)
        return;
    json_auto_t *before = pod->plan;
    pod->plan = json_incref(plan);
    pod->plan_noted = pod->plan_noted && obj_equal(before, plan);
    nap_read_settings(pod);
    pod_each_container(container, pod) {
        container->spec = spec_container(plan_spec(plan), container - pod->containers);
        container->health.target.container = container->spec;
    }
    static const char *const sources[] = {"secrets", "configMaps", "template"};
    bool changed = false;
    for (size_t i = 0; i < countof(sources); i++)
        changed = changed || !obj_equal(obj_get(before, sources[i]), obj_get(plan, sources[i]));
    if (changed && pod->stage == POD_SANDBOXED)
        refresh_volumes(pod);
    pod_advance(pod);
}

static uint16_t find_serving_port(const json_t *spec)
{
    json_auto_t *name = json_string(USER_PORT_NAME);
    spec_each_container(container, spec)
        if (container_port(container, name))
            return container_port(container, name);
    return USER_PORT_DEFAULT;
}

char *pod_new_name(const struct workload *workload, const json_t *plan)
{
    /* As in Kubernetes, a long name loses the end of its prefix. */
    scoped(free_drop) char *prefix =
        xasprintf("%s-%s-", obj_str(plan, "name"), obj_str(plan, "hash"));
    char suffix[NAME_SUFFIX_SIZE + 1];
    bool taken = true;
    while (taken) {
        random_name(suffix, NAME_SUFFIX_SIZE);
        taken = false;
        list_foreach(other, &workload->pods, struct pod, link)
            taken = taken || text_has_suffix(other->name, suffix);
    }
    return xasprintf("%.*s%s", NAME_PREFIX_MAX, prefix, suffix);
}

static void give_name(struct pod *pod)
{
    const char *uid = obj_str(pod->plan, "podUID");
    if (uid) {
        pod->name = xstrdup(obj_str(pod->plan, "name"));
        snprintf(pod->uid, sizeof pod->uid, "%s", uid);
    } else {
        pod->name = pod_new_name(pod->workload, pod->plan);
        random_uuid(pod->uid);
    }
}

/* Only a pod that can start this instant takes the standby: one that waited might outlive the plan
 * that it was made from. */
static bool take_standby(struct pod *pod)
{
    if (!pod->workload->standby)
        return false;
    scoped(err_fini) struct err ignored = {0};
    json_auto_t *requests = schedule_requests(plan_spec(pod->plan));
    union address address;
    bool taken = may_run(pod, requests, &ignored) && room_is_free(pod, requests) &&
                 standby_hand_over(pod, &address);
    standby_drop(pod->workload);
    if (!taken)
        return false;
    keeper_pod_redirect(pod->sandbox, &pod_keeper_events, pod);
    admit(pod, requests);
    note_sandbox(pod, &address);
    pod->stage = POD_SANDBOXED;
    return true;
}

struct pod *pod_make(struct workload *workload, json_t *plan, const char *name, const char *uid)
{
    struct engine *engine = workload->engine;
    struct pod *pod = xcalloc(1, sizeof *pod);
    pod->engine = engine;
    pod->workload = workload;
    pod->plan = json_incref(plan);
    timing_begin(pod);
    nap_read_settings(pod);
    pod->timer = delay_new(&engine->thread.loop, on_timer, pod);
    pod->drain_timer = delay_new(&engine->thread.loop, on_drain_overdue, pod);
    pod->start_ms = clock_wall_ms();
    for (size_t i = 0; i < POD_CONDITION_COUNT; i++)
        pod->condition_ms[i] = pod->start_ms;

    const json_t *spec = plan_spec(pod->plan);
    pod->serving_port = pod_revision(pod) ? find_serving_port(spec) : 0;
    while (spec_container(spec, pod->container_count))
        pod->container_count++;
    pod->containers = xcalloc(pod->container_count + 1, sizeof *pod->containers);
    for (size_t i = 0; i < pod->container_count; i++)
        container_init(&pod->containers[i], pod, i);

    list_init(&pod->changed);
    list_init(&pod->room.line);
    pod->identity = (struct pod_identity){.uid = pod->uid, .host_ip = engine->host_ip.text};
    if (name) {
        pod->name = xstrdup(name);
        snprintf(pod->uid, sizeof pod->uid, "%s", uid);
    } else if (!take_standby(pod)) {
        give_name(pod);
    }
    pod->identity.name = pod->name;
    list_push_back(&workload->pods, &pod->link);
    map_put(&engine->pods, pod->uid, pod);
    return pod;
}

void pod_start(struct workload *workload)
{
    pod_advance(pod_make(workload, workload->plan, NULL, NULL));
}

void pod_free(struct pod *pod)
{
    pod_each_container(container, pod)
        container_fini(container);
    ports_fini(pod);
    prefetch_stop(pod);
    nap_fini(pod);
    room_fini(pod);
    if (pod->removal)
        keeper_cancel(pod->removal);
    delay_free(pod->timer);
    delay_free(pod->drain_timer);
    list_remove(&pod->link);
    list_remove(&pod->changed);
    map_remove(&pod->engine->pods, pod->uid);
    pod_clear_failure(pod);
    json_decref(pod->plan);
    json_decref(pod->events);
    json_decref(pod->logs);
    free(pod->unscheduled_message);
    free(pod->containers);
    free(pod->name);
    free(pod);
}
