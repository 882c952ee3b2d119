/* A PersistentVolumeClaim is a folder, named by the claim's UID, that goes with the claim;
 * or else it is bound to a PersistentVolume (volumes.c). */
#include "api/condition.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/event.h"
#include "node/control.h"

enum {
    RETRY_MS = 2000
};

static const char *find_unsupported(const json_t *claim)
{
    if (text_eq(obj_str(claim, "spec.volumeMode"), "Block"))
        return "spec.volumeMode Block is not supported: a claim is a folder.";
    if (obj_get(claim, "spec.dataSource") || obj_get(claim, "spec.dataSourceRef"))
        return "spec.dataSource is not supported: a claim starts empty.";
    return NULL;
}

static bool has_been_bound(const json_t *claim)
{
    const char *phase = obj_str(claim, "status.phase");
    return text_eq(phase, "Bound") || text_eq(phase, "Lost");
}

static void mark_unbound(struct pass *pass, json_t *claim, const char *reason, const char *why)
{
    if (!text_eq(condition_message(claim, "Bound"), why))
        pass_event(pass, claim, "Warning", "ProvisioningFailed", "%s", why);
    obj_set_str(claim, "status.phase", has_been_bound(claim) ? "Lost" : "Pending");
    condition_put(claim, "Bound", CONDITION_FALSE, reason, why, pass->now_ms);
}

static void mark_bound(json_t *claim, const json_t *modes, const json_t *capacity)
{
    condition_remove(claim, "Bound");
    obj_set_str(claim, "status.phase", "Bound");
    obj_set(claim, "status.accessModes", json_deep_copy(modes));
    obj_set(claim, "status.capacity", json_deep_copy(capacity));
}

static bool bind_volume(struct pass *pass, json_t *claim, const char *name, struct err *err)
{
    json_auto_t *volume = cluster_get(pass->cluster, KIND_PERSISTENT_VOLUME, NULL, name);
    scoped(err_fini) struct err fault = {0};
    if (!volume_is_bound_to(volume, claim)) {
        if (!volume_suits(volume, claim, &fault)) {
            scoped(free_drop) char *why =
                xasprintf("PersistentVolume \"%s\" %s.", name, fault.message);
            mark_unbound(pass, claim, "VolumeMismatch", why);
            return true;
        }
        obj_set(volume, "spec.claimRef",
                json_pack("{s:s, s:s, s:s, s:s, s:s}", "apiVersion", "v1", "kind",
                          "PersistentVolumeClaim", "namespace", pass->ns, "name", pass->name, "uid",
                          obj_uid(claim)));
        json_auto_t *stored =
            cluster_update(pass->cluster, KIND_PERSISTENT_VOLUME, volume, NULL, err);
        if (!stored)
            return false;
    }
    mark_bound(claim, obj_get(volume, "spec.accessModes"), obj_get(volume, "spec.capacity"));
    return true;
}

/* The write brings another pass, which binds. */
static bool name_volume(struct pass *pass, const json_t *claim, const json_t *volume,
                        struct err *err)
{
    json_auto_t *named = json_deep_copy(claim);
    obj_set_str(named, "spec.volumeName", obj_name(volume));
    json_auto_t *stored = cluster_update(pass->cluster, pass->kind, named, NULL, err);
    return stored != NULL;
}

static bool reconcile(struct pass *pass, json_t *claim, struct err *err)
{
    const char *name = obj_str(claim, "spec.volumeName");
    bool fresh = !has_been_bound(claim);
    if (fresh && find_unsupported(claim)) {
        mark_unbound(pass, claim, "UnsupportedField", find_unsupported(claim));
        return true;
    }
    if (!text_empty(name))
        return bind_volume(pass, claim, name, err);
    json_auto_t *volume = fresh ? volume_find(pass->cluster, claim) : NULL;
    if (volume)
        return name_volume(pass, claim, volume, err);
    if (fresh && obj_get(claim, "spec.selector"))
        mark_unbound(pass, claim, "VolumeMismatch",
                     "No free PersistentVolume has the claim's labels, class, size and access "
                     "modes.");
    else
        mark_bound(claim, obj_get(claim, "spec.accessModes"),
                   obj_get(claim, "spec.resources.requests"));
    return true;
}

static void on_volume_change(struct controller *controller, void *context,
                             const struct cluster_change *change)
{
    (void)context, (void)change;
    controller_enqueue_all(controller, NULL);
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
    .watches = CONTROLLER_WATCHES({KIND_PERSISTENT_VOLUME, .map = on_volume_change}),
};
