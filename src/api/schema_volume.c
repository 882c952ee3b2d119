/* A pod's volumes, and the claims that they name. */
#include "api/schema_tables.h"

const struct field field_selector_fields[] = {
    FIELD("apiVersion", 1, STRING, .description = "v1."),
    FIELD("fieldPath", 2, STRING,
          .description = "Such as metadata.name, metadata.labels['app'] or status.podIP."),
    {0},
};

const struct field resource_selector_fields[] = {
    FIELD("containerName", 1, STRING, .description = "The container. Required in a volume."),
    FIELD("resource", 2, STRING, .description = "Such as limits.memory or requests.cpu."),
    FIELD("divisor", 3, QUANTITY, .description = "The unit of the result, such as 1Mi."),
    {0},
};

const struct field host_path_fields[] = {
    FIELD("path", 1, STRING, .description = "An absolute path on the machine."),
    FIELD("type", 2, STRING,
          .description = "What must be there, such as Directory, DirectoryOrCreate or File."),
    {0},
};

const struct field nfs_fields[] = {
    FIELD("server", 1, STRING, .description = "The server's name or address."),
    FIELD("path", 2, STRING, .description = "What it exports."),
    FIELD("readOnly", 3, BOOL, .description = "Forbids writing."),
    {0},
};

static const struct field empty_dir_fields[] = {
    FIELD("medium", 1, STRING, .description = "Empty for disk, or Memory."),
    FIELD("sizeLimit", 2, QUANTITY,
          .description = "The most that it may hold. Enforced only for Memory."),
    {0},
};

static const struct field key_to_path_fields[] = {
    FIELD("key", 1, STRING, .description = "The key whose value the file holds."),
    FIELD("path", 2, STRING, .description = "The file, within the volume."),
    NULLABLE("mode", 3, INT32, .description = "The file's permission bits."),
    {0},
};

static const struct field key_choice_fields[] = {
    OBJECTS("items", 2, key_to_path_fields,
            .description = "The keys to show. By default each is a file of its name."),
    NULLABLE("optional", 4, BOOL,
             .description = "Whether the pod may start without the object or its keys."),
    {0},
};

static const struct field secret_volume_fields[] = {
    FIELD("secretName", 1, STRING, .description = "A Secret of the pod's namespace."),
    INLINE(0, key_choice_fields),
    NULLABLE("defaultMode", 3, INT32,
             .description = "The files' permission bits; 0644 by default."),
    {0},
};

static const struct field key_projection_fields[] = {
    INLINE(1, name_reference_fields),
    INLINE(0, key_choice_fields),
    {0},
};

static const struct field config_map_volume_fields[] = {
    INLINE(0, key_projection_fields),
    NULLABLE("defaultMode", 3, INT32,
             .description = "The files' permission bits; 0644 by default."),
    {0},
};

static const struct field downward_file_fields[] = {
    FIELD("path", 1, STRING, .description = "The file, within the volume."),
    OBJECT("fieldRef", 2, field_selector_fields, .description = "A field of the pod."),
    OBJECT("resourceFieldRef", 3, resource_selector_fields,
           .description = "A request or a limit of a container."),
    NULLABLE("mode", 4, INT32, .description = "The file's permission bits."),
    {0},
};

static const struct field downward_projection_fields[] = {
    OBJECTS("items", 1, downward_file_fields, .description = "The files, and what each holds."),
    {0},
};

static const struct field downward_volume_fields[] = {
    INLINE(0, downward_projection_fields),
    NULLABLE("defaultMode", 2, INT32,
             .description = "The files' permission bits; 0644 by default."),
    {0},
};

static const struct field token_projection_fields[] = {
    FIELD("audience", 1, STRING, .description = "Whom the token is for."),
    FIELD("expirationSeconds", 2, INT64, .description = "How long it is valid."),
    FIELD("path", 3, STRING, .description = "The file, within the volume."),
    {0},
};

static const struct field projection_fields[] = {
    NULLABLE("secret", 1, OBJECT, .fields = key_projection_fields,
             .description = "Keys of a Secret."),
    NULLABLE("downwardAPI", 2, OBJECT, .fields = downward_projection_fields,
             .description = "Facts about the pod."),
    NULLABLE("configMap", 3, OBJECT, .fields = key_projection_fields,
             .description = "Keys of a ConfigMap."),
    NULLABLE("serviceAccountToken", 4, OBJECT, .fields = token_projection_fields,
             .description = "A token of the pod's ServiceAccount."),
    {0},
};

static const struct field projected_fields[] = {
    OBJECTS("sources", 1, projection_fields, .description = "What the folder holds."),
    NULLABLE("defaultMode", 2, INT32,
             .description = "The files' permission bits; 0644 by default."),
    {0},
};

static const struct field claim_volume_fields[] = {
    FIELD("claimName", 1, STRING, .description = "A PersistentVolumeClaim of the pod's namespace."),
    FIELD("readOnly", 2, BOOL, .description = "Forbids writing."),
    {0},
};

static const struct field csi_fields[] = {
    FIELD("driver", 1, STRING, .description = "The driver's name."),
    NULLABLE("readOnly", 2, BOOL, .description = "Forbids writing."),
    FIELD("fsType", 3, STRING, .description = "The file system."),
    MAP("volumeAttributes", 4, STRING, .description = "Settings for the driver."),
    OBJECT("nodePublishSecretRef", 5, name_reference_fields,
           .description = "A Secret for the driver."),
    {0},
};

static const struct field claim_resources_fields[] = {
    MAP("limits", 1, QUANTITY, .description = "The most storage."),
    MAP("requests", 2, QUANTITY, .description = "The storage that is needed."),
    {0},
};

static const struct field data_source_fields[] = {
    FIELD("apiGroup", 1, STRING, .description = "The source's API group."),
    FIELD("kind", 2, STRING, .description = "The source's kind."),
    FIELD("name", 3, STRING, .description = "The source's name."),
    FIELD("namespace", 4, STRING, .description = "The source's namespace."),
    {0},
};

const struct field claim_spec_fields[] = {
    STRINGS("accessModes", 1, .description = "Such as ReadWriteOnce or ReadWriteMany."),
    OBJECT("resources", 2, claim_resources_fields, .description = "Its size."),
    FIELD("volumeName", 3, STRING, .description = "A PersistentVolume, in place of a new folder."),
    OBJECT("selector", 4, label_selector_fields,
           .description = "Picks a PersistentVolume by its labels."),
    NULLABLE("storageClassName", 5, STRING,
             .description = "Picks a free PersistentVolume of that class, if there is one."),
    FIELD("volumeMode", 6, STRING, .description = "Only Filesystem is supported."),
    OBJECT("dataSource", 7, data_source_fields,
           .description = "Not supported: a claim starts empty."),
    OBJECT("dataSourceRef", 8, data_source_fields,
           .description = "Not supported: a claim starts empty."),
    FIELD("volumeAttributesClassName", 9, STRING, .description = "No effect."),
    {0},
};

static const struct field claim_template_fields[] = {
    OBJECT("metadata", 1, metadata_fields, .description = "The claim's labels and annotations."),
    OBJECT("spec", 2, claim_spec_fields, .description = "What the claim asks for."),
    {0},
};

static const struct field ephemeral_fields[] = {
    OBJECT("volumeClaimTemplate", 1, claim_template_fields,
           .description = "The claim for each pod."),
    {0},
};

static const struct field image_volume_fields[] = {
    FIELD("reference", 1, STRING, .description = "An OCI image."),
    FIELD("pullPolicy", 2, STRING, .description = "Always, IfNotPresent or Never."),
    {0},
};

static const struct field volume_source_fields[] = {
    NULLABLE("hostPath", 1, OBJECT, .fields = host_path_fields, .gate = FEATURE_VOLUMES_HOST_PATH,
             .description = "A file or folder of the machine."),
    NULLABLE("emptyDir", 2, OBJECT, .fields = empty_dir_fields, .gate = FEATURE_VOLUMES_EMPTY_DIR,
             .description = "An empty folder that lasts as long as the pod."),
    NULLABLE("secret", 6, OBJECT, .fields = secret_volume_fields,
             .description = "A Secret's keys as files."),
    CORE_ONLY("nfs", 7, OBJECT, FIELD_NULLABLE, .fields = nfs_fields,
              .description = "An NFS export. Not supported."),
    NULLABLE("persistentVolumeClaim", 10, OBJECT, .fields = claim_volume_fields,
             .gate = FEATURE_PERSISTENT_VOLUME_CLAIM,
             .description = "A folder that outlasts the pod."),
    CORE_ONLY("downwardAPI", 16, OBJECT, FIELD_NULLABLE, .fields = downward_volume_fields,
              .description = "Facts about the pod as files."),
    NULLABLE("configMap", 19, OBJECT, .fields = config_map_volume_fields,
             .description = "A ConfigMap's keys as files."),
    NULLABLE("projected", 26, OBJECT, .fields = projected_fields,
             .description = "Several sources in one folder."),
    NULLABLE("csi", 28, OBJECT, .fields = csi_fields, .gate = FEATURE_VOLUMES_CSI,
             .description = "A volume from a storage driver. Not supported."),
    NULLABLE("ephemeral", 29, OBJECT, .fields = ephemeral_fields, .gate = FEATURE_VOLUMES_EPHEMERAL,
             .description = "A claim that lasts as long as the pod. Not supported."),
    NULLABLE("image", 30, OBJECT, .fields = image_volume_fields, .gate = FEATURE_VOLUMES_IMAGE,
             .description = "An image's files. Not supported."),
    {0},
};

const struct field volume_fields[] = {
    FIELD("name", 1, STRING, .description = "What volumeMounts call it."),
    INLINE(2, volume_source_fields),
    {0},
};
