#include "serving/ingress.h"

#include "api/keys.h"
#include "api/names.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "serving/certs/acme.h"
#include "serving/child.h"
#include "serving/rollout.h"
#include "serving/traffic.h"

#define HEADER_TAG "Knative-Serving-Tag"
#define HEADER_ACME_ANSWER "Knap-Acme-Answer"

static json_t *ingress_new(const json_t *owner, const char *name, const struct config *config)
{
    const json_t *annotations = obj_annotations(owner);
    json_t *ingress = child_new(KIND_INGRESS, name, owner, NULL);
    obj_set_annotation(ingress, ANNOTATION_INGRESS_CLASS,
                       config_ingress_class(config, annotations));
    enum plain_http protocol = config_http_protocol(config, annotations);
    if (protocol != PLAIN_HTTP_DISABLED)
        obj_set_str(ingress, "spec.httpOption",
                    protocol == PLAIN_HTTP_REDIRECTED ? "Redirected" : "Enabled");
    return ingress;
}

/* Takes `hosts` and `paths`. */
static void add_rule(json_t *ingress, const char *visibility, json_t *hosts, json_t *paths)
{
    json_array_append_new(obj_ensure_array(ingress, "spec.rules"),
                          json_pack("{s:o, s:s, s:{s:o}}", "hosts", hosts, "visibility", visibility,
                                    "http", "paths", paths));
}

/* Takes `headers`. */
static json_t *split_new(const char *ns, const char *service, int64_t port, int64_t percent,
                         json_t *headers)
{
    return json_pack("{s:s, s:s, s:I, s:I, s:o}", "serviceNamespace", ns, "serviceName", service,
                     "servicePort", (json_int_t)port, "percent", (json_int_t)percent,
                     "appendHeaders", headers);
}

/* One split for each Revision that gets requests. */
static json_t *path_for_tag(const char *ns, const struct ingress_plan *plan, const char *tag)
{
    json_auto_t *targets = rollout_targets(plan->rollout, plan->targets, tag);
    json_auto_t *shares = json_array();
    obj_each(target, targets)
        if (obj_int(target, "percent", 0) > 0)
            traffic_merge(shares,
                          json_pack("{s:O, s:O}", "revisionName", obj_get(target, "revisionName"),
                                    "percent", obj_get(target, "percent")));

    json_t *splits = json_array();
    obj_each(share, shares) {
        const char *name = obj_str(share, "revisionName");
        json_t *headers = json_pack("{s:s, s:s}", "Knative-Serving-Revision", name,
                                    "Knative-Serving-Namespace", ns);
        int64_t port = json_integer_value(json_object_get(plan->ports, name)) ?: 80;
        json_array_append_new(splits,
                              split_new(ns, name, port, obj_int(share, "percent", 0), headers));
    }
    return json_pack("{s:o}", "splits", splits);
}

/* A header cannot lead from a `public` host to a tag that is cluster-local. */
static json_t *paths_for_host(const char *ns, const struct ingress_plan *plan, const char *tag,
                              bool by_header, bool public)
{
    json_t *paths = json_array(), *own = path_for_tag(ns, plan, tag);
    if (by_header && *tag) {
        obj_set_str(own, "appendHeaders." HEADER_TAG, tag);
    } else if (by_header) {
        obj_set_str(own, "appendHeaders.Knative-Serving-Default-Route", "true");
        for (size_t i = 1; i < json_array_size(plan->hosts); i++) {
            const json_t *host = json_array_get(plan->hosts, i);
            if (public && !obj_get(host, "external"))
                continue;
            const char *other = obj_str(host, "tag");
            json_t *path = path_for_tag(ns, plan, other);
            obj_set_str(path, "headers." HEADER_TAG ".exact", other);
            json_array_append_new(paths, path);
        }
    }
    json_array_append_new(paths, own);
    return paths;
}

static void annotate_json(json_t *ingress, const char *key, const json_t *value)
{
    scoped(free_drop) char *text = obj_dump(value);
    obj_set_annotation(ingress, key, text);
}

json_t *ingress_for_route(const json_t *route, const struct config *config,
                          const struct ingress_plan *plan)
{
    const char *ns = obj_namespace(route);
    json_t *ingress = ingress_new(route, obj_name(route), config);
    obj_set_label(ingress, LABEL_ROUTE, obj_name(route));
    obj_set_label(ingress, LABEL_ROUTE_NAMESPACE, ns);
    annotate_json(ingress, ANNOTATION_ROLLOUT, plan->rollout);

    bool by_header = config->features.on[FEATURE_TAG_HEADER_ROUTING];
    json_auto_t *tag_hosts = json_object();
    obj_each(host, plan->hosts) {
        const char *tag = obj_str(host, "tag"), *name = obj_str(host, "name");
        const char *local = obj_str(host, "local"), *external = obj_str(host, "external");
        add_rule(ingress, "ClusterLocal",
                 json_pack("[o, o, s]", json_sprintf("%s.%s", name, ns),
                           json_sprintf("%s.%s.svc", name, ns), local),
                 paths_for_host(ns, plan, tag, by_header, false));
        if (external)
            add_rule(ingress, "ExternalIP", json_pack("[s]", external),
                     paths_for_host(ns, plan, tag, by_header, true));
        if (*tag)
            json_object_set_new(tag_hosts, tag, json_pack("[s, s*]", local, external));
    }
    if (json_object_size(tag_hosts))
        annotate_json(ingress, ANNOTATION_TAG_TO_HOST, tag_hosts);
    return ingress;
}

json_t *ingress_for_mapping(const json_t *mapping, const struct config *config, const char *backend)
{
    const char *ns = obj_namespace(mapping), *host = obj_name(mapping);
    json_t *ingress = ingress_new(mapping, child_name(host, "").text, config);
    obj_set_label(ingress, LABEL_DOMAIN_MAPPING_UID, obj_uid(mapping));
    obj_set_label(ingress, LABEL_DOMAIN_MAPPING_NAMESPACE, ns);
    json_t *split = split_new(ns, backend, 80, 100, json_pack("{s:s}", "K-Original-Host", host));
    add_rule(ingress, "ExternalIP", json_pack("[s]", host),
             json_pack("[{s:o, s:[o]}]", "rewriteHost",
                       json_sprintf("%s.%s." CLUSTER_SERVICE_DOMAIN, backend, ns), "splits",
                       split));
    return ingress;
}

json_t *ingress_public_paths(const json_t *ingress, const char *host)
{
    obj_each(rule, obj_get(ingress, "spec.rules"))
        if (!text_eq(obj_str(rule, "visibility"), "ClusterLocal") && obj_lists(rule, "hosts", host))
            return obj_get(rule, "http.paths");
    return NULL;
}

json_t *ingress_challenge_path(const char *path, const json_t *challenge, const char *thumbprint)
{
    if (!text_has_prefix(path, ACME_CHALLENGE_PATH))
        return NULL;
    json_t *entry = json_pack("{s:s, s:[{s:O*, s:O*, s:O*, s:i}]}", "path", path, "splits",
                              "serviceNamespace", obj_get(challenge, "serviceNamespace"),
                              "serviceName", obj_get(challenge, "serviceName"), "servicePort",
                              obj_get(challenge, "servicePort"), "percent", 100);
    if (entry && thumbprint)
        obj_set(entry, "appendHeaders." HEADER_ACME_ANSWER,
                json_sprintf("%s.%s", path + strlen(ACME_CHALLENGE_PATH), thumbprint));
    return entry;
}

static void set_secret(json_t *ingress, const char *host, const char *secret)
{
    json_t *list = obj_ensure_array(ingress, "spec.tls");
    obj_each(entry, list) {
        if (obj_lists(entry, "hosts", host)) {
            obj_set_str(entry, "secretName", secret);
            return;
        }
    }
    json_array_append_new(list, json_pack("{s:[s], s:s, s:s}", "hosts", host, "secretName", secret,
                                          "secretNamespace", obj_namespace(ingress)));
}

bool ingress_secure(json_t *ingress, const json_t *hosts)
{
    json_auto_t *before = NULL;
    obj_each(entry, hosts) {
        const char *host = obj_str(entry, "external"), *secret = obj_str(entry, "tls.secret");
        json_t *paths = obj_get(entry, "tls") ? ingress_public_paths(ingress, host) : NULL;
        if (!paths)
            continue;
        before = before ?: json_deep_copy(ingress);
        while (text_has_prefix(obj_str(json_array_get(paths, 0), "path"), ACME_CHALLENGE_PATH))
            json_array_remove(paths, 0);
        obj_each(path, obj_get(entry, "tls.challenges"))
            json_array_insert(paths, path_index, path);
        if (secret)
            set_secret(ingress, host, secret);
    }
    return before && !json_equal(before, ingress);
}

bool ingress_drop_external(json_t *ingress)
{
    obj_set(ingress, "spec.tls", NULL);
    json_t *rules = obj_get(ingress, "spec.rules");
    size_t count = json_array_size(rules);
    for (size_t i = count; i-- > 0;)
        if (!text_eq(obj_str(json_array_get(rules, i), "visibility"), "ClusterLocal"))
            json_array_remove(rules, i);
    return json_array_size(rules) != count;
}

void ingress_follow(const struct conditions *set, const json_t *ingress)
{
    if (obj_observed(ingress) && condition_get(ingress, CONDITION_READY))
        conditions_propagate(set, INGRESS_READY, ingress, CONDITION_READY);
    else
        conditions_mark_unknown(set, INGRESS_READY, "IngressNotConfigured",
                                "The gateway has not taken up the Ingress yet.");
}
