#include "eventing/control/destination.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/uri.h"
#include "cluster/discovery.h"
#include "cluster/remote.h"

enum {
    FOREIGN_FOUND_MS = 60 * 1000,
    FOREIGN_MISSING_MS = 5000,
};

const struct kind *reference_kind(const json_t *ref)
{
    const char *name = obj_str(ref, "kind"), *group = obj_str(ref, "group");
    if (obj_str(ref, "apiVersion"))
        return kind_find(obj_str(ref, "apiVersion"), name);
    for (enum kind_id id = 0; group && id < KIND_COUNT; id++)
        if (text_eq(kind_get(id)->name, name) && text_eq(kind_get(id)->group, group))
            return kind_get(id);
    return NULL;
}

/* Any resource of a cluster may be addressable. Such a one is not mirrored, so the pass looks again
 * from time to time. */
static json_t *get_foreign(struct pass *pass, const json_t *ref, const char *ns, const char *name,
                           struct err *err)
{
    scoped(discovery_fini) struct discovery discovery = {.cluster = pass->cluster};
    const struct kind *kind =
        discovery_find(&discovery, obj_str(ref, "apiVersion"), obj_str(ref, "kind"), err);
    json_t *object = NULL;
    if (kind) {
        scoped(buf_fini) struct buf path = {0};
        discovery_add_path(&path, kind, ns, name);
        object = remote_call(pass->cluster, "GET", path.data, NULL, err);
    }
    bool settled = obj_get(object, "status.address.url") || obj_get(object, "status.addresses") ||
                   condition_is_true(object, CONDITION_READY);
    if (pass->controller)
        pass_requeue_after(pass, settled ? FOREIGN_FOUND_MS : FOREIGN_MISSING_MS);
    return object;
}

json_t *reference_get(struct pass *pass, const json_t *ref, struct err *err)
{
    const struct kind *kind = reference_kind(ref);
    const char *name = obj_str(ref, "name") ?: "", *ns = obj_str(ref, "namespace");
    ns = text_empty(ns) ? pass->ns : ns;
    if (!kind && cluster_is_remote(pass->cluster))
        return get_foreign(pass, ref, ns, name, err);
    if (!kind) {
        err_set(err, ERR_INVALID, "knap has no kind %s in %s", obj_str(ref, "kind") ?: "",
                obj_str(ref, "apiVersion") ?: obj_str(ref, "group") ?: "");
        return NULL;
    }
    json_t *object = pass_get(pass, kind->id, ns, name);
    if (!object)
        err_set(err, ERR_NOT_FOUND, "%s%s%s \"%s\" not found in namespace %s", kind->plural,
                *kind->group ? "." : "", kind->group, name, ns);
    return object;
}

json_t *reference_to(const json_t *object)
{
    return object ? json_pack("{s:s, s:s, s:s, s:s}", "apiVersion", obj_str(object, "apiVersion"),
                              "kind", obj_str(object, "kind"), "namespace", obj_namespace(object),
                              "name", obj_name(object))
                  : NULL;
}

/* A new Addressable. */
static json_t *address_of(const json_t *target, const json_t *spec, struct err *err)
{
    const char *kind = obj_str(target, "kind"), *wanted = obj_str(spec, "ref.address");
    if (kind_of(target) == kind_get(KIND_CORE_SERVICE))
        return json_pack("{s:o}", "url",
                         json_sprintf("%s://%s.%s." CLUSTER_SERVICE_DOMAIN,
                                      obj_str(spec, "CACerts") ? "https" : "http", obj_name(target),
                                      obj_namespace(target)));
    const json_t *all = obj_get(target, "status.addresses");
    json_t *address = wanted ? obj_find(all, "name", wanted) : json_array_get(all, 0);
    if (!json_array_size(all))
        address = obj_get(target, "status.address");
    const char *url = obj_str(address, "url");
    if (url && !uri_fault_http(url))
        return json_incref(address);
    if (url)
        err_set(err, ERR_UNAVAILABLE, "the address of %s %s %s", kind, obj_name(target),
                uri_fault_http(url));
    else if (wanted && all)
        err_set(err, ERR_UNAVAILABLE, "%s %s has no address named %s", kind, obj_name(target),
                wanted);
    else
        err_set(err, ERR_UNAVAILABLE, "%s %s has no address yet: see its conditions", kind,
                obj_name(target));
    return NULL;
}

bool destination_resolve(struct pass *pass, const json_t *spec, struct destination *out,
                         struct err *err)
{
    const char *uri = obj_str(spec, "uri");
    json_auto_t *address = NULL;
    if (obj_get(spec, "ref")) {
        json_auto_t *target = reference_get(pass, obj_get(spec, "ref"), err);
        address = target ? address_of(target, spec, err) : NULL;
        if (!address)
            return false;
    }
    const char *base = obj_str(address, "url");
    scoped(free_drop) char *url = base && uri ? uri_resolve(base, uri) : xstrdup(base ?: uri ?: "");
    if (uri_fault_http(url))
        return err_set(err, ERR_INVALID, "\"%s\" %s", url, uri_fault_http(url));
    *out = (struct destination){
        .url = take(url),
        .ca_certs = xstrdup(obj_str(spec, "CACerts") ?: obj_str(address, "CACerts")),
        .audience = xstrdup(obj_str(spec, "audience") ?: obj_str(address, "audience")),
    };
    return true;
}

void destination_fini(struct destination *destination)
{
    free(take(destination->url));
    free(take(destination->ca_certs));
    free(take(destination->audience));
}

void destination_write(const struct destination *destination, json_t *object, const char *prefix)
{
    const char *members[][2] = {{"Uri", destination->url},
                                {"CACerts", destination->ca_certs},
                                {"Audience", destination->audience}};
    for (size_t i = 0; i < countof(members); i++) {
        scoped(free_drop) char *path = xasprintf("%s%s", prefix, members[i][0]);
        obj_set_str(object, path, members[i][1]);
    }
}

void address_write(json_t *object, const char *url)
{
    obj_set(object, "status.address",
            url ? json_pack("{s:s, s:s}", "name", "http", "url", url) : NULL);
    obj_set(object, "status.addresses",
            url ? json_pack("[{s:s, s:s}]", "name", "http", "url", url) : NULL);
}
