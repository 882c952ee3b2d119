/* Keeps the Pods of api/own_pods.h, in those of their namespaces that exist. Each start makes them
 * anew, so their age is knap's. */
#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/own_pods.h"
#include "base/text.h"
#include "node/control.h"

#define IMAGE "knap:" KNAP_VERSION

static json_t *desired_pod(const struct own_pod *own)
{
    json_t *pod = obj_new(KIND_POD, own->ns, own->name);
    obj_set_label(pod, LABEL_APP, own->app);
    obj_set_label(pod, "role", own->app); /* upstream's selector for the activator has both */
    obj_set_label(pod, "app.kubernetes.io/name", "knap");
    obj_set_annotation(pod, PREFIX_KNAP "note",
                       "This Pod stands for a part of knap's own process, and has no container.");
    obj_set(pod, "spec",
            json_pack("{s:s, s:[{s:s, s:s}]}", "nodeName", NODE_NAME, "containers", "name",
                      own->app, "image", IMAGE));
    return pod;
}

static void describe(json_t *pod, const struct own_pod *own, int64_t now_ms)
{
    const char *started = obj_str(pod, "metadata.creationTimestamp");
    obj_set(pod, "status",
            json_pack("{s:s, s:s, s:[{s:s, s:s, s:s, s:b, s:b, s:i, s:{s:{s:s}}}]}", "phase",
                      "Running", "startTime", started, "containerStatuses", "name", own->app,
                      "image", IMAGE, "imageID", "", "ready", true, "started", true, "restartCount",
                      0, "state", "running", "startedAt", started));
    static const char *const types[] = {"PodScheduled", "Initialized", "ContainersReady",
                                        CONDITION_READY};
    for (size_t i = 0; i < countof(types); i++)
        condition_put(pod, types[i], CONDITION_TRUE, NULL, NULL, now_ms);
}

static bool ensure(struct pass *pass, const struct own_pod *own, struct err *err)
{
    json_auto_t *pod = pass_get(pass, KIND_POD, own->ns, own->name);
    if (!pod) {
        json_auto_t *want = desired_pod(own);
        pod = cluster_create(pass->cluster, KIND_POD, want, NULL, err);
    }
    if (!pod || obj_get(pod, "status.startTime"))
        return pod != NULL;
    describe(pod, own, pass->now_ms);
    json_auto_t *described = cluster_update_status(pass->cluster, KIND_POD, pod, NULL, err);
    return described != NULL;
}

static bool reconcile(struct pass *pass, json_t *ns, struct err *err)
{
    for (const struct own_pod *own = own_pods; own->name; own++)
        if (text_eq(own->ns, obj_name(ns)) && !ensure(pass, own, err))
            return false;
    return true;
}

const struct controller_type self_controller = {
    .name = "node",
    .kind = KIND_NAMESPACE,
    .reconcile = reconcile,
};
