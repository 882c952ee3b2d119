/* A PersistentVolume is a folder of the host, which one claim at a time is bound to. knap never
 * removes its files, whatever its reclaim policy. */
#include "api/object.h"
#include "api/selector.h"
#include "base/text.h"
#include "node/control.h"
#include "node/spec/plan.h"

json_t *volume_host_path(const json_t *volume)
{
    const char *local = obj_str(volume, "spec.local.path");
    return local ? json_pack("{s:s, s:s}", "path", local, "type", "Directory")
                 : json_deep_copy(obj_get(volume, "spec.hostPath"));
}

static bool names_claim(const json_t *volume, const json_t *claim)
{
    return text_eq(obj_str(volume, "spec.claimRef.namespace"), obj_namespace(claim)) &&
           text_eq(obj_str(volume, "spec.claimRef.name"), obj_name(claim));
}

bool volume_is_bound_to(const json_t *volume, const json_t *claim)
{
    return volume && names_claim(volume, claim) &&
           text_eq(obj_str(volume, "spec.claimRef.uid"), obj_uid(claim));
}

static int64_t capacity_of(const json_t *volume)
{
    return spec_milli(obj_get(volume, "spec.capacity.storage"));
}

bool volume_suits(const json_t *volume, const json_t *claim, struct err *err)
{
    json_auto_t *folder = volume_host_path(volume);
    const json_t *holder = obj_get(volume, "spec.claimRef");
    if (!volume || obj_deleting(volume))
        return err_set(err, ERR_NOT_FOUND, "does not exist");
    if (!folder || text_eq(obj_str(volume, "spec.volumeMode"), "Block"))
        return err_set(err, ERR_UNSUPPORTED, "must be a hostPath or local folder");
    if (holder && !volume_is_bound_to(volume, claim) &&
        !(names_claim(volume, claim) && text_empty(obj_str(holder, "uid"))))
        return err_set(err, ERR_CONFLICT,
                       "belongs to %s claim %s/%s: if that is gone, remove the volume's "
                       "spec.claimRef",
                       names_claim(volume, claim) ? "an earlier" : "the",
                       obj_str(holder, "namespace") ?: "", obj_str(holder, "name") ?: "");
    if (capacity_of(volume) < spec_milli(obj_get(claim, "spec.resources.requests.storage")))
        return err_set(err, ERR_INVALID, "has a capacity of only %s",
                       obj_str(volume, "spec.capacity.storage") ?: "0");
    obj_each(mode, obj_get(claim, "spec.accessModes"))
        if (!obj_lists(volume, "spec.accessModes", json_string_value(mode)))
            return err_set(err, ERR_INVALID, "lacks the access mode %s", json_string_value(mode));
    return true;
}

/* A claim without a class or a selector asks for a new folder, as under a default StorageClass. */
static bool is_sought(const json_t *volume, const json_t *claim)
{
    const json_t *labels = obj_get(claim, "spec.selector");
    const char *class_name = obj_str(claim, "spec.storageClassName");
    if ((!labels && !class_name) || !text_eq(class_name, obj_str(volume, "spec.storageClassName")))
        return false;
    scoped(err_fini) struct err err = {0};
    scoped(selector_drop) struct selector *selector =
        labels ? selector_from_json(labels, &err) : NULL;
    return !labels || (!err.code && selector_matches(selector, obj_labels(volume)));
}

json_t *volume_find(struct cluster *cluster, const json_t *claim)
{
    json_auto_t *volumes =
        cluster_list(cluster, &(struct cluster_query){.kind = KIND_PERSISTENT_VOLUME});
    json_t *best = NULL;
    obj_each(volume, volumes) {
        scoped(err_fini) struct err err = {0};
        if (!volume_suits(volume, claim, &err))
            continue;
        if (names_claim(volume, claim))
            return json_incref(volume);
        if (is_sought(volume, claim) && (!best || capacity_of(volume) < capacity_of(best)))
            best = volume;
    }
    return json_incref(best);
}

static bool reconcile(struct pass *pass, json_t *volume, struct err *err)
{
    (void)err;
    const json_t *holder = obj_get(volume, "spec.claimRef");
    const char *phase = "Available";
    if (!text_empty(obj_str(holder, "uid"))) {
        json_auto_t *claim =
            pass_get(pass, KIND_PERSISTENT_VOLUME_CLAIM, obj_str(holder, "namespace") ?: "",
                     obj_str(holder, "name") ?: "");
        phase = claim && volume_is_bound_to(volume, claim) ? "Bound" : "Released";
    }
    obj_set_str(volume, "status.phase", phase);
    return true;
}

const struct controller_type volume_controller = {
    .name = "node",
    .kind = KIND_PERSISTENT_VOLUME,
    .reconcile = reconcile,
};
