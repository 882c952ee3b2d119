#include "kube/install/olm.h"

#include "api/object.h"
#include "base/alloc.h"
#include "kube/install/crds.h"
#include "kube/install/names.h"
#include "kube/install/roles.h"
#include "kube/install/workload.h"

#define INSTALLER INSTALL_NAME "-installer"
#define BUNDLE "operators.operatorframework.io.bundle."

static const char *const bundle_labels[][2] = {
    {BUNDLE "mediatype.v1", "registry+v1"}, {BUNDLE "manifests.v1", "manifests/"},
    {BUNDLE "metadata.v1", "metadata/"},    {BUNDLE "package.v1", INSTALL_NAME},
    {BUNDLE "channels.v1", "stable"},       {BUNDLE "channel.default.v1", "stable"},
};

/* It may create the kinds of the install, and change only the install's own objects. */
static json_t *installer_rules(const struct install *install)
{
    json_t *rules = json_pack("[o]", roles_rule("list", "storage.k8s.io", "storageclasses", NULL));
    json_auto_t *objects = install_objects(install);
    json_t *named[KIND_COUNT] = {0};
    obj_each(object, objects) {
        const struct kind *kind = kind_of(object);
        bool role = kind->id == KIND_ROLE || kind->id == KIND_CLUSTER_ROLE;
        if (!named[kind->id]) {
            named[kind->id] = roles_rule("get patch", kind->group, kind->plural, NULL);
            json_array_append_new(rules, roles_rule(role ? "create escalate bind" : "create",
                                                    kind->group, kind->plural, NULL));
            json_array_append_new(rules, named[kind->id]);
        }
        if (!obj_lists(named[kind->id], "resourceNames", obj_name(object)))
            json_array_append_new(obj_ensure_array(named[kind->id], "resourceNames"),
                                  json_string(obj_name(object)));
    }
    return rules;
}

static json_t *strategy_new(const struct install *install, json_t *args)
{
    json_auto_t *labels = json_pack("{s:s}", LABEL_APP, INSTALLER);
    json_t *deployment =
        json_pack("{s:s, s:{s:i, s:{s:O}, s:{s:{s:O}, s:o}}}", "name", INSTALLER, "spec",
                  "replicas", 1, "selector", "matchLabels", labels, "template", "metadata",
                  "labels", labels, "spec", workload_pod_spec(install->image, INSTALLER, args));
    return json_pack("{s:s, s:{s:[o], s:[{s:s, s:o}]}}", "strategy", "deployment", "spec",
                     "deployments", deployment, "clusterPermissions", "serviceAccountName",
                     INSTALLER, "rules", installer_rules(install));
}

static json_t *service_version_new(const struct install *install, json_t *args)
{
    static const char *const modes[] = {"AllNamespaces", "OwnNamespace", "SingleNamespace",
                                        "MultiNamespace"};
    json_t *csv = obj_new(KIND_OLM_SERVICE_VERSION, NULL, INSTALL_NAME ".v" KNAP_VERSION);
    obj_set_annotation(csv, "containerImage", install->image);
    obj_set_annotation(csv, "capabilities", "Basic Install");
    obj_set(csv, "spec",
            json_pack("{s:s, s:s, s:s, s:s, s:{s:s}, s:[{s:s, s:s}], s:o}", "displayName",
                      INSTALL_NAME, "description", INSTALL_SUMMARY, "version", KNAP_VERSION,
                      "minKubeVersion", INSTALL_MIN_KUBERNETES, "provider", "name", INSTALL_NAME,
                      "relatedImages", "name", INSTALL_NAME, "image", install->image, "install",
                      strategy_new(install, args)));
    for (size_t i = 0; i < countof(modes); i++)
        json_array_append_new(obj_ensure_array(csv, "spec.installModes"),
                              json_pack("{s:s, s:b}", "type", modes[i], "supported", i == 0));
    return csv;
}

static void add_owned(json_t *files, json_t *csv, enum kind_id id)
{
    const struct kind *kind = kind_get(id);
    json_t *crd = crd_new(id);
    json_array_append_new(obj_ensure_array(csv, "spec.customresourcedefinitions.owned"),
                          json_pack("{s:s, s:s, s:s, s:s, s:s}", "name", obj_name(crd), "kind",
                                    kind->name, "version", kind->version, "displayName", kind->name,
                                    "description", kind->description));
    scoped(free_drop) char *path = xasprintf("manifests/%s.yaml", obj_name(crd));
    json_object_set_new(files, path, install_file(crd));
}

json_t *olm_bundle(const struct install *install, json_t *args)
{
    json_t *files = json_object(), *csv = service_version_new(install, args);
    if (install->serving)
        add_owned(files, csv, KIND_KNATIVE_SERVING);
    if (install->eventing)
        add_owned(files, csv, KIND_KNATIVE_EVENTING);
    json_object_set_new(files, "manifests/" INSTALL_NAME ".clusterserviceversion.yaml",
                        install_file(csv));

    json_t *annotations = json_object();
    scoped(buf_fini) struct buf recipe = {0};
    buf_add_text(&recipe, "FROM scratch\nCOPY manifests /manifests/\nCOPY metadata /metadata/\n");
    for (size_t i = 0; i < countof(bundle_labels); i++) {
        json_object_set_new(annotations, bundle_labels[i][0], json_string(bundle_labels[i][1]));
        buf_printf(&recipe, "LABEL %s=%s\n", bundle_labels[i][0], bundle_labels[i][1]);
    }
    json_object_set_new(files, "metadata/annotations.yaml",
                        install_file(json_pack("{s:o}", "annotations", annotations)));
    json_object_set_new(files, "bundle.Dockerfile", json_string(recipe.data));
    return files;
}
