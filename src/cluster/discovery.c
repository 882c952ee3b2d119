#include "cluster/discovery.h"

#include "base/alloc.h"
#include "base/encode.h"
#include "base/json.h"
#include "base/text.h"
#include "cluster/remote.h"

struct found {
    struct kind kind;
    json_t *resource; /* holds its strings */
};

static void found_free(void *arg)
{
    struct found *found = arg;
    json_decref(found->resource);
    free(found);
}

void discovery_fini(struct discovery *discovery)
{
    map_clear(&discovery->kinds, found_free);
}

/* It becomes part of a path. */
static bool is_api_version(const char *text)
{
    return !text_empty(text) && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-/")] &&
           strchr(text, '/') == strrchr(text, '/') && !strstr(text, "..");
}

static struct found *found_new(json_t *resource, const char *api_version)
{
    const char *slash = strchr(api_version, '/');
    obj_set_str(resource, "apiVersion", api_version);
    obj_set(resource, "group", json_stringn(api_version, slash ? slash - api_version : 0));
    struct found *found = xmalloc(sizeof *found);
    found->resource = json_incref(resource);
    found->kind = (struct kind){
        .id = KIND_COUNT,
        .group = obj_str(resource, "group"),
        .api_version = obj_str(resource, "apiVersion"),
        .name = obj_str(resource, "kind"),
        .plural = obj_str(resource, "name"),
        .namespaced = obj_bool(resource, "namespaced", false),
    };
    return found;
}

static json_t *list_resources(struct cluster *cluster, const char *api_version, struct err *err)
{
    if (!is_api_version(api_version))
        return NULL;
    scoped(free_drop) char *path =
        xasprintf("/%s/%s", strchr(api_version, '/') ? "apis" : "api", api_version);
    return remote_call(cluster, "GET", path, NULL, err);
}

const struct kind *discovery_find(struct discovery *discovery, const char *api_version,
                                  const char *name, struct err *err)
{
    api_version = api_version ?: "";
    name = name ?: "";
    scoped(free_drop) char *key = xasprintf("%s %s", api_version, name);
    struct found *found = map_get(&discovery->kinds, key);
    if (found)
        return &found->kind;
    json_auto_t *list = list_resources(discovery->cluster, api_version, err);
    if (err->code && err->code != ERR_NOT_FOUND)
        return NULL;
    obj_each(resource, obj_get(list, "resources")) {
        bool subresource = strchr(obj_str(resource, "name") ?: "/", '/');
        if (!subresource && *name && text_eq(obj_str(resource, "kind"), name)) {
            map_put(&discovery->kinds, key, found = found_new(resource, api_version));
            return &found->kind;
        }
    }
    err_set(err, ERR_NOT_FOUND, "the API has no kind \"%s\" with apiVersion \"%s\"", name,
            api_version);
    return NULL;
}

void discovery_add_path(struct buf *out, const struct kind *kind, const char *ns, const char *name)
{
    buf_printf(out, "/%s/%s", *kind->group ? "apis" : "api", kind->api_version);
    if (kind->namespaced && !text_empty(ns)) {
        buf_add_text(out, "/namespaces/");
        percent_encode(out, slice_of(ns));
    }
    buf_printf(out, "/%s", kind->plural);
    if (name) {
        buf_add_char(out, '/');
        percent_encode(out, slice_of(name));
    }
}
