/* Looks at what a revision's pod listens on while a probe is refused. An app that listens only on
 * 127.0.0.1 is made reachable, as it is behind upstream's queue-proxy, and one that listens on
 * another port than the declared one, or on an address that nothing reaches, is told so. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "node/engine/state.h"

enum {
    LOOK_STEP_MS = 4,
    LOOK_STEP_MAX_MS = 500,
    /* An app may open a port for metrics or for its own workers some time before its main one. */
    MISMATCH_AFTER_MS = 3 * 1000,
    LOOPBACK_MISMATCH_AFTER_MS = 30 * 1000,
    PORTS_NAMED = 5,
};

/* Whether the spec gives the port some use, so that listening on it is no mistake. */
static bool declared(const struct pod *pod, uint16_t port)
{
    static const char *const probes[] = {"readinessProbe", "livenessProbe", "startupProbe"};
    bool found = port == pod->serving_port;
    pod_each_container(container, pod) {
        struct check_target target = {.container = container->spec};
        for (size_t i = 0; i < countof(probes); i++)
            found = found || check_port(obj_get(container->spec, probes[i]), &target) == port;
        obj_each(item, obj_get(container->spec, "ports"))
            found = found || obj_int(item, "containerPort", 0) == port;
    }
    return found;
}

static void on_exposed(void *arg, const struct err *failure)
{
    struct pod *pod = arg;
    pod->ports.call = NULL;
    if (failure)
        report_event(pod, "Warning", "Failed", "%s", failure->message);
    pod_each_container(container, pod)
        health_hurry(container);
}

/* Returns whether a request went out. */
static bool expose(struct pod *pod, uint16_t port)
{
    struct port_watch *watch = &pod->ports;
    char key[sizeof "65535"];
    snprintf(key, sizeof key, "%u", port);
    if (json_object_get(watch->exposed, key))
        return false;
    watch->exposed = watch->exposed ?: json_object();
    json_object_set(watch->exposed, key, json_true());
    watch->call = keeper_pod_expose_loopback(pod->sandbox, port, on_exposed, pod);
    return true;
}

/* Takes `text`, which may be NULL. */
static void set_mismatch(struct pod *pod, char *text)
{
    if (!text_eq(text, pod->ports.mismatch))
        report_soon(pod);
    free(pod->ports.mismatch);
    pod->ports.mismatch = text;
}

static void on_ports(void *arg, const struct keeper_port *ports, size_t count)
{
    struct pod *pod = arg;
    struct port_watch *watch = &pod->ports;
    watch->call = NULL;

    scoped(buf_fini) struct buf others = {0};
    size_t named = 0;
    const struct keeper_port *serving = NULL;
    for (size_t i = 0; i < count; i++) {
        uint16_t port = ports[i].port;
        int64_t patience_ms = ports[i].loopback_only || ports[i].unreachable
                                  ? LOOPBACK_MISMATCH_AFTER_MS
                                  : MISMATCH_AFTER_MS;
        if (port == pod->serving_port)
            serving = &ports[i];
        if (declared(pod, port) && ports[i].loopback_only && expose(pod, port))
            return;
        if (!declared(pod, port) && watch->waited_ms >= patience_ms && named++ < PORTS_NAMED)
            buf_printf(&others, "%s%u", others.len ? ", " : "", port);
    }
    /* With several containers, the other port is most likely a sidecar's. */
    bool alone = json_array_size(obj_get(plan_spec(pod->plan), "containers")) == 1;
    if (serving && serving->unreachable && watch->waited_ms >= MISMATCH_AFTER_MS)
        set_mismatch(pod, xasprintf("The app listens on port %u, but only with IPv6 or on an "
                                    "unusual loopback address. Have it listen on 0.0.0.0.",
                                    pod->serving_port));
    else if (serving || !others.len || (!alone && watch->waited_ms < LOOPBACK_MISMATCH_AFTER_MS))
        set_mismatch(pod, NULL);
    else
        set_mismatch(pod, xasprintf("The app listens on port %s, but its declared port is %u. Have "
                                    "it listen on $PORT, or set the container's containerPort.",
                                    others.data, pod->serving_port));
}

void ports_on_refused(struct pod *pod, uint16_t port, int64_t waited_ms, bool readiness)
{
    struct port_watch *watch = &pod->ports;
    int64_t now_ms = clock_mono_ms();
    if (readiness && port == pod->serving_port)
        watch->waited_ms = waited_ms;
    if (!pod->serving_port || watch->call || now_ms < watch->next_ms || waited_ms < LOOK_STEP_MS)
        return;
    int64_t step_ms = MAX(waited_ms / 8, (int64_t)LOOK_STEP_MS * MAX(pod->engine->starting, 1));
    watch->next_ms = now_ms + MIN(step_ms, LOOK_STEP_MAX_MS);
    watch->call = keeper_pod_ports(pod->sandbox, on_ports, pod);
}

void ports_on_reached(struct pod *pod, uint16_t port)
{
    if (port == pod->serving_port) {
        pod->ports.waited_ms = 0;
        set_mismatch(pod, NULL);
    }
}

void ports_fini(struct pod *pod)
{
    if (pod->ports.call)
        keeper_cancel(pod->ports.call);
    json_decref(pod->ports.exposed);
    free(pod->ports.mismatch);
    pod->ports = (struct port_watch){0};
}
