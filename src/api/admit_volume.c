/* A pod's volumes and mounts. */
#include "api/admission.h"
#include "base/alloc.h"
#include "base/path.h"

static const char *relative_path_fault(const char *path)
{
    return *path == '/' || path_climbs(path) ? "must be a relative path without '..'" : NULL;
}

const char *absolute_path_fault(const char *path)
{
    return *path != '/' || path_climbs(path) ? "must be an absolute path without '..'" : NULL;
}

/* Names that start with ".." are kept for swapping a volume's files at once. */
static const char *file_path_fault(const char *path)
{
    return text_has_prefix(path, "..") ? "must not start with '..'" : relative_path_fault(path);
}

static const char *field_path_fault(const char *path)
{
    bool subscript = (text_has_prefix(path, "metadata.labels['") ||
                      text_has_prefix(path, "metadata.annotations['")) &&
                     text_has_suffix(path, "']");
    if (subscript || text_in(path, WORDS("metadata.name", "metadata.namespace", "metadata.uid",
                                         "metadata.labels", "metadata.annotations", "spec.nodeName",
                                         "spec.serviceAccountName", "status.hostIP",
                                         "status.hostIPs", "status.podIP", "status.podIPs")))
        return NULL;
    return "must be a pod's name, namespace, uid, labels, annotations, nodeName, "
           "serviceAccountName, hostIP or podIP, as in metadata.name";
}

void check_field_ref(const struct spot *source)
{
    if (obj_get(source->json, "fieldRef"))
        check_present(source, "fieldRef.fieldPath");
    check_name(source, "fieldRef.fieldPath", field_path_fault);
    if (obj_get(source->json, "resourceFieldRef"))
        check_present(source, "resourceFieldRef.resource");
    check_word(source, "resourceFieldRef.resource",
               WORDS("limits.cpu", "limits.memory", "limits.ephemeral-storage", "requests.cpu",
                     "requests.memory", "requests.ephemeral-storage"));
}

static void check_file(const struct spot *file)
{
    check_present(file, "path");
    check_name(file, "path", file_path_fault);
    check_range(file, "mode", 0, 0777);
}

static void check_keys(const struct spot *parent, const char *field, const char *name_field)
{
    struct spot source = spot_at(parent, field);
    if (!source.json)
        return;
    check_present(&source, name_field);
    check_range(&source, "defaultMode", 0, 0777);
    spot_each(item, &source, "items") {
        check_present(&item, "key");
        check_file(&item);
    }
}

static void check_downward(const struct spot *parent)
{
    check_range(parent, "downwardAPI.defaultMode", 0, 0777);
    spot_each(item, parent, "downwardAPI.items") {
        check_choice(&item, WORDS("fieldRef", "resourceFieldRef"));
        check_field_ref(&item);
        check_file(&item);
    }
}

static void check_projection(const struct spot *projection)
{
    check_choice(projection, WORDS("secret", "configMap", "serviceAccountToken", "downwardAPI"));
    check_keys(projection, "secret", "name");
    check_keys(projection, "configMap", "name");
    check_downward(projection);
    struct spot token = spot_at(projection, "serviceAccountToken");
    if (token.json) {
        check_file(&token);
        check_range(&token, "expirationSeconds", 600, UINT32_MAX);
    }
}

static void check_volume(const struct spot *volume)
{
    static const char *const required[][2] = {
        {"hostPath", "hostPath.path"}, {"persistentVolumeClaim", "persistentVolumeClaim.claimName"},
        {"csi", "csi.driver"},         {"ephemeral", "ephemeral.volumeClaimTemplate"},
        {"image", "image.reference"},
    };
    check_present(volume, "name");
    check_name(volume, "name", name_fault_label);
    check_unique(volume, "name");
    check_choice(volume,
                 WORDS("secret", "configMap", "projected", "emptyDir", "persistentVolumeClaim",
                       "hostPath", "downwardAPI", "csi", "ephemeral", "image", "nfs"));
    for (size_t i = 0; i < countof(required); i++)
        if (obj_get(volume->json, required[i][0]))
            check_present(volume, required[i][1]);

    check_keys(volume, "secret", "secretName");
    check_keys(volume, "configMap", "name");
    check_downward(volume);
    check_range(volume, "projected.defaultMode", 0, 0777);
    spot_each(projection, volume, "projected.sources")
        check_projection(&projection);
    check_word(volume, "emptyDir.medium", WORDS("Memory"));
    if (text_has_prefix(obj_str(volume->json, "emptyDir.sizeLimit"), "-"))
        refuse(volume, "emptyDir.sizeLimit", "must not be negative");
    check_name(volume, "persistentVolumeClaim.claimName", name_fault_subdomain);
    check_name(volume, "hostPath.path", absolute_path_fault);
    check_word(volume, "hostPath.type",
               WORDS("DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket",
                     "CharDevice", "BlockDevice"));
    check_word(volume, "image.pullPolicy", WORDS("Always", "IfNotPresent", "Never"));
}

void check_volumes(const struct spot *spec)
{
    spot_each(volume, spec, "volumes")
        check_volume(&volume);
}

static void check_mount_path(const struct spot *mount, json_t *taken, bool in_revision)
{
    const char *path = obj_str(mount->json, "mountPath");
    if (!check_present(mount, "mountPath"))
        return;
    scoped(free_drop) char *clean = path_clean(path);
    if (absolute_path_fault(path))
        check_name(mount, "mountPath", absolute_path_fault);
    else if (text_eq(clean, "/") || (in_revision && text_in(clean, WORDS("/dev", "/dev/log"))))
        refuse(mount, "mountPath", "\"%s\" is a reserved path", path);
    else if (json_object_get(taken, clean))
        refuse(mount, "mountPath", "duplicate value \"%s\"", path);
    json_object_set_new(taken, clean, json_true());
}

void check_mounts(const struct spot *container, const json_t *volumes, bool in_revision)
{
    json_auto_t *taken = NULL;
    spot_each(mount, container, "volumeMounts") {
        taken = taken ?: json_object();
        check_mount_path(&mount, taken, in_revision);
        check_name(&mount, "subPath", relative_path_fault);
        check_name(&mount, "subPathExpr", relative_path_fault);
        check_word(&mount, "mountPropagation", WORDS("None", "HostToContainer"));
        if (!check_present(&mount, "name"))
            continue;
        const json_t *volume = obj_find(volumes, "name", obj_str(mount.json, "name"));
        if (!volume)
            refuse(&mount, "name", "there is no volume \"%s\"", obj_str(mount.json, "name"));
        if (in_revision && obj_bool(volume, "persistentVolumeClaim.readOnly", false) &&
            !obj_bool(mount.json, "readOnly", false))
            refuse(&mount, "readOnly", "must be true, since the volume is readOnly");
    }
}
