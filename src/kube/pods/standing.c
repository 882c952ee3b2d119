#include "kube/pods/standing.h"

#include "api/condition.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/quantity.h"
#include "base/text.h"

bool standing_live(const json_t *pod)
{
    const char *phase = obj_str(pod, "status.phase");
    return pod && !obj_deleting(pod) && !text_eq(phase, "Failed") && !text_eq(phase, "Succeeded");
}

static int64_t user_port(const json_t *container)
{
    return obj_int(obj_find(obj_get(container, "ports"), "name", USER_PORT_NAME), "containerPort",
                   0);
}

bool standing_address(const json_t *pod, union address *address)
{
    obj_each(container, obj_get(pod, "spec.containers"))
        if (user_port(container))
            return address_from_ip(obj_str(pod, "status.podIP") ?: "", user_port(container),
                                   address);
    return false;
}

static const json_t *network_action(const json_t *probe)
{
    return obj_get(probe, "tcpSocket") ?: obj_get(probe, "httpGet") ?: obj_get(probe, "grpc");
}

/* Whether its readiness probe is all that keeps the container from being ready. */
static bool can_probe(const json_t *container, const json_t *status)
{
    bool gated = obj_get(container, "startupProbe") || obj_get(container, "lifecycle.postStart");
    const char *waiting = obj_str(status, "state.waiting.reason");
    return network_action(obj_get(container, "readinessProbe")) &&
           !obj_get(status, "state.terminated") &&
           (!waiting || text_eq(waiting, "ContainerCreating")) &&
           (!gated || obj_bool(status, "started", false));
}

static void add_probe(json_t *probes, const json_t *container, json_t *probe)
{
    json_array_append_new(probes, json_pack("{s:O, s:o}", "container", container, "probe", probe));
}

json_t *standing_probes(const json_t *pod)
{
    bool ready = condition_is_true(pod, CONDITION_READY);
    /* Something other than its containers holds it back: a gate, or a node that is lost. */
    if (!ready &&
        (!condition_is_true(pod, "Initialized") || condition_is_true(pod, "ContainersReady") ||
         json_array_size(obj_get(pod, "spec.readinessGates"))))
        return NULL;
    obj_each(container, obj_get(pod, "spec.initContainers")) {
        const json_t *status = obj_find(obj_get(pod, "status.initContainerStatuses"), "name",
                                        obj_str(container, "name"));
        if (!ready && obj_get(container, "restartPolicy") && !obj_bool(status, "ready", false))
            return NULL;
    }

    json_auto_t *probes = json_array();
    obj_each(container, obj_get(pod, "spec.containers")) {
        json_t *probe = obj_get(container, "readinessProbe");
        const json_t *status =
            obj_find(obj_get(pod, "status.containerStatuses"), "name", obj_str(container, "name"));
        if (!ready && !obj_bool(status, "ready", false)) {
            if (!can_probe(container, status))
                return NULL;
            add_probe(probes, container, json_incref(probe));
        }
        json_int_t port = user_port(container);
        if (port && obj_int(network_action(probe), "port", 0) != port)
            add_probe(probes, container, json_pack("{s:{s:I}}", "tcpSocket", "port", port));
    }
    return ready || json_array_size(probes) ? take(probes) : NULL;
}

static bool container_failure(const json_t *status, const char **reason, char **message)
{
    static const char *const no_image[] = {"ImagePullBackOff", "ErrImageNeverPull",
                                           "InvalidImageName", NULL};
    static const char *const no_start[] = {"CreateContainerConfigError", "RunContainerError", NULL};
    const char *name = obj_str(status, "name") ?: "";
    const char *waiting = obj_str(status, "state.waiting.reason");
    /* After its first end a container is started again at once. */
    const json_t *end = text_eq(waiting, "CrashLoopBackOff") ? obj_get(status, "lastState")
                        : obj_int(status, "restartCount", 0) ? obj_get(status, "state")
                                                             : NULL;
    if (obj_get(end, "terminated")) {
        *reason = "CrashLoopBackOff";
        *message = xasprintf("Container \"%s\" keeps exiting, last with code %d; see its log.",
                             name, (int)obj_int(end, "terminated.exitCode", 0));
    } else if (waiting && (text_in(waiting, no_image) || text_in(waiting, no_start))) {
        *reason = waiting;
        *message = xasprintf("Container \"%s\" %s; its Pod says why.", name,
                             text_in(waiting, no_image) ? "has no image" : "cannot start");
    } else {
        return false;
    }
    return true;
}

bool standing_failure(const json_t *pod, const char **reason, char **message)
{
    obj_each(status, obj_get(pod, "status.initContainerStatuses"))
        if (!obj_bool(status, "ready", false) && container_failure(status, reason, message))
            return true;
    obj_each(status, obj_get(pod, "status.containerStatuses"))
        if (container_failure(status, reason, message))
            return true;
    return false;
}

/* A device is always given as a limit. */
int64_t standing_devices(const json_t *pod, const char *resource)
{
    int64_t count = 0;
    obj_each(container, obj_get(pod, "spec.containers")) {
        const json_t *limit = json_object_get(obj_get(container, "resources.limits"), resource);
        scoped(err_fini) struct err err = {0};
        int64_t milli = 0;
        if (limit && quantity_from_json(limit, &milli, &err))
            count += MIN(milli / 1000, INT32_MAX);
    }
    return count;
}

const char *standing_awaited_device(const json_t *pod)
{
    if (!standing_live(pod) || !condition_is_false(pod, "PodScheduled"))
        return NULL;
    obj_each(container, obj_get(pod, "spec.containers")) {
        obj_each_key(resource, obj_get(container, "resources.limits")) {
            scoped(free_drop) char *phrase = xasprintf("Insufficient %s", resource);
            if (strchr(resource, '/') && strstr(condition_message(pod, "PodScheduled"), phrase))
                return resource;
        }
    }
    return NULL;
}
