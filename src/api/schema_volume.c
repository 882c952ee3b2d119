/* A pod's volumes, and the claims that they name. */
#include "api/schema_tables.h"

const struct field field_selector_fields[] = {
    FIELD("apiVersion", 1, STRING),
    FIELD("fieldPath", 2, STRING),
    {0},
};

const struct field resource_selector_fields[] = {
    FIELD("containerName", 1, STRING),
    FIELD("resource", 2, STRING),
    FIELD("divisor", 3, QUANTITY),
    {0},
};

const struct field host_path_fields[] = {
    FIELD("path", 1, STRING),
    FIELD("type", 2, STRING),
    {0},
};

const struct field nfs_fields[] = {
    FIELD("server", 1, STRING),
    FIELD("path", 2, STRING),
    FIELD("readOnly", 3, BOOL),
    {0},
};

static const struct field empty_dir_fields[] = {
    FIELD("medium", 1, STRING, .description = "Empty for disk, or Memory."),
    FIELD("sizeLimit", 2, QUANTITY),
    {0},
};

static const struct field key_to_path_fields[] = {
    FIELD("key", 1, STRING),
    FIELD("path", 2, STRING),
    NULLABLE("mode", 3, INT32),
    {0},
};

static const struct field key_choice_fields[] = {
    OBJECTS("items", 2, key_to_path_fields),
    NULLABLE("optional", 4, BOOL),
    {0},
};

static const struct field secret_volume_fields[] = {
    FIELD("secretName", 1, STRING),
    INLINE(0, key_choice_fields),
    NULLABLE("defaultMode", 3, INT32),
    {0},
};

static const struct field key_projection_fields[] = {
    INLINE(1, name_reference_fields),
    INLINE(0, key_choice_fields),
    {0},
};

static const struct field config_map_volume_fields[] = {
    INLINE(0, key_projection_fields),
    NULLABLE("defaultMode", 3, INT32),
    {0},
};

static const struct field downward_file_fields[] = {
    FIELD("path", 1, STRING),
    OBJECT("fieldRef", 2, field_selector_fields),
    OBJECT("resourceFieldRef", 3, resource_selector_fields),
    NULLABLE("mode", 4, INT32),
    {0},
};

static const struct field downward_projection_fields[] = {
    OBJECTS("items", 1, downward_file_fields),
    {0},
};

static const struct field downward_volume_fields[] = {
    INLINE(0, downward_projection_fields),
    NULLABLE("defaultMode", 2, INT32),
    {0},
};

static const struct field token_projection_fields[] = {
    FIELD("audience", 1, STRING),
    FIELD("expirationSeconds", 2, INT64),
    FIELD("path", 3, STRING),
    {0},
};

static const struct field projection_fields[] = {
    NULLABLE("secret", 1, OBJECT, .fields = key_projection_fields),
    NULLABLE("downwardAPI", 2, OBJECT, .fields = downward_projection_fields),
    NULLABLE("configMap", 3, OBJECT, .fields = key_projection_fields),
    NULLABLE("serviceAccountToken", 4, OBJECT, .fields = token_projection_fields),
    {0},
};

static const struct field projected_fields[] = {
    OBJECTS("sources", 1, projection_fields),
    NULLABLE("defaultMode", 2, INT32),
    {0},
};

static const struct field claim_volume_fields[] = {
    FIELD("claimName", 1, STRING),
    FIELD("readOnly", 2, BOOL),
    {0},
};

static const struct field csi_fields[] = {
    FIELD("driver", 1, STRING),
    NULLABLE("readOnly", 2, BOOL),
    FIELD("fsType", 3, STRING),
    MAP("volumeAttributes", 4, STRING),
    OBJECT("nodePublishSecretRef", 5, name_reference_fields),
    {0},
};

static const struct field claim_resources_fields[] = {
    MAP("limits", 1, QUANTITY),
    MAP("requests", 2, QUANTITY),
    {0},
};

static const struct field data_source_fields[] = {
    FIELD("apiGroup", 1, STRING),
    FIELD("kind", 2, STRING),
    FIELD("name", 3, STRING),
    FIELD("namespace", 4, STRING),
    {0},
};

const struct field claim_spec_fields[] = {
    STRINGS("accessModes", 1),
    OBJECT("resources", 2, claim_resources_fields),
    FIELD("volumeName", 3, STRING),
    OBJECT("selector", 4, label_selector_fields),
    NULLABLE("storageClassName", 5, STRING),
    FIELD("volumeMode", 6, STRING),
    OBJECT("dataSource", 7, data_source_fields),
    OBJECT("dataSourceRef", 8, data_source_fields),
    FIELD("volumeAttributesClassName", 9, STRING),
    {0},
};

static const struct field claim_template_fields[] = {
    OBJECT("metadata", 1, metadata_fields),
    OBJECT("spec", 2, claim_spec_fields),
    {0},
};

static const struct field ephemeral_fields[] = {
    OBJECT("volumeClaimTemplate", 1, claim_template_fields),
    {0},
};

static const struct field image_volume_fields[] = {
    FIELD("reference", 1, STRING),
    FIELD("pullPolicy", 2, STRING),
    {0},
};

static const struct field volume_source_fields[] = {
    NULLABLE("hostPath", 1, OBJECT, .fields = host_path_fields, .gate = FEATURE_VOLUMES_HOST_PATH),
    NULLABLE("emptyDir", 2, OBJECT, .fields = empty_dir_fields, .gate = FEATURE_VOLUMES_EMPTY_DIR),
    NULLABLE("secret", 6, OBJECT, .fields = secret_volume_fields),
    CORE_ONLY("nfs", 7, OBJECT, FIELD_NULLABLE, .fields = nfs_fields),
    NULLABLE("persistentVolumeClaim", 10, OBJECT, .fields = claim_volume_fields,
             .gate = FEATURE_PERSISTENT_VOLUME_CLAIM),
    CORE_ONLY("downwardAPI", 16, OBJECT, FIELD_NULLABLE, .fields = downward_volume_fields),
    NULLABLE("configMap", 19, OBJECT, .fields = config_map_volume_fields),
    NULLABLE("projected", 26, OBJECT, .fields = projected_fields),
    NULLABLE("csi", 28, OBJECT, .fields = csi_fields, .gate = FEATURE_VOLUMES_CSI),
    NULLABLE("ephemeral", 29, OBJECT, .fields = ephemeral_fields,
             .gate = FEATURE_VOLUMES_EPHEMERAL),
    NULLABLE("image", 30, OBJECT, .fields = image_volume_fields, .gate = FEATURE_VOLUMES_IMAGE),
    {0},
};

const struct field volume_fields[] = {
    FIELD("name", 1, STRING),
    INLINE(2, volume_source_fields),
    {0},
};
