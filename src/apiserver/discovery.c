#include "apiserver/discovery.h"

#include "api/kind.h"
#include "apiserver/reviews.h"
#include "apiserver/subresources.h"
#include "base/alloc.h"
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

static json_t *resource(const char *name, const char *singular, bool namespaced, const char *kind,
                        const char *const *verbs)
{
    return json_pack("{s:s, s:s, s:b, s:s, s:o}", "name", name, "singularName", singular,
                     "namespaced", namespaced, "kind", kind, "verbs", strings(verbs));
}

static json_t *subresource(const struct kind *kind, const struct subresource *row)
{
    scoped(free_drop) char *name = xasprintf("%s/%s", kind->plural, row->name);
    json_t *entry = resource(name, "", kind->namespaced, row->kind ?: kind->name, row->verbs);
    obj_set_str(entry, "group", row->group);
    obj_set_str(entry, "version", row->group ? "v1" : NULL);
    return entry;
}

static void add_reviews(json_t *resources, const char *api_version)
{
    for (const struct review *review = reviews; review->group; review++) {
        scoped(free_drop) char *own_version = xasprintf("%s/v1", review->group);
        scoped(free_drop) char *singular = xmemdup(review->plural, strlen(review->plural) - 1);
        if (text_eq(own_version, api_version))
            json_array_append_new(resources, resource(review->plural, singular, false, review->kind,
                                                      (const char *const[]){"create", NULL}));
    }
}

static void add_resources(json_t *resources, const struct kind *kind)
{
    static const char *const verbs[] = {
        "deletecollection", "create", "delete", "get", "list", "patch", "update", "watch", NULL};
    json_t *main = resource(kind->plural, kind->singular, kind->namespaced, kind->name,
                            kind->id == KIND_NAMESPACE ? verbs + 1 : verbs);
    obj_set(main, "shortNames", strings(kind->short_names));
    obj_set(main, "categories", strings(kind->categories));
    json_array_append_new(resources, main);
    for (const struct subresource *row = subresources; row->name; row++)
        if (subresource_is_of(row, kind))
            json_array_append_new(resources, subresource(kind, row));
}

static json_t *resource_list(const char *api_version)
{
    json_auto_t *resources = json_array();
    for (size_t i = 0; kind_served(i); i++)
        if (text_eq(kind_served(i)->api_version, api_version))
            add_resources(resources, kind_served(i));
    add_reviews(resources, api_version);
    if (json_array_size(resources) == 0)
        return NULL;
    return json_pack("{s:s, s:s, s:s, s:O}", "kind", "APIResourceList", "apiVersion", "v1",
                     "groupVersion", api_version, "resources", resources);
}

/* A group's first version is the preferred one. */
static void add_version(json_t *all, const char *group, const char *name)
{
    json_auto_t *version =
        json_pack("{s:s++, s:s}", "groupVersion", group, "/", name, "version", name);
    if (!obj_find(all, "name", group))
        json_array_append_new(all, json_pack("{s:s, s:s, s:s, s:[], s:O}", "kind", "APIGroup",
                                             "apiVersion", "v1", "name", group, "versions",
                                             "preferredVersion", version));
    json_t *versions = obj_get(obj_find(all, "name", group), "versions");
    if (!obj_find(versions, "version", name))
        json_array_append(versions, version);
}

static void add_versions(json_t *all, bool custom)
{
    for (size_t i = 0; kind_served(i); i++)
        if (*kind_served(i)->group && kind_served(i)->custom == custom)
            add_version(all, kind_served(i)->group, kind_served(i)->version);
}

/* Clients take the first group that has a name, so "ingress" is Kubernetes' kind, not Knative's. */
static json_t *groups(void)
{
    json_t *all = json_array();
    add_versions(all, false);
    add_versions(all, true);
    for (const struct review *review = reviews; review->group; review++)
        add_version(all, review->group, "v1");
    return all;
}

static json_t *version_info(void)
{
    /* These mean nothing for knap, but the Python client refuses an answer without them. */
    static const char *const blank[] = {"buildDate",    "compiler",  "gitCommit",
                                        "gitTreeState", "goVersion", "platform"};
    json_t *info = json_pack("{s:s, s:s, s:s}", "major", "1", "minor", KUBERNETES_MINOR,
                             "gitVersion", "v1." KUBERNETES_MINOR ".0+knap." KNAP_VERSION);
    for (size_t i = 0; i < countof(blank); i++)
        json_object_set_new(info, blank[i], json_string(""));
    return info;
}

json_t *discovery_document(const char *path)
{
    if (text_eq(path, "/version"))
        return version_info();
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
