#include "kube/install/install.h"

#include "api/config.h"
#include "api/eventing_keys.h"
#include "api/object.h"
#include "base/text.h"
#include "base/yaml.h"
#include "kube/install/crds.h"
#include "kube/install/hooks.h"
#include "kube/install/names.h"
#include "kube/install/roles.h"
#include "kube/install/workload.h"

static void add_namespaces(json_t *objects, const struct install *install)
{
    json_t *home = obj_new(KIND_NAMESPACE, NULL, SYSTEM_NAMESPACE);
    obj_set_label(home, "pod-security.kubernetes.io/enforce", "restricted");
    json_array_append_new(objects, home);
    if (install->eventing)
        json_array_append_new(objects, obj_new(KIND_NAMESPACE, NULL, EVENTING_NAMESPACE));
}

/* They hold only what the install chose. So the defaults are upstream's rather than those of a
 * standalone start, and applying a newer install leaves every other key as its users set it. */
static void add_config_maps(json_t *objects, const struct install *install)
{
    json_auto_t *serving = config_first_start(), *eventing = config_eventing_first_start();
    obj_each(map, serving) {
        obj_set(map, "data", NULL);
        if (text_eq(obj_name(map), "config-network"))
            obj_set_str(map, "data.ingress-class", INSTALL_INGRESS_CLASS);
        if (text_eq(obj_name(map), "config-domain") && install->domain)
            obj_set(map, "data", json_pack("{s:s}", install->domain, ""));
        if (install->serving)
            json_array_append(objects, map);
    }
    obj_each(map, install->eventing ? eventing : NULL) {
        obj_set(map, "data", NULL);
        json_array_append(objects, map);
    }
}

static json_t *labelled(json_t *objects)
{
    obj_each(object, objects)
        obj_set_label(object, "app.kubernetes.io/name", INSTALL_NAME);
    return objects;
}

json_t *install_definitions(const struct install *install)
{
    json_t *objects = json_array();
    for (enum kind_id id = 0; id < KIND_COUNT; id++)
        if (crd_is_wanted(id, install))
            json_array_append_new(objects, crd_new(id));
    return labelled(objects);
}

json_t *install_parts(const struct install *install)
{
    json_t *objects = json_array();
    add_namespaces(objects, install);
    roles_add(objects, install);
    if (install->config_maps)
        add_config_maps(objects, install);
    hooks_add(objects, install);
    workload_add(objects, install);
    return labelled(objects);
}

json_t *install_objects(const struct install *install)
{
    json_t *objects = install_definitions(install);
    json_auto_t *parts = install_parts(install);
    json_array_extend(objects, parts);
    return objects;
}

json_t *install_file(json_t *document)
{
    scoped(buf_fini) struct buf text = {0};
    yaml_write(&text, document);
    json_decref(document);
    return json_string(text.data);
}
