/* Knative's networking and caching kinds. Controllers write them, but so can any client. */
#include "api/admission.h"

enum {
    MAX_DNS_NAMES = 100
};

void ingress_defaults(struct admission *a)
{
    spot_each(rule, &a->root, "spec.rules") {
        default_text(rule.json, "visibility", "ExternalIP");
        spot_each(path, &rule, "http.paths") {
            const json_t *splits = obj_get(path.json, "splits");
            if (json_array_size(splits) == 1)
                default_int(json_array_get(splits, 0), "percent", 100);
        }
    }
}

/* The gateway writes these into requests. */
static const char *header_value_fault(const char *value)
{
    return strpbrk(value, "\r\n") ? "must be one line" : NULL;
}

static void check_headers(const struct spot *owner)
{
    struct spot headers = spot_at(owner, "appendHeaders");
    obj_each_key(name, headers.json) {
        struct spot header = spot_key(&headers, name);
        if (name_fault_data_key(name))
            refuse(&header, NULL, "is not the name of a header");
        check_name(&header, NULL, header_value_fault);
    }
}

static void check_path(const struct spot *path)
{
    check_headers(path);
    check_name(path, "rewriteHost", name_fault_subdomain);
    int64_t sum = 0;
    spot_each(split, path, "splits") {
        check_present(&split, "serviceName");
        check_range(&split, "percent", 0, 100);
        check_headers(&split);
        const char *ns = obj_str(split.json, "serviceNamespace");
        if (ns && !text_eq(ns, obj_namespace(path->admission->object)))
            refuse(&split, "serviceNamespace", "must be the Ingress's own namespace");
        sum += obj_int(split.json, "percent", 0);
    }
    if (check_present(path, "splits") && sum != 100)
        refuse(path, "splits", "the percentages must add up to 100");
}

void ingress_validate(struct admission *a)
{
    check_word(&a->root, "spec.httpOption", WORDS("Enabled", "Redirected"));
    check_present(&a->root, "spec.rules");
    spot_each(rule, &a->root, "spec.rules") {
        check_word(&rule, "visibility", WORDS("ExternalIP", "ClusterLocal"));
        check_present(&rule, "http.paths");
        spot_each(path, &rule, "http.paths")
            check_path(&path);
    }
    spot_each(tls, &a->root, "spec.tls") {
        check_present(&tls, "secretName");
        check_present(&tls, "secretNamespace");
    }
}

void serverless_service_validate(struct admission *a)
{
    check_present(&a->root, "spec.mode");
    check_word(&a->root, "spec.mode", WORDS("Serve", "Proxy"));
    check_present(&a->root, "spec.objectRef.name");
    check_word(&a->root, "spec.protocolType", WORDS("http1", "h2c"));
    check_range(&a->root, "spec.numActivators", 0, INT32_MAX);
}

static const char *dns_name_fault(const char *name)
{
    return name_fault_host(text_has_prefix(name, "*.") ? name + 2 : name);
}

void certificate_validate(struct admission *a)
{
    check_present(&a->root, "spec.dnsNames");
    if (json_array_size(obj_get(a->object, "spec.dnsNames")) > MAX_DNS_NAMES)
        refuse(&a->root, "spec.dnsNames", "must have at most %d names", MAX_DNS_NAMES);
    spot_each(name, &a->root, "spec.dnsNames")
        check_name(&name, NULL, dns_name_fault);
    if (check_present(&a->root, "spec.secretName"))
        check_name(&a->root, "spec.secretName", name_fault_subdomain);
}

void domain_claim_validate(struct admission *a)
{
    check_present(&a->root, "spec.namespace");
    check_name(&a->root, "spec.namespace", name_fault_label);
}

void image_validate(struct admission *a)
{
    check_present(&a->root, "spec.image");
}
