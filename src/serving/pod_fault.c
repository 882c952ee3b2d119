#include "serving/pod_fault.h"

#include <inttypes.h>

#include "api/condition.h"
#include "api/napping.h"
#include "api/object.h"
#include "api/pod_message.h"
#include "api/sidecar.h"
#include "base/alloc.h"
#include "base/text.h"

/* Keeps the weightier of the two. */
static printf_like(4, 5) void offer(struct pod_fault *fault, enum pod_fault_kind kind,
                                    const char *reason, const char *fmt, ...)
{
    if (kind <= fault->kind)
        return;
    pod_fault_fini(fault);
    va_list args;
    va_start(args, fmt);
    *fault = (struct pod_fault){kind, xstrdup(reason), xvasprintf(fmt, args)};
    va_end(args);
}

static void offer_exit(struct pod_fault *fault, const json_t *container, const json_t *terminated)
{
    int64_t code = obj_int(terminated, "exitCode", 0);
    scoped(free_drop) char *reason = xasprintf("ExitCode%" PRId64, code);
    scoped(buf_fini) struct buf how = {0};
    if (text_eq(obj_str(terminated, "reason"), "OOMKilled")) {
        const char *limit = obj_str(container, "resources.limits.memory");
        buf_add_text(&how, "was killed for lack of memory (OOMKilled)");
        if (limit)
            buf_printf(&how, "; raise its limit of %s", limit);
    } else {
        buf_printf(&how, "exited with code %" PRId64, code);
    }
    struct slice output = slice_trim(slice_of(obj_str(terminated, "message")));
    offer(fault, POD_FAULT_CONTAINER, reason, "Container \"%s\" %s%s%.*s",
          obj_str(container, "name") ?: "", how.data, output.len ? ": " : ".", SLICE_ARG(output));
}

static void offer_wait(struct pod_fault *fault, const json_t *container, const json_t *waiting,
                       bool kubelet)
{
    static const char *const usual[] = {"", "ContainerCreating", "PodInitializing", NULL};
    static const char *const pulling[] = {"ErrImagePull", "ImagePullBackOff", NULL};
    static const char *const no_image[] = {"ErrImageNeverPull", "InvalidImageName", NULL};

    const char *reason = obj_str(waiting, "reason") ?: "";
    const char *message = obj_str(waiting, "message") ?: reason;
    const char *image = obj_str(container, "image") ?: "";
    bool passing = kubelet || text_has_suffix(message, POD_MESSAGE_PULL_MAY_PASS);
    if (text_in(reason, no_image) || (text_in(reason, pulling) && !passing))
        offer(fault, POD_FAULT_CONTAINER, "ContainerMissing", "Unable to fetch image \"%s\": %s",
              image, message);
    else if (text_in(reason, pulling)) /* a kubelet does not say, so the deadline runs */
        offer(fault, kubelet ? POD_FAULT_STARTING : POD_FAULT_PASSING, "ErrImagePull",
              "Unable to fetch image \"%s\": %s", image, message);
    else if (!text_in(reason, usual))
        offer(fault, POD_FAULT_RESOURCES, reason, "%s", message);
}

static void offer_containers(struct pod_fault *fault, const json_t *containers,
                             const json_t *statuses, bool init, bool kubelet)
{
    obj_each(status, statuses) {
        const json_t *container = obj_find(containers, "name", obj_str(status, "name"));
        const json_t *terminated =
            obj_get(status, "state.terminated") ?: obj_get(status, "lastState.terminated");
        if (obj_bool(status, "ready", false) ||
            (init && terminated && obj_int(terminated, "exitCode", 0) == 0))
            continue;
        if (terminated)
            offer_exit(fault, container, terminated);
        offer_wait(fault, container, obj_get(status, "state.waiting"), kubelet);
        if (kubelet && !init && obj_get(status, "state.running"))
            offer(fault, POD_FAULT_STARTING, "Deploying",
                  "Container \"%s\" runs, and its probe has not passed; it must listen on $PORT at "
                  "the pod's address, not only on 127.0.0.1, or have the "
                  "annotation " ANNOTATION_SIDECAR ": \"true\".",
                  obj_str(status, "name") ?: "");
    }
}

/* The scheduler's "Insufficient nvidia.com/gpu": idle pods give those up. */
static bool lacks_device(const char *cause)
{
    static const char lacking[] = "Insufficient ";
    for (const char *at = cause; (at = strstr(at, lacking));) {
        at += strlen(lacking);
        if (at[strcspn(at, "/ ")] == '/')
            return true;
    }
    return false;
}

struct pod_fault pod_fault_of(const json_t *pod, struct pod_fault_rules rules)
{
    struct pod_fault fault = {0};
    /* One that has left service in good health may still remember an earlier crash. */
    static const char *const excused[] = {REASON_NAPPING, "GivingWay", "Waking", NULL};
    if (obj_deleting(pod) || condition_is_true(pod, CONDITION_READY) ||
        text_in(condition_reason(pod, CONDITION_READY), excused))
        return fault;

    const char *message = condition_message(pod, CONDITION_READY);
    if (text_has_suffix(message, POD_MESSAGE_AWAITS_PODS)) { /* to wake from a nap */
        offer(&fault, POD_FAULT_PASSING, "Unschedulable", "%s", message);
        return fault;
    }
    if (condition_is_false(pod, "PodScheduled")) {
        const char *cause = condition_message(pod, "PodScheduled");
        bool passing = rules.always_schedulable || (rules.kubelet && lacks_device(cause)) ||
                       text_has_suffix(cause, POD_MESSAGE_AWAITS_PODS);
        offer(&fault, passing ? POD_FAULT_PASSING : POD_FAULT_RESOURCES,
              condition_reason(pod, "PodScheduled"), "%s", cause);
    }
    offer_containers(&fault, obj_get(pod, "spec.initContainers"),
                     obj_get(pod, "status.initContainerStatuses"), true, rules.kubelet);
    offer_containers(&fault, obj_get(pod, "spec.containers"),
                     obj_get(pod, "status.containerStatuses"), false, rules.kubelet);

    if (text_eq(condition_reason(pod, CONDITION_READY), "PortMismatch"))
        offer(&fault, POD_FAULT_CONTAINER, "PortMismatch", "%s", message);
    else if (!rules.kubelet && strcasestr(message, "probe"))
        offer(&fault, POD_FAULT_STARTING, "Deploying", "%s", message);
    return fault;
}

void pod_fault_fini(struct pod_fault *fault)
{
    free(fault->reason);
    free(fault->message);
    *fault = (struct pod_fault){0};
}
