/* domain_mapping.c: serves a host of the user's choice from a Service.
 *
 * A ClusterDomainClaim of the host's name says which namespace may use it. */
#include "api/config.h"
#include "api/names.h"
#include "base/alloc.h"
#include "base/text.h"
#include "serving/child.h"
#include "serving/hosts.h"
#include "serving/https.h"
#include "serving/ingress.h"
#include "serving/plugin.h"
#include "serving/reconcilers.h"

#define DOMAIN_CLAIMED "DomainClaimed"
#define REFERENCE_RESOLVED "ReferenceResolved"

static const char *const dependents[] = {DOMAIN_CLAIMED, REFERENCE_RESOLVED, INGRESS_READY,
                                         CERTIFICATE_PROVISIONED, NULL};

static bool claims_on_demand(const struct pass *pass)
{
    return pass->config->network.autocreate_cluster_domain_claims;
}

static json_t *read_claim(struct pass *pass)
{
    return pass_get(pass, KIND_CLUSTER_DOMAIN_CLAIM, "", pass->name);
}

/* Marks DomainClaimed. */
static bool claim_domain(struct pass *pass, const struct conditions *set, struct err *err)
{
    json_auto_t *claim = read_claim(pass);
    if (!claim && claims_on_demand(pass)) {
        json_auto_t *want = obj_new(KIND_CLUSTER_DOMAIN_CLAIM, NULL, pass->name);
        obj_set_str(want, "spec.namespace", pass->ns);
        claim = cluster_create(pass->cluster, KIND_CLUSTER_DOMAIN_CLAIM, want, NULL, err);
        if (!claim)
            return false;
    }
    if (!claim)
        conditions_mark_false(set, DOMAIN_CLAIMED, "DomainAlreadyClaimed",
                              "No ClusterDomainClaim gives \"%s\" to this namespace. Create one, "
                              "or set autocreate-cluster-domain-claims in config-network.",
                              pass->name);
    else if (!text_eq(obj_str(claim, "spec.namespace"), pass->ns))
        conditions_mark_false(set, DOMAIN_CLAIMED, "DomainAlreadyClaimed",
                              "The ClusterDomainClaim \"%s\" gives this domain to another "
                              "namespace.",
                              pass->name);
    else
        conditions_mark_true(set, DOMAIN_CLAIMED);
    return true;
}

/* NAME of the address http://NAME.NS.svc.cluster.local. */
static char *backend_of_address(const char *url, const char *ns, struct err *err)
{
    scoped(free_drop) char *suffix = xasprintf("%s." CLUSTER_SERVICE_DOMAIN, ns);
    const char *scheme_end = strstr(url, "://");
    struct slice path = slice_of(scheme_end ? scheme_end + 3 : "");
    struct slice domain = slice_cut(&path, '/');
    struct slice name = slice_cut(&domain, '.');
    if (name.len && !path.len && slice_eq(domain, slice_of(suffix)))
        return slice_dup(name);
    err_set(err, ERR_INVALID, "has the address %s, which is not NAME.%s without a path", url,
            suffix);
    return NULL;
}

/* The name of the core Service behind spec.ref. The error goes on from the target's name. */
static char *find_backend(struct pass *pass, const json_t *ref, struct err *err)
{
    const struct kind *kind = kind_find(obj_str(ref, "apiVersion"), obj_str(ref, "kind"));
    json_auto_t *target =
        kind ? pass_get(pass, kind->id, pass->ns, obj_str(ref, "name") ?: "") : NULL;
    const char *url = obj_str(target, "status.address.url");
    if (!kind)
        err_set(err, ERR_UNSUPPORTED, "is of a kind that %s does not have",
                obj_str(ref, "apiVersion") ?: "");
    else if (!target)
        err_set(err, ERR_NOT_FOUND, "does not exist in the namespace %s", pass->ns);
    else if (kind->id == KIND_CORE_SERVICE)
        return xstrdup(obj_name(target));
    else if (!url)
        err_set(err, ERR_UNAVAILABLE, "has no status.address");
    else
        return backend_of_address(url, pass->ns, err);
    return NULL;
}

/* Marks ReferenceResolved. */
static char *resolve_reference(struct pass *pass, const struct conditions *set)
{
    const json_t *ref = obj_get(set->object, "spec.ref");
    scoped(err_fini) struct err err = {0};
    char *backend = find_backend(pass, ref, &err);
    if (backend)
        conditions_mark_true(set, REFERENCE_RESOLVED);
    else
        conditions_mark_false(set, REFERENCE_RESOLVED, "ResolveFailed", "%s \"%s\" %s.",
                              obj_str(ref, "kind") ?: "", obj_str(ref, "name") ?: "", err.message);
    return backend;
}

static bool serve_host(struct pass *pass, const struct conditions *set, json_t *hosts,
                       struct err *err)
{
    const json_t *mapping = set->object;
    if (!claim_domain(pass, set, err))
        return false;
    if (!condition_is_true(mapping, DOMAIN_CLAIMED)) {
        ingress_follow(set, NULL);
        return pass_prune_children(pass, mapping, KIND_INGRESS, err) &&
               pass_prune_children(pass, mapping, KIND_CERTIFICATE, err) &&
               https_maintain(pass, set, hosts, err);
    }
    if (!plugin_pass_key(pass, mapping, child_name(pass->name, "").text, err))
        return false;
    /* As with a Route, a bad target leaves the host with the one that it had. */
    scoped(free_drop) char *backend = resolve_reference(pass, set);
    if (!backend)
        return https_maintain(pass, set, hosts, err);
    if (!https_apply(pass, set, hosts, err))
        return false;

    json_auto_t *want = ingress_for_mapping(mapping, pass->config, backend);
    ingress_secure(want, hosts);
    if (!plugin_check(pass, set, want, err))
        return false;
    json_auto_t *ingress = child_apply(pass, set, INGRESS_READY, want, NULL, err);
    if (!ingress)
        return false;
    ingress_follow(set, ingress);
    return pass_prune_children(pass, mapping, KIND_CERTIFICATE, err);
}

static bool reconcile(struct pass *pass, json_t *mapping, struct err *err)
{
    const struct conditions set = {mapping, dependents, pass->now_ms};
    json_auto_t *hosts = json_pack("[{s:s}]", "external", pass->name);
    bool served = serve_host(pass, &set, hosts, err);
    scoped(free_drop) char *url = hosts_url(pass, json_array_get(hosts, 0));
    obj_set_str(mapping, "status.url", url);
    obj_set_str(mapping, "status.address.url", url);
    return served;
}

/* The Ingress goes first, so that two namespaces never serve the host at once. */
static bool finalize(struct pass *pass, json_t *mapping, struct err *err)
{
    if (!pass_prune_children(pass, mapping, KIND_INGRESS, err))
        return false;
    json_auto_t *claim = read_claim(pass);
    if (!claims_on_demand(pass) || !text_eq(obj_str(claim, "spec.namespace"), pass->ns))
        return true;
    return cluster_remove(pass->cluster, KIND_CLUSTER_DOMAIN_CLAIM, "", pass->name, err);
}

const struct controller_type domain_mapping_controller = {
    .name = "domain-mapping",
    .kind = KIND_DOMAIN_MAPPING,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .finalizer = FINALIZER_DOMAIN_MAPPING,
    .finalize = finalize,
    .resync_on_config = true,
    .owns = CONTROLLER_OWNS(KIND_INGRESS, KIND_CERTIFICATE),
};
