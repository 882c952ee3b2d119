/* Readiness. Each object that is not ready is asked which of its children holds it back, down to
 * a container. A child that is ready, or absent, ends the walk. */
#include "api/why.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/pod_message.h"
#include "base/alloc.h"
#include "base/text.h"

#define FIX_IMAGE                                                                             \
    "Check the image's name and tag. A private registry needs imagePullSecrets, and a local " \
    "image `knap image import`."
#define FIX_START "Check the container's command, and that the image is built for this machine."
#define FIX_REFERENCE "Create what it names, or take the reference out of the Service."
#define FIX_WAIT                                                                                 \
    "Wait: a revision gives way when it is idle or has had its stay. One that has a min-scale, " \
    "and a plain Deployment or Pod, does not."
#define FIX_TAINT "Give the template `tolerations` for that taint, or take the taint off the node."
#define FIX_CRASH "Read what it wrote with `knap logs`, correct that, and deploy again."

/* By a prefix of the reason; the first row that fits. */
static const struct {
    const char *reason, *fix;
} fixes[] = {
    {"ContainerMissing", FIX_IMAGE},
    {"ErrImage", FIX_IMAGE},
    {"ImagePullBackOff", FIX_IMAGE},
    {"InvalidImageName", FIX_IMAGE},
    {"OOMKilled", "Raise resources.limits.memory, or make the program use less."},
    {"StartError", FIX_START},
    {"CreateContainerError", FIX_START},
    {"CreateContainerConfigError", FIX_REFERENCE},
    {"FailedMount", FIX_REFERENCE},
    {"ExitCode0", "A Service's program must keep running, and listen on $PORT."},
    {"ExitCode", FIX_CRASH},
    {"CrashLoopBackOff", FIX_CRASH},
    {"PortMismatch", "Listen on $PORT, or name the port with `knap deploy --port`."},
    {"Unschedulable", "Ask for less in `resources`, relax the node selector, or stop other pods."},
    {"RevisionMissing", "Send the traffic to a Revision that is ready: `knap get revisions`."},
    {"NotOwned", "Delete the object that has the name, or give the Service another one."},
    {"ProgressDeadlineExceeded",
     "If it only needs longer, raise the annotation " ANNOTATION_PROGRESS_DEADLINE "."},
};

const json_t *why_find(const struct why_input *input, const char *kind, const char *name)
{
    obj_each(object, input->objects)
        if (text_eq(obj_str(object, "kind"), kind) && text_eq(obj_name(object), name))
            return object;
    return NULL;
}

json_t *why_pods(const struct why_input *input, const json_t *revision)
{
    json_t *pods = json_array();
    obj_each(object, input->objects)
        if (text_eq(obj_str(object, "kind"), "Pod") && !obj_deleting(object) &&
            text_eq(obj_label(object, LABEL_REVISION), obj_name(revision)))
            json_array_append(pods, object);
    return pods;
}

static void add_step(json_t *chain, const char *kind, const char *name, const char *reason,
                     const char *message)
{
    json_array_append_new(chain,
                          json_pack("{s:s, s:s, s:s, s:o}", "kind", kind, "name", name ?: "",
                                    "reason", reason ?: "", "message", obj_text(message ?: "")));
}

/* Returns whether it did, which is if the object exists and is not ready. */
static bool add_unready(json_t *chain, const json_t *object)
{
    if (!object || obj_ready(object))
        return false;
    bool seen = obj_observed(object);
    add_step(chain, obj_str(object, "kind") ?: "", obj_name(object),
             seen ? condition_reason(object, CONDITION_READY) : "Updating",
             seen ? condition_message(object, CONDITION_READY)
                  : "The latest change has not been acted on yet.");
    return true;
}

static void add_exit(json_t *chain, const char *name, const json_t *ended)
{
    const char *reason = obj_str(ended, "reason"), *said = obj_str(ended, "message");
    long long code = obj_int(ended, "exitCode", 0);
    bool killed = text_eq(reason, "OOMKilled"), unstarted = text_eq(reason, "StartError");
    scoped(free_drop) char *exit_reason = xasprintf("ExitCode%lld", code);
    scoped(free_drop) char *exited = xasprintf("exited with code %lld", code);
    scoped(free_drop) char *message =
        xasprintf("Container \"%s\" %s%s%.*s", name,
                  killed      ? "was killed for using too much memory"
                  : unstarted ? "could not be started"
                              : exited,
                  text_empty(said) ? "." : ": ", SLICE_ARG(slice_trim(slice_of(said))));
    add_step(chain, "Container", name, killed || unstarted ? reason : exit_reason, message);
}

/* Returns whether the container holds its pod back. */
static bool add_container(json_t *chain, const json_t *status, bool init)
{
    const char *name = obj_str(status, "name") ?: "";
    const char *reason = obj_str(status, "state.waiting.reason");
    const char *message = obj_str(status, "state.waiting.message");
    const json_t *ended = obj_get(status, "state.terminated");
    if (obj_bool(status, "ready", false) || (init && ended && !obj_int(ended, "exitCode", 0)))
        return false;
    if (!ended && (!reason || text_eq(reason, "CrashLoopBackOff")))
        ended = obj_get(status, "lastState.terminated");
    if (ended)
        add_exit(chain, name, ended);
    else if (!text_empty(message))
        add_step(chain, "Container", name, reason, message);
    return ended || !text_empty(message);
}

static void walk_pod(json_t *chain, const json_t *pod)
{
    const char *type = condition_is_false(pod, "PodScheduled") ? "PodScheduled" : CONDITION_READY;
    const char *message = condition_message(pod, type);
    /* Until a probe has found something, the message only lists containers. */
    bool telling =
        text_has_prefix(message, "containers with ") ? strchr(message, ';') != NULL : *message;
    add_step(chain, "Pod", obj_name(pod), condition_reason(pod, type),
             telling ? message : "Its pod is starting.");
    obj_each(status, obj_get(pod, "status.initContainerStatuses"))
        if (add_container(chain, status, true))
            return;
    obj_each(status, obj_get(pod, "status.containerStatuses"))
        if (add_container(chain, status, false))
            return;
}

static void walk_pods(const struct why_input *input, json_t *chain, const json_t *revision)
{
    json_auto_t *pods = why_pods(input, revision);
    obj_each(pod, pods) {
        if (!condition_is_true(pod, CONDITION_READY)) {
            walk_pod(chain, pod);
            return;
        }
    }
    obj_each(object, input->objects)
        if (text_eq(obj_str(object, "kind"), "Deployment") &&
            text_eq(obj_label(object, LABEL_REVISION), obj_name(revision)) &&
            condition_is_true(object, "ReplicaFailure"))
            add_step(chain, "Deployment", obj_name(object),
                     condition_reason(object, "ReplicaFailure"),
                     condition_message(object, "ReplicaFailure"));
}

static bool walk_revision(const struct why_input *input, json_t *chain, const char *name)
{
    const json_t *revision = why_find(input, "Revision", name);
    if (!add_unready(chain, revision))
        return false;
    walk_pods(input, chain, revision);
    return true;
}

static void walk_service(const struct why_input *input, json_t *chain)
{
    const char *name = obj_name(input->service);
    const json_t *configuration = why_find(input, "Configuration", name);
    const json_t *route = why_find(input, "Route", name);
    if (!add_unready(chain, input->service) || !obj_observed(input->service))
        return;
    if (add_unready(chain, configuration)) {
        if (obj_observed(configuration))
            walk_revision(input, chain, obj_str(configuration, "status.latestCreatedRevisionName"));
    } else if (add_unready(chain, route) && obj_observed(route)) {
        obj_each(target, obj_get(route, "spec.traffic"))
            if (walk_revision(input, chain, obj_str(target, "revisionName")))
                return;
        if (condition_is_true(route, "AllTrafficAssigned"))
            add_unready(chain, why_find(input, "Ingress", name));
    }
}

static const char *fix_for(const char *reason, const char *cause)
{
    if (text_has_suffix(cause, POD_MESSAGE_AWAITS_PODS))
        return FIX_WAIT;
    /* On a cluster a taint is often one cause among others, after a comma. */
    if (text_eq(reason, "Unschedulable") && strstr(cause, "untolerated taint") &&
        !strchr(cause, ','))
        return FIX_TAINT;
    for (size_t i = 0; i < countof(fixes); i++)
        if (text_has_prefix(reason, fixes[i].reason))
            return fixes[i].fix;
    return NULL;
}

/* The deepest step that has a message gives the cause. The fix is that step's, or else that of a
 * step above, as long as those only repeat it. */
static void add_cause(json_t *result, const json_t *chain)
{
    const char *cause = NULL, *fix = NULL;
    for (size_t i = json_array_size(chain); i-- > 0 && !fix;) {
        const json_t *step = json_array_get(chain, i);
        const char *reason = obj_str(step, "reason"), *message = obj_str(step, "message");
        if (!cause && *message)
            cause = message;
        else if (!cause && text_eq(reason, "ResolvingDigests"))
            cause = "Its image's tag is being looked up.";
        else if (!cause && text_eq(reason, "Deploying"))
            cause = "Its pod is starting.";
        fix = cause ? fix_for(reason, cause) : NULL;
        if (text_eq(obj_str(step, "kind"), "Revision") && cause)
            break;
    }
    obj_set_str(result, "cause", cause ?: "Its objects are being made.");
    obj_set_str(result, "fix", fix);
}

json_t *why_service(const struct why_input *input)
{
    const json_t *service = input->service;
    json_t *result = json_pack("{s:s, s:s*, s:s, s:[], s:[]}", "name", obj_name(service), "url",
                               obj_str(service, "status.url"), "state",
                               obj_ready(service)    ? "ready"
                               : obj_failed(service) ? "failed"
                                                     : "waiting",
                               "chain", "revisions");
    walk_service(input, obj_get(result, "chain"));
    if (!obj_ready(service))
        add_cause(result, obj_get(result, "chain"));

    const char *latest = obj_str(service, "status.latestCreatedRevisionName");
    obj_each(object, input->objects) {
        if (!text_eq(obj_str(object, "kind"), "Revision"))
            continue;
        json_auto_t *scale = why_scale(input, object);
        if (text_eq(obj_name(object), latest) || obj_int(scale, "pods", 0) ||
            obj_find(obj_get(service, "status.traffic"), "revisionName", obj_name(object)))
            json_array_insert(obj_get(result, "revisions"), 0, scale);
    }
    return result;
}
