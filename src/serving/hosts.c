#include "serving/hosts.h"

#include "api/config.h"
#include "api/names.h"
#include "api/template.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/peek.h"
#include "serving/reconcilers.h"

static bool is_cluster_local(const json_t *object)
{
    return text_eq(obj_label(object, LABEL_VISIBILITY), VISIBILITY_CLUSTER_LOCAL);
}

static char *service_name(const struct config *config, const json_t *route, const char *tag,
                          struct err *err)
{
    if (!*tag)
        return xstrdup(obj_name(route));
    scoped(free_drop) char *name =
        template_tag(config->network.tag_template, obj_name(route), tag, err);
    if (!name) {
        err_wrap(err, "The tag-template fails for tag \"%s\"", tag);
        return NULL;
    }
    const char *fault = name_fault_label_1035(name);
    if (!fault)
        return take(name);
    err_set(err, ERR_INVALID, "Tag \"%s\" gives the host label \"%s\", which is invalid: %s", tag,
            name, fault);
    return NULL;
}

static bool add_external(struct pass *pass, const json_t *route, json_t *entry, struct err *err)
{
    const char *name = obj_str(entry, "name");
    const char *domain = config_domain_for(pass->config, obj_labels(route));
    json_auto_t *placeholder = cluster_peek(pass->cluster, KIND_CORE_SERVICE, pass->ns, name);
    if (is_cluster_local(route) || text_eq(domain, CLUSTER_SERVICE_DOMAIN) ||
        (is_cluster_local(placeholder) && obj_controlled_by(placeholder, route)))
        return true;

    scoped(free_drop) char *host =
        template_domain(pass->config->network.domain_template, name, route, domain, err);
    if (!host)
        return err_wrap(err, "The domain-template fails for \"%s\"", name);
    const char *fault = name_fault_host(host);
    if (fault)
        return err_set(err, ERR_INVALID,
                       "The domain-template gives the host \"%s\", which is invalid: %s", host,
                       fault);
    obj_set_str(entry, "external", host);
    return true;
}

static bool add_entry(struct pass *pass, const json_t *route, const char *tag, json_t *hosts,
                      struct err *err)
{
    scoped(free_drop) char *name = service_name(pass->config, route, tag, err);
    if (!name)
        return false;
    json_auto_t *entry =
        json_pack("{s:s, s:s, s:o}", "tag", tag, "name", name, "local",
                  json_sprintf("%s.%s." CLUSTER_SERVICE_DOMAIN, name, obj_namespace(route)));
    if (!add_external(pass, route, entry, err))
        return false;

    const char *external = obj_str(entry, "external");
    if (obj_find(hosts, "name", name) || (external && obj_find(hosts, "external", external)))
        return err_set(err, ERR_INVALID,
                       "Tag \"%s\" gets a host that is taken: the tag-template must use .Tag, and "
                       "the domain-template .Name",
                       tag);
    size_t at = json_array_size(hosts);
    while (at > 0 && strcmp(obj_str(json_array_get(hosts, at - 1), "tag"), tag) > 0)
        at--;
    json_array_insert(hosts, at, entry);
    return true;
}

json_t *hosts_of_route(struct pass *pass, const json_t *route, struct err *err)
{
    json_auto_t *hosts = json_array();
    if (!add_entry(pass, route, "", hosts, err))
        return NULL;
    obj_each(target, obj_get(route, "spec.traffic")) {
        const char *tag = obj_str(target, "tag");
        if (!text_empty(tag) && !add_entry(pass, route, tag, hosts, err))
            return NULL;
    }
    return take(hosts);
}

char *hosts_url(const struct pass *pass, const json_t *entry)
{
    const struct serving *serving = pass->context;
    const char *host = obj_str(entry, "external");
    const char *scheme = pass->config->network.default_external_scheme;
    if (!host)
        return xasprintf("http://%s", obj_str(entry, "local"));
    if (obj_bool(entry, "tls.secure", false))
        return serving->https_port == 443 ? xasprintf("https://%s", host)
                                          : xasprintf("https://%s:%u", host, serving->https_port);
    /* Another scheme is that of a proxy in front of knap, whose port is not knap's. */
    if (serving->http_port == 80 || !text_eq(scheme, "http"))
        return xasprintf("%s://%s", scheme, host);
    return xasprintf("http://%s:%u", host, serving->http_port);
}
