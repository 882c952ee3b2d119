#include "apiserver/discovery.h"

#include "api/kind.h"
#include "base/json.h"
#include "base/text.h"

/* The release of Kubernetes whose API this follows. Clients and charts check it. */
#define KUBERNETES_MINOR "34"

static json_t *strings(const char *const *list)
{
    json_t *array = *list ? json_array() : NULL;
    for (; *list; list++)
        json_array_append_new(array, json_string(*list));
    return array;
}

static json_t *resource(const struct kind *kind, const char *suffix, const char *const *verbs)
{
    return json_pack("{s:s+, s:s, s:b, s:s, s:o}", "name", kind->plural, suffix, "singularName",
                     *suffix ? "" : kind->singular, "namespaced", kind->namespaced, "kind",
                     kind->name, "verbs", strings(verbs));
}

static void add_resources(json_t *resources, const struct kind *kind)
{
    static const char *const verbs[] = {
        "deletecollection", "create", "delete", "get", "list", "patch", "update", "watch", NULL};
    json_t *main = resource(kind, "", kind->id == KIND_NAMESPACE ? verbs + 1 : verbs);
    obj_set(main, "shortNames", strings(kind->short_names));
    obj_set(main, "categories", strings(kind->categories));
    json_array_append_new(resources, main);
    if (kind->has_status)
        json_array_append_new(
            resources,
            resource(kind, "/status", (const char *const[]){"get", "patch", "update", NULL}));
    if (kind->id == KIND_POD)
        json_array_append_new(resources,
                              resource(kind, "/log", (const char *const[]){"get", NULL}));
}

static json_t *resource_list(const char *api_version)
{
    json_auto_t *resources = json_array();
    for (enum kind_id id = 0; id < KIND_COUNT; id++)
        if (text_eq(kind_get(id)->api_version, api_version))
            add_resources(resources, kind_get(id));
    if (json_array_size(resources) == 0)
        return NULL;
    return json_pack("{s:s, s:s, s:s, s:O}", "kind", "APIResourceList", "apiVersion", "v1",
                     "groupVersion", api_version, "resources", resources);
}

/* A group's first version in the table is the preferred one. */
static json_t *groups(void)
{
    json_t *all = json_array();
    for (enum kind_id id = 0; id < KIND_COUNT; id++) {
        const struct kind *kind = kind_get(id);
        if (!*kind->group)
            continue;
        json_auto_t *version =
            json_pack("{s:s, s:s}", "groupVersion", kind->api_version, "version", kind->version);
        if (!obj_find(all, "name", kind->group))
            json_array_append_new(all, json_pack("{s:s, s:s, s:s, s:[], s:O}", "kind", "APIGroup",
                                                 "apiVersion", "v1", "name", kind->group,
                                                 "versions", "preferredVersion", version));
        json_t *versions = obj_get(obj_find(all, "name", kind->group), "versions");
        if (!obj_find(versions, "version", kind->version))
            json_array_append(versions, version);
    }
    return all;
}

json_t *discovery_document(const char *path)
{
    if (text_eq(path, "/version"))
        return json_pack("{s:s, s:s, s:s}", "major", "1", "minor", KUBERNETES_MINOR, "gitVersion",
                         "v1." KUBERNETES_MINOR ".0+knap." KNAP_VERSION);
    if (text_eq(path, "/api"))
        return json_pack("{s:s, s:[s], s:[]}", "kind", "APIVersions", "versions", "v1",
                         "serverAddressByClientCIDRs");
    if (text_eq(path, "/api/v1"))
        return resource_list("v1");
    if (text_eq(path, "/apis"))
        return json_pack("{s:s, s:s, s:o}", "kind", "APIGroupList", "apiVersion", "v1", "groups",
                         groups());
    if (!text_has_prefix(path, "/apis/"))
        return NULL;
    const char *name = path + strlen("/apis/");
    if (strchr(name, '/'))
        return resource_list(name);
    json_auto_t *all = groups();
    return json_incref(obj_find(all, "name", name));
}
