#include "api/feature.h"

#include <strings.h>

#include "api/config_maps.h"

#define PODSPEC "kubernetes.podspec-"

enum {
    ON_BY_DEFAULT = 1 << 0,
    ALLOWED_IS_ON = 1 << 1, /* otherwise "allowed" means disabled */
    ON_AT_FIRST_START = 1 << 2,
    REACHES_HOST = 1 << 3,
};

static const struct {
    const char *key;
    unsigned traits;
} features[FEATURE_COUNT] = {
    [FEATURE_NONE] = {"", ON_BY_DEFAULT},
    [FEATURE_MULTI_CONTAINER] = {"multi-container", ON_BY_DEFAULT},
    [FEATURE_MULTI_CONTAINER_PROBING] = {"multi-container-probing", ON_AT_FIRST_START},
    [FEATURE_INIT_CONTAINERS] = {PODSPEC "init-containers", ON_AT_FIRST_START},
    [FEATURE_AFFINITY] = {PODSPEC "affinity", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_TOPOLOGY_SPREAD] = {PODSPEC "topologyspreadconstraints",
                                 ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_HOST_ALIASES] = {PODSPEC "hostaliases", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_NODE_SELECTOR] = {PODSPEC "nodeselector", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_TOLERATIONS] = {PODSPEC "tolerations", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_RUNTIME_CLASS_NAME] = {PODSPEC "runtimeclassname", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_PRIORITY_CLASS_NAME] = {PODSPEC "priorityclassname",
                                     ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_SCHEDULER_NAME] = {PODSPEC "schedulername", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_DNS_POLICY] = {PODSPEC "dnspolicy", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_DNS_CONFIG] = {PODSPEC "dnsconfig", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_SHARE_PROCESS_NAMESPACE] = {PODSPEC "shareprocessnamespace",
                                         ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_FIELD_REF] = {PODSPEC "fieldref", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_SECURITY_CONTEXT] = {PODSPEC "securitycontext", ALLOWED_IS_ON | ON_AT_FIRST_START},
    [FEATURE_VOLUMES_EMPTY_DIR] = {PODSPEC "volumes-emptydir", ON_BY_DEFAULT},
    [FEATURE_VOLUMES_CSI] = {PODSPEC "volumes-csi", ON_AT_FIRST_START},
    [FEATURE_VOLUMES_EPHEMERAL] = {PODSPEC "volumes-ephemeral", ON_AT_FIRST_START},
    [FEATURE_VOLUMES_IMAGE] = {PODSPEC "volumes-image", ON_AT_FIRST_START},
    [FEATURE_PERSISTENT_VOLUME_CLAIM] = {PODSPEC "persistent-volume-claim", ON_AT_FIRST_START},
    [FEATURE_PERSISTENT_VOLUME_WRITE] = {PODSPEC "persistent-volume-write", ON_AT_FIRST_START},
    [FEATURE_HOST_IPC] = {PODSPEC "hostipc", ALLOWED_IS_ON | REACHES_HOST},
    [FEATURE_HOST_PID] = {PODSPEC "hostpid", ALLOWED_IS_ON | REACHES_HOST},
    [FEATURE_HOST_NETWORK] = {PODSPEC "hostnetwork", ALLOWED_IS_ON | REACHES_HOST},
    [FEATURE_VOLUMES_HOST_PATH] = {PODSPEC "volumes-hostpath", REACHES_HOST},
    [FEATURE_MOUNT_PROPAGATION] = {PODSPEC "volumes-mount-propagation", REACHES_HOST},
    [FEATURE_ADD_CAPABILITIES] = {"kubernetes.containerspec-addcapabilities", REACHES_HOST},
    [FEATURE_TAG_HEADER_ROUTING] = {"tag-header-based-routing", 0},
    [FEATURE_AUTODETECT_HTTP2] = {"autodetect-http2", 0},
};

const char *feature_key(enum feature feature)
{
    return features[feature].key;
}

bool feature_reaches_host(enum feature feature)
{
    return features[feature].traits & REACHES_HOST;
}

static bool has_word(const json_t *data, const char *key, const char *word)
{
    return strcasecmp(json_string_value(json_object_get(data, key)) ?: "", word) == 0;
}

void features_read(const json_t *data, struct config_features *config)
{
    for (size_t i = 0; i < FEATURE_COUNT; i++) {
        const char *key = features[i].key;
        if (has_word(data, key, "allowed"))
            config->on[i] = features[i].traits & ALLOWED_IS_ON;
        else if (features[i].traits & ON_BY_DEFAULT)
            config->on[i] = !has_word(data, key, "disabled");
        else
            config->on[i] = has_word(data, key, "enabled");
    }
    if (has_word(data, "secure-pod-defaults", "enabled"))
        config->secure_pod_defaults = SECURE_POD_ENABLED;
    else if (has_word(data, "secure-pod-defaults", "AllowRootBounded"))
        config->secure_pod_defaults = SECURE_POD_ALLOW_ROOT;
}

const char *features_find_unread(const json_t *data)
{
    for (size_t i = 0; i < FEATURE_COUNT; i++) {
        const char *key = features[i].key;
        if (json_object_get(data, key) && !has_word(data, key, "enabled") &&
            !has_word(data, key, "allowed") && !has_word(data, key, "disabled"))
            return key;
    }
    return NULL;
}

json_t *features_first_start(void)
{
    json_t *data = json_object();
    for (size_t i = 0; i < FEATURE_COUNT; i++)
        if (features[i].traits & ON_AT_FIRST_START)
            json_object_set_new(data, features[i].key, json_string("enabled"));
    return data;
}
