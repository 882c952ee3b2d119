/* A pod outlives the server that started it. With each report the engine leaves the keeper a note
 * of the pod, from which the next server makes it again. After a crash the note may be a moment
 * behind, so what the keeper itself has seen is then played to the pod as ordinary events.
 *
 * The notes are part of KEEPER_PROTOCOL. Their times are monotonic, which holds while a keeper
 * lives. */
#include <signal.h>
#include <stddef.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "node/engine/state.h"
#include "node/spec/env.h"
#include "node/spec/schedule.h"

enum field_type {
    FIELD_BOOL,
    FIELD_INT, /* or unsigned, or an enum */
    FIELD_INT64,
    FIELD_TEXT,
    FIELD_JSON,
};

/* A member that goes into a note as it is, under its own name. */
struct field {
    const char *name;
    size_t offset;
    enum field_type type;
};

/* clang-format off */
#define FIELD(type, member)                                             \
    {#member, offsetof(struct type, member),                            \
     _Generic(((struct type *)NULL)->member, bool: FIELD_BOOL,          \
              int: FIELD_INT, unsigned: FIELD_INT, int64_t: FIELD_INT64, \
              char *: FIELD_TEXT, json_t *: FIELD_JSON)}

static const struct field pod_fields[] = {
    FIELD(pod, start_ms), FIELD(pod, announced), FIELD(pod, crashing), FIELD(pod, hurried),
    FIELD(pod, kill_at_ms), FIELD(pod, ports.exposed),
    FIELD(pod, conditions[POD_CONDITION_INITIALIZED]),
    FIELD(pod, condition_ms[POD_CONDITION_SCHEDULED]),
    FIELD(pod, condition_ms[POD_CONDITION_SANDBOX]),
    FIELD(pod, condition_ms[POD_CONDITION_INITIALIZED]),
    FIELD(pod, condition_ms[POD_CONDITION_READY]),
    FIELD(pod, room.holds), FIELD(pod, room.lent), FIELD(pod, room.devices),
    FIELD(pod, room.since_ms), FIELD(pod, nap.dismissed), FIELD(pod, nap.ends_ms),
    {0},
};

static const struct field container_fields[] = {
    FIELD(container, state), FIELD(container, setbacks), FIELD(container, runs),
    FIELD(container, image_id), FIELD(container, stop_signal), FIELD(container, started_ns),
    FIELD(container, started_wall_ms), FIELD(container, kill_at_ms), FIELD(container, killed_for),
    FIELD(container, ended), FIELD(container, ended_before), FIELD(container, ended_run),
    {0},
};

static const struct field health_fields[] = {
    FIELD(health, post_started), FIELD(health, started), FIELD(health, probe_ready),
    FIELD(health, port_ready), FIELD(health, was_ready),
    {0},
};

static const struct field workload_fields[] = {
    FIELD(workload, awake_until_ms), FIELD(workload, proven_ms), FIELD(workload, start_ms),
    FIELD(workload, leave_ms), FIELD(workload, wake_ms),
    {0},
};
/* clang-format on */

static json_t *write_fields(const struct field *fields, const void *base)
{
    json_t *note = json_object();
    for (const struct field *field = fields; field->name; field++) {
        const void *at = (const char *)base + field->offset;
        json_t *value = field->type == FIELD_BOOL    ? json_boolean(*(const bool *)at)
                        : field->type == FIELD_INT   ? json_integer(*(const int *)at)
                        : field->type == FIELD_INT64 ? json_integer(*(const int64_t *)at)
                        : field->type == FIELD_TEXT  ? obj_text(*(char *const *)at)
                                                     : json_incref(*(json_t *const *)at);
        if (value)
            json_object_set_new_nocheck(note, field->name, value);
    }
    return note;
}

/* Its texts and trees must be NULL so far. */
static void read_fields(const struct field *fields, void *base, const json_t *note)
{
    for (const struct field *field = fields; field->name; field++) {
        void *at = (char *)base + field->offset;
        json_t *value = json_object_get(note, field->name);
        if (field->type == FIELD_BOOL)
            *(bool *)at = json_is_true(value);
        else if (field->type == FIELD_INT)
            *(int *)at = (int)json_integer_value(value);
        else if (field->type == FIELD_INT64)
            *(int64_t *)at = json_integer_value(value);
        else if (field->type == FIELD_TEXT)
            *(char **)at = xstrdup(json_string_value(value));
        else
            *(json_t **)at = json_incref(value);
    }
}

static json_t *describe_container(const struct container *container)
{
    json_t *note = write_fields(container_fields, container);
    if (container->health.probing)
        obj_set(note, "health", write_fields(health_fields, &container->health));
    if (container->ending && !container->signal_due && !container->pre_stop)
        obj_set(note, "signalled", json_true());
    return note;
}

void adopt_note(struct pod *pod)
{
    if (!pod->sandbox)
        return;
    if (!pod->plan_noted)
        keeper_pod_note(pod->sandbox, KEEPER_NOTE_PLAN, pod->plan);
    pod->plan_noted = true;
    json_t *containers = json_array();
    pod_each_container(container, pod)
        json_array_append_new(containers, describe_container(container));
    json_auto_t *note = json_pack(
        "{s:s, s:s, s:s, s:o, s:o, s:o, s:i, s:b, s:b, s:b, s:b}", "name", pod->name, "uid",
        pod->uid, "key", pod->workload->key, "pod", write_fields(pod_fields, pod), "workload",
        write_fields(workload_fields, pod->workload), "containers", containers, "nap",
        (int)pod->nap.stage, "ready", pod->conditions[POD_CONDITION_READY], "stopping",
        pod->stopping, "draining", pod->draining, "renews", delay_armed(pod->timer));
    keeper_pod_note(pod->sandbox, KEEPER_NOTE_STATE, note);
}

static bool is_over(const json_t *run)
{
    return obj_get(run, "exit") || obj_get(run, "failure");
}

static void restore_container(struct container *container, const json_t *note, const json_t *run)
{
    struct pod *pod = container->pod;
    read_fields(container_fields, container, note);
    if (run && obj_int(run, "number", 0) >= container->runs) { /* launched since the note */
        container->runs = obj_int(run, "number", 0) + 1;
        container->state = CONTAINER_LAUNCHED;
        container->started_ns = clock_mono_ns();
        container->started_wall_ms = clock_wall_ms();
        container->stop_signal = container->stop_signal ?: SIGTERM;
        free(take(container->killed_for));
        note = NULL;
    }
    if (container->state == CONTAINER_PULLING || (container_alive(container) && !run))
        container->state = CONTAINER_WAITING;
    if (!container_alive(container))
        return;

    scoped(err_fini) struct err unused = {0};
    container->env = env_resolve(pod->plan, &pod->identity, container->spec, &unused);
    if (obj_get(note, "health") && pod->identity.ip) {
        health_begin(container);
        read_fields(health_fields, &container->health, obj_get(note, "health"));
        health_stop(container); /* it no longer counts as one that starts */
    }
    container->health.started = container->health.started && !is_over(run);
    if ((container->ending = obj_bool(note, "signalled", false)))
        delay_start(container->timer, MAX(container->kill_at_ms - clock_mono_ms(), 0));
    else
        free(take(container->killed_for)); /* its probe will find that again */
}

/* What has happened to a run that the pod takes to be alive. */
static void replay(struct container *container, const json_t *run)
{
    const char *name = container_name(container);
    const json_t *exit = obj_get(run, "exit");
    if (obj_get(run, "failure")) {
        scoped(err_fini) struct err err = {0};
        err_set(&err, (int)obj_int(run, "failure.code", ERR_SYSTEM), "%s",
                obj_str(run, "failure.message"));
        pod_keeper_events.start_failed(container->pod, name, &err);
    } else if (exit) {
        pod_keeper_events.exited(
            container->pod, name,
            &(struct keeper_exit){(int)obj_int(exit, "code", 0), (int)obj_int(exit, "signal", 0),
                                  obj_bool(exit, "oomKilled", false), obj_str(exit, "message")});
    } else if (container->state == CONTAINER_LAUNCHED && !obj_get(run, "call")) {
        container_on_started(container);
    }
}

/* What a napping pod has lent, it lends again in nap_resume. */
static void restore_room(struct pod *pod)
{
    struct room *room = &pod->room;
    json_object_update(room->holds, room->lent);
    json_decref(take(room->lent));
    schedule_commit(pod->engine->committed, room->holds, 1);
}

/* Requests from before a HUP may still be at the pod, and the gateway counts them only for a pod
 * that it knows. */
static void announce(struct pod *pod)
{
    const struct node_hooks *hooks = &pod->engine->hooks;
    union address address;
    if (pod->announced && address_from_ip(pod->ip.text, pod->serving_port, &address))
        hooks->ready(hooks->arg, pod_namespace(pod), pod_revision(pod), pod->name, &address);
}

static struct pod *restore(struct engine *engine, const json_t *survivor)
{
    const json_t *note = obj_get(survivor, "state"), *runs = obj_get(survivor, "runs");
    struct workload *workload = workload_ensure(engine, obj_str(note, "key"));
    struct pod *pod =
        pod_make(workload, obj_get(survivor, "plan"), obj_str(note, "name"), obj_str(note, "uid"));
    workload->adopted = true;
    if (workload->key[0] == WORKLOAD_POD && !workload->plan)
        workload->plan = json_incref(pod->plan);
    read_fields(workload_fields, workload, obj_get(note, "workload"));
    read_fields(pod_fields, pod, obj_get(note, "pod"));
    pod->sandbox = keeper_pod_adopt(engine->keeper, survivor, &pod_keeper_events, pod);
    pod->stage = POD_SANDBOXED;
    pod->plan_noted = pod->conditions[POD_CONDITION_SCHEDULED] = true;
    pod->nap.frozen = obj_bool(survivor, "frozen", false);
    pod->timing = (struct timing){0};
    union address address;
    if (address_from_ip(obj_str(survivor, "sandbox.ip") ?: "", 0, &address)) {
        pod->ip = address_format_ip(&address);
        pod->identity.ip = pod->ip.text;
        pod->conditions[POD_CONDITION_SANDBOX] = true;
    }
    if (obj_bool(note, "renews", false))
        delay_start(pod->timer, 0);
    restore_room(pod);
    pod_each_container(container, pod)
        restore_container(container,
                          json_array_get(obj_get(note, "containers"), container - pod->containers),
                          json_object_get(runs, container_name(container)));
    return pod;
}

static void resume(struct pod *pod, const json_t *survivor)
{
    const json_t *note = obj_get(survivor, "state"), *runs = obj_get(survivor, "runs");
    enum nap_stage nap = (int)obj_int(note, "nap", NAP_AWAKE);
    bool stopping = obj_bool(note, "stopping", false);
    pod->conditions[POD_CONDITION_READY] = obj_bool(note, "ready", false);
    if (pod->conditions[POD_CONDITION_READY] || obj_bool(note, "draining", false))
        announce(pod);
    if (stopping) {
        int64_t kill_at_ms = pod->kill_at_ms;
        pod_stop(pod);
        pod->kill_at_ms = MIN(pod->kill_at_ms, kill_at_ms);
        if (pod->draining)
            delay_start(pod->drain_timer, MAX(pod->kill_at_ms - clock_mono_ms(), 0));
    } else if (nap > NAP_DRAINING) {
        nap_resume(pod, nap);
    }
    /* An event may start a container's next run, which is not the one that the keeper has seen. */
    pod_each_container(container, pod) {
        const json_t *run = json_object_get(runs, container_name(container));
        if (container_alive(container) && obj_int(run, "number", -1) + 1 == container->runs)
            replay(container, run);
    }
    pod_advance(pod);
}

void adopt_all(struct engine *engine, const json_t *survivors)
{
    size_t count = json_array_size(survivors);
    scoped(free_drop) struct pod **pods = xcalloc(count + 1, sizeof *pods);
    for (size_t i = 0; i < count; i++)
        pods[i] = restore(engine, json_array_get(survivors, i));
    for (size_t i = 0; i < count; i++)
        resume(pods[i], json_array_get(survivors, i));
    if (count)
        log_info("node", "adopted %zu of the last server's pods", count);
}
