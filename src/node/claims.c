/* A PersistentVolumeClaim is a folder, named by the claim's UID, that goes with the claim. */
#include "api/condition.h"
#include "api/object.h"
#include "base/text.h"
#include "cluster/event.h"
#include "node/control.h"

enum {
    RETRY_MS = 2000
};

/* NULL if a new folder is what the claim asks for. */
static const char *why_unbound(const json_t *claim)
{
    if (text_eq(obj_str(claim, "spec.volumeMode"), "Block"))
        return "spec.volumeMode Block is not supported: a claim is a folder.";
    if (!text_empty(obj_str(claim, "spec.volumeName")) || obj_get(claim, "spec.selector"))
        return "A claim cannot bind to a PersistentVolume: leave out spec.volumeName and "
               "spec.selector to get a new folder, or mount a hostPath.";
    if (obj_get(claim, "spec.dataSource") || obj_get(claim, "spec.dataSourceRef"))
        return "spec.dataSource is not supported: a claim starts empty.";
    return NULL;
}

static bool reconcile(struct pass *pass, json_t *claim, struct err *err)
{
    (void)err;
    const char *why = why_unbound(claim);
    if (why && !text_eq(obj_str(claim, "status.phase"), "Bound")) {
        if (!text_eq(condition_message(claim, "Bound"), why))
            pass_event(pass, claim, "Warning", "ProvisioningFailed", "%s", why);
        obj_set_str(claim, "status.phase", "Pending");
        condition_put(claim, "Bound", CONDITION_FALSE, "UnsupportedField", why, pass->now_ms);
        return true;
    }
    condition_remove(claim, "Bound");
    obj_set_str(claim, "status.phase", "Bound");
    obj_set(claim, "status.accessModes", json_deep_copy(obj_get(claim, "spec.accessModes")));
    obj_set(claim, "status.capacity", json_deep_copy(obj_get(claim, "spec.resources.requests")));
    return true;
}

static bool finalize(struct pass *pass, json_t *claim, struct err *err)
{
    (void)err;
    struct node *node = pass->context;
    if (!map_remove(&node->removed_claims, obj_uid(claim))) {
        engine_remove_claim(node->engine, pass->ns, pass->name, obj_uid(claim));
        pass_requeue_after(pass, RETRY_MS);
    }
    return true;
}

void claims_on_removed(void *arg, const char *ns, const char *name, const char *failure)
{
    struct node *node = arg;
    json_auto_t *claim =
        node->claims ? cluster_get(node->cluster, KIND_PERSISTENT_VOLUME_CLAIM, ns, name) : NULL;
    if (!obj_deleting(claim))
        return;
    if (failure) {
        cluster_event_record(node->cluster, "node", claim, "Warning", "VolumeFailedDelete",
                             failure);
        return;
    }
    map_put(&node->removed_claims, obj_uid(claim), node);
    controller_enqueue(node->claims, ns, name);
}

const struct controller_type claim_controller = {
    .name = "node",
    .kind = KIND_PERSISTENT_VOLUME_CLAIM,
    .reconcile = reconcile,
    .finalizer = "kubernetes.io/pvc-protection",
    .finalize = finalize,
};
