#include "serving/wildcard.h"

#include "api/config.h"
#include "api/names.h"
#include "api/selector.h"
#include "api/template.h"
#include "base/alloc.h"
#include "base/text.h"
#include "serving/https.h"
#include "serving/reconcilers.h"

static bool any_wanted(const struct pass *pass)
{
    return https_enabled(pass, NULL) && pass->config->network.wildcard_cert_selector;
}

/* Maps what follows "*." in each of the namespace's wildcards to its domain of config-domain. A
 * domain-template that puts more than the name into the first label gives none. */
static json_t *wildcards_of(const struct config *config, const json_t *namespace)
{
    json_t *wildcards = json_object();
    scoped(err_fini) struct err err = {0};
    scoped(selector_drop) struct selector *selector =
        selector_from_json(config->network.wildcard_cert_selector, &err);
    if (!namespace || !selector_matches(selector, obj_labels(namespace)))
        return wildcards;

    json_auto_t *route = obj_new(KIND_ROUTE, obj_name(namespace), "*");
    obj_each_key(domain, config->domain.domains) {
        const json_t *entry = json_object_get(config->domain.domains, domain);
        if (text_eq(domain, CLUSTER_SERVICE_DOMAIN) ||
            (json_object_size(obj_get(entry, "selector")) &&
             !text_eq(obj_str(entry, "type"), "wildcard")))
            continue;
        scoped(free_drop) char *host =
            template_domain(config->network.domain_template, "*", route, domain, &err);
        /* No client accepts a wildcard for a whole top-level domain. */
        if (text_has_prefix(host, "*.") && !name_fault_host(host + 2) && strchr(host + 2, '.'))
            json_object_set_new(wildcards, host + 2, json_string(domain));
    }
    return wildcards;
}

const char *wildcard_for(struct pass *pass, const char *host)
{
    const char *dot = strchr(host, '.');
    if (!dot || !any_wanted(pass))
        return NULL;
    json_auto_t *namespace = pass_get(pass, KIND_NAMESPACE, "", pass->ns);
    json_auto_t *wildcards = wildcards_of(pass->config, namespace);
    return json_object_get(wildcards, dot + 1) ? dot + 1 : NULL;
}

static bool reconcile(struct pass *pass, json_t *namespace, struct err *err)
{
    json_auto_t *wildcards = any_wanted(pass) ? wildcards_of(pass->config, namespace) : NULL;
    obj_each_key(name, wildcards) {
        const char *domain = json_string_value(json_object_get(wildcards, name));
        scoped(free_drop) char *host = xasprintf("*.%s", name);
        json_auto_t *want = obj_new(KIND_CERTIFICATE, pass->name, name);
        https_describe(want, config_certificate_class(pass->config, NULL), host, domain);
        if (!name_fault_label_value(domain))
            obj_set_label(want, PREFIX_NETWORKING "wildcardDomain", domain);
        json_auto_t *stored = pass_apply_child(pass, namespace, KIND_CERTIFICATE, want, NULL, err);
        if (!stored)
            return false;
    }
    return pass_prune_children(pass, namespace, KIND_CERTIFICATE, err);
}

const struct controller_type wildcard_controller = {
    .name = "wildcard",
    .kind = KIND_NAMESPACE,
    .reconcile = reconcile,
    .resync_on_config = true,
    .owns = CONTROLLER_OWNS(KIND_CERTIFICATE),
};
