/* The probes of one run of a container, in their order: the postStart hook, the startup probe, and
 * then readiness and liveness side by side.
 *
 * A probe over the network does not wait for the keeper's word that the container has started: the
 * app may be listening before that arrives. */
#include "api/keys.h"
#include "base/alloc.h"
#include "base/text.h"
#include "node/engine/exec_check.h"
#include "node/engine/state.h"

enum {
    QUIET_START_MS = 1000, /* failures before this are just an app that starts */
    POST_START_MAX_MS = 10 * 60 * 1000,
};

static const char *const role_names[] = {
    [PROBE_STARTUP] = "Startup", [PROBE_READINESS] = "Readiness", [PROBE_LIVENESS] = "Liveness"};
static const char *const role_fields[] = {[PROBE_STARTUP] = "startupProbe",
                                          [PROBE_READINESS] = "readinessProbe",
                                          [PROBE_LIVENESS] = "livenessProbe"};

static void set_counted(struct container *container, bool counted)
{
    container->pod->engine->starting += counted - container->counted;
    container->counted = counted;
}

bool health_ready(const struct container *container)
{
    const struct health *health = &container->health;
    return container_alive(container) && !container->ending && health->started &&
           health->probe_ready && health->port_ready;
}

void health_stop(struct container *container)
{
    struct health *health = &container->health;
    prober_free(take(health->startup));
    prober_free(take(health->readiness));
    prober_free(take(health->liveness));
    prober_free(take(health->port));
    check_cancel(take(health->post_start));
    free(take(health->cause));
    set_counted(container, false);
}

void health_hurry(struct container *container)
{
    prober_hurry(container->health.startup);
    prober_hurry(container->health.readiness);
    prober_hurry(container->health.port);
}

/* Takes `cause`. */
static void kill_unhealthy(struct container *container, const json_t *probe, char *cause)
{
    int64_t seconds = obj_int(probe, "terminationGracePeriodSeconds", 0);
    int64_t grace_ms = seconds > 0 ? 1000 * MIN(seconds, INT32_MAX) : pod_grace_ms(container->pod);
    /* A revision's grace period is its request timeout, too long to wait for a hung app. */
    if (seconds <= 0 && pod_revision(container->pod))
        grace_ms = MIN(grace_ms, 30 * 1000);
    report_event(container->pod, "Warning", "Killing", "Container %s is restarted: %s",
                 container_name(container), cause);
    container_stop(container, grace_ms);
    container->killed_for = cause;
    pod_advance(container->pod);
}

static char *describe(const struct prober_result *result)
{
    return xasprintf("%s probe failed: %s", role_names[result->role], result->cause);
}

static void note_result(struct container *container, const struct prober_result *result)
{
    struct pod *pod = container->pod;
    if (result->outcome == PROBE_REFUSED && container->state == CONTAINER_RUNNING)
        ports_on_refused(pod, result->port, result->waited_ms, result->role == PROBE_READINESS);
    else if (result->outcome != PROBE_REFUSED)
        ports_on_reached(pod, result->port);
    if (!result->cause || result->waited_ms < QUIET_START_MS)
        return;

    set_counted(container, false);
    scoped(free_drop) char *cause = describe(result);
    if (text_eq(cause, container->health.cause))
        return;
    report_event(pod, "Warning", "Unhealthy", "%s", cause);
    free(container->health.cause);
    container->health.cause = take(cause);
}

static void on_startup(void *arg, const struct prober_result *result)
{
    struct container *container = arg;
    note_result(container, result);
    if (result->verdict == PROBE_BAD) {
        kill_unhealthy(container, obj_get(container->spec, "startupProbe"), describe(result));
    } else if (result->verdict == PROBE_GOOD) {
        prober_free(take(container->health.startup));
        free(take(container->health.cause));
        container->health.started = true;
        pod_advance(container->pod);
    }
}

static void on_liveness(void *arg, const struct prober_result *result)
{
    struct container *container = arg;
    note_result(container, result);
    if (result->verdict == PROBE_BAD)
        kill_unhealthy(container, obj_get(container->spec, "livenessProbe"), describe(result));
}

static void on_readiness(void *arg, const struct prober_result *result)
{
    struct container *container = arg;
    note_result(container, result);
    if (container->health.probe_ready != (result->verdict == PROBE_GOOD)) {
        container->health.probe_ready = result->verdict == PROBE_GOOD;
        pod_advance(container->pod);
    }
}

static void on_port(void *arg, const struct prober_result *result)
{
    struct container *container = arg;
    note_result(container, result);
    if (result->verdict == PROBE_GOOD) {
        prober_free(take(container->health.port));
        container->health.port_ready = true;
        pod_advance(container->pod);
    }
}

static void on_post_started(void *arg, enum probe_outcome outcome, const char *cause)
{
    struct container *container = arg;
    container->health.post_start = NULL;
    container->health.post_started = outcome == PROBE_PASSED;
    if (outcome == PROBE_PASSED)
        pod_advance(container->pod);
    else
        kill_unhealthy(container, NULL, xasprintf("The postStart hook failed: %s", cause));
}

/* NULL if it is too early for this kind of probe. */
static struct prober *start_prober(struct container *container, json_t *spec, enum probe_role role,
                                   void (*on_result)(void *, const struct prober_result *))
{
    struct engine *engine = container->pod->engine;
    if (container->state != CONTAINER_RUNNING && (obj_get(spec, "exec") || role == PROBE_LIVENESS))
        return NULL;
    return prober_new(&(struct prober_options){
        .checker = &engine->checker,
        .spec = spec,
        .role = role,
        .revision = pod_revision(container->pod) != NULL,
        .target = &container->health.target,
        .started_ns = &container->started_ns,
        .crowd = &engine->starting,
        .on_result = on_result,
        .arg = container,
    });
}

static json_t *probe_of(const struct container *container, enum probe_role role)
{
    return container->role == CONTAINER_INIT ? NULL : obj_get(container->spec, role_fields[role]);
}

/* The container that declares the serving port, or the first one if none does. */
static bool serves(const struct container *container)
{
    const struct pod *pod = container->pod;
    const struct container *serving = NULL;
    pod_each_container(other, pod)
        if (other->role == CONTAINER_APP &&
            (!serving || obj_find(obj_get(other->spec, "ports"), "name", USER_PORT_NAME)))
            serving = other;
    return pod->serving_port && serving == container;
}

void health_begin(struct container *container)
{
    struct pod *pod = container->pod;
    struct health *health = &container->health;
    bool serving = serves(container);
    health->probing = true;
    health->target = (struct check_target){container->spec, pod->identity.ip,
                                           serving ? pod->serving_port : 0, &exec_check, container};
    health->post_started = !obj_get(container->spec, "lifecycle.postStart");
    health->port_ready = !serving || check_port(probe_of(container, PROBE_READINESS),
                                                &health->target) == pod->serving_port;
    set_counted(container, container->role != CONTAINER_INIT);
}

static void advance_started(struct container *container)
{
    struct health *health = &container->health;
    json_t *readiness = probe_of(container, PROBE_READINESS);
    json_t *liveness = probe_of(container, PROBE_LIVENESS);
    if (!readiness)
        health->probe_ready = container->state == CONTAINER_RUNNING;
    else if (!health->readiness)
        health->readiness = start_prober(container, readiness, PROBE_READINESS, on_readiness);
    if (liveness && !health->liveness)
        health->liveness = start_prober(container, liveness, PROBE_LIVENESS, on_liveness);
    if (!health->port_ready && !health->port) {
        json_auto_t *tcp = json_pack("{s:{}}", "tcpSocket");
        health->port = start_prober(container, tcp, PROBE_READINESS, on_port);
    }
    if (health_ready(container)) {
        health->was_ready = true;
        free(take(health->cause));
        set_counted(container, false);
    }
}

void health_advance(struct container *container)
{
    struct health *health = &container->health;
    if (!container_alive(container) || container->ending || !container->pod->identity.ip)
        return;
    if (!health->probing)
        health_begin(container);
    if (!health->post_started) {
        if (container->state == CONTAINER_RUNNING && !health->post_start)
            health->post_start = check_start(
                &container->pod->engine->checker, obj_get(container->spec, "lifecycle.postStart"),
                &health->target, POST_START_MAX_MS, on_post_started, container);
        return;
    }
    json_t *startup = probe_of(container, PROBE_STARTUP);
    if (!startup)
        health->started = true;
    else if (!health->started && !health->startup)
        health->startup = start_prober(container, startup, PROBE_STARTUP, on_startup);
    if (health->started)
        advance_started(container);
}
