#include "serving/https.h"

#include "api/config.h"
#include "api/names.h"
#include "base/alloc.h"
#include "base/checksum.h"
#include "base/text.h"
#include "http/url.h"
#include "serving/certs/secret.h"
#include "serving/certs/status.h"
#include "serving/child.h"
#include "serving/ingress.h"
#include "serving/reconcilers.h"
#include "serving/wildcard.h"

#define NOT_ENABLED "TLSNotEnabled"

/* From good to bad. The worst host decides the condition. */
enum standing {
    STANDING_LOCAL,
    STANDING_READY,
    STANDING_DOWNGRADED,
    STANDING_PENDING,
    STANDING_FAILED,
};

struct verdict {
    enum standing standing;
    char *message;
};

static void verdict_fini(struct verdict *verdict)
{
    free(verdict->message);
}

static bool has_listener(const struct pass *pass)
{
    return ((const struct serving *)pass->context)->https_port;
}

bool https_enabled(const struct pass *pass, const json_t *annotations)
{
    return has_listener(pass) && config_external_domain_tls(pass->config, annotations);
}

void https_describe(json_t *certificate, const char *class_name, const char *host,
                    const char *domain)
{
    obj_set_annotation(certificate, ANNOTATION_CERTIFICATE_CLASS, class_name);
    obj_set_label(certificate, PREFIX_NETWORKING "certificate-type", "external-domain");
    obj_set(certificate, "spec",
            json_pack("{s:[s], s:s, s:s}", "dnsNames", host, "domain", domain, "secretName",
                      obj_name(certificate)));
}

static json_t *desired_certificate(const struct pass *pass, const json_t *owner,
                                   const json_t *entry)
{
    const char *host = obj_str(entry, "external"), *tag = obj_str(entry, "tag");
    bool of_route = pass->kind == KIND_ROUTE;
    scoped(free_drop) char *name =
        !of_route ? xstrdup(child_name(host, "").text)
        : *tag    ? xasprintf("route-%s-%u", obj_uid(owner), checksum_adler32(tag))
                  : xasprintf("route-%s", obj_uid(owner));
    json_t *certificate = child_new(KIND_CERTIFICATE, name, owner, NULL);
    https_describe(certificate, config_certificate_class(pass->config, obj_annotations(owner)),
                   host, of_route ? config_domain_for(pass->config, obj_labels(owner)) : host);
    if (of_route)
        obj_set_label(certificate, LABEL_ROUTE, obj_name(owner));
    else
        obj_set_label(certificate, LABEL_DOMAIN_MAPPING_UID, obj_uid(owner));
    return certificate;
}

static json_t *challenge_paths(const json_t *certificate, const char *host)
{
    json_t *paths = json_array();
    obj_each(challenge, obj_get(certificate, "status.http01Challenges")) {
        scoped(err_fini) struct err err = {0};
        struct http_url url;
        if (!http_url_parse(slice_of(obj_str(challenge, "url")), &url, &err) ||
            !slice_eq(url.host, slice_of(host)))
            continue;
        scoped(free_drop) char *path = slice_dup(url.target);
        json_t *added =
            ingress_challenge_path(path, challenge, status_note(certificate, NOTE_THUMBPRINT));
        if (added)
            json_array_append_new(paths, added);
    }
    return paths;
}

/* A host that has never had a certificate is served in plain text meanwhile, as upstream does. One
 * whose certificate is bad keeps its https URL, and the owner is not ready. */
static enum standing standing_of(const json_t *certificate, enum plain_http plain)
{
    const char *reason = condition_reason(certificate, CONDITION_READY);
    if (obj_ready(certificate))
        return STANDING_READY;
    if (text_eq(reason, REASON_EXPIRED) || text_eq(reason, REASON_SECRET_INVALID))
        return STANDING_FAILED;
    if (plain == PLAIN_HTTP_ENABLED)
        return STANDING_DOWNGRADED;
    return obj_failed(certificate) ? STANDING_FAILED : STANDING_PENDING;
}

static void follow(const struct pass *pass, const json_t *owner, json_t *entry, const char *name,
                   const json_t *certificate, struct verdict *worst)
{
    const char *host = obj_str(entry, "external");
    enum standing standing =
        standing_of(certificate, config_http_protocol(pass->config, obj_annotations(owner)));
    bool served =
        standing == STANDING_READY || (standing == STANDING_FAILED && obj_observed(certificate));
    obj_set(entry, "tls",
            json_pack("{s:b, s:s*, s:o}", "secure", standing != STANDING_DOWNGRADED, "secret",
                      served ? obj_str(certificate, "spec.secretName") : NULL, "challenges",
                      challenge_paths(certificate, host)));
    if (standing <= worst->standing)
        return;
    const char *cause =
        obj_observed(certificate) ? condition_message(certificate, CONDITION_READY) : "";
    free(worst->message);
    worst->standing = standing;
    worst->message =
        xasprintf("Certificate \"%s\" for %s is not ready%s.%s%s", name, host,
                  standing == STANDING_DOWNGRADED ? ", so the host is served over HTTP" : "",
                  *cause ? " " : "", cause);
}

/* A host keeps its own Certificate until the wildcard works, and gets one if the issuer cannot
 * make wildcards. */
static bool follow_wildcard(struct pass *pass, const json_t *owner, json_t *entry,
                            const char *own_name, struct verdict *worst)
{
    const char *name =
        pass->kind == KIND_ROUTE ? wildcard_for(pass, obj_str(entry, "external")) : NULL;
    if (!name)
        return false;
    json_auto_t *wildcard = pass_get(pass, KIND_CERTIFICATE, pass->ns, name);
    if (text_eq(condition_reason(wildcard, CONDITION_READY), REASON_WILDCARD_NEEDS_SECRET) ||
        (!obj_ready(wildcard) && cluster_has(pass->cluster, KIND_CERTIFICATE, pass->ns, own_name)))
        return false;
    follow(pass, owner, entry, name, wildcard, worst);
    return true;
}

static void mark(const struct conditions *set, const struct verdict *verdict)
{
    static const struct {
        enum condition_status status;
        const char *reason;
    } marks[] = {
        [STANDING_DOWNGRADED] = {CONDITION_TRUE, "HTTPDowngrade"},
        [STANDING_PENDING] = {CONDITION_UNKNOWN, "CertificateNotReady"},
        [STANDING_FAILED] = {CONDITION_FALSE, "CertificateProvisionFailed"},
    };
    if (verdict->standing == STANDING_LOCAL)
        conditions_mark(set, CERTIFICATE_PROVISIONED, CONDITION_TRUE, NOT_ENABLED,
                        "TLS is not enabled for cluster-local hosts");
    else if (verdict->standing == STANDING_READY)
        conditions_mark_true(set, CERTIFICATE_PROVISIONED);
    else
        conditions_mark(set, CERTIFICATE_PROVISIONED, marks[verdict->standing].status,
                        marks[verdict->standing].reason, verdict->message);
}

static void use_given_secret(struct pass *pass, const struct conditions *set, json_t *entry,
                             const char *name)
{
    json_auto_t *secret = pass_get(pass, KIND_SECRET, pass->ns, name);
    json_auto_t *names = json_pack("[O]", obj_get(entry, "external"));
    scoped(secret_report_fini) struct secret_report report =
        secret_examine(secret, name, names, pass->now_ms);
    obj_set(entry, "tls", json_pack("{s:b, s:s}", "secure", true, "secret", name));
    if (report.verdict == SECRET_GOOD)
        conditions_mark(set, CERTIFICATE_PROVISIONED, CONDITION_TRUE,
                        "CertificateExternallyProvided", NULL);
    else
        conditions_mark(set, CERTIFICATE_PROVISIONED, CONDITION_FALSE, "CertificateProvisionFailed",
                        report.fault);
    int64_t lasts_ms = secret_report_lasts_ms(&report, pass->now_ms);
    if (lasts_ms >= 0)
        pass_requeue_after(pass, lasts_ms);
}

/* NULL, with the condition marked, if it cannot be had. */
static json_t *apply_certificate(struct pass *pass, const struct conditions *set,
                                 const json_t *want, struct err *err)
{
    json_t *certificate = pass_apply_child(pass, set->object, KIND_CERTIFICATE, want, NULL, err);
    if (!certificate && err->code != ERR_CONFLICT)
        conditions_mark_false(set, CERTIFICATE_PROVISIONED,
                              err->code == ERR_EXISTS ? "CertificateNotOwned"
                                                      : "CertificateProvisionFailed",
                              "%s.", err->message);
    return certificate;
}

static bool secure_hosts(struct pass *pass, const struct conditions *set, json_t *hosts, bool apply,
                         struct err *err)
{
    const json_t *owner = set->object;
    const char *given = obj_str(owner, "spec.tls.secretName");
    if (given && has_listener(pass)) {
        use_given_secret(pass, set, json_array_get(hosts, 0), given);
        return true;
    }
    if (!https_enabled(pass, obj_annotations(owner))) {
        bool wanted = given || config_external_domain_tls(pass->config, obj_annotations(owner));
        conditions_mark(set, CERTIFICATE_PROVISIONED, CONDITION_TRUE, NOT_ENABLED,
                        wanted ? "knap has no TLS listener: see --listen-tls"
                               : "external-domain-tls is not enabled");
        return true;
    }

    scoped(verdict_fini) struct verdict worst = {0};
    obj_each(entry, hosts) {
        const char *host = obj_str(entry, "external");
        if (!host)
            continue;
        json_auto_t *want = desired_certificate(pass, owner, entry);
        if (follow_wildcard(pass, owner, entry, obj_name(want), &worst))
            continue;
        json_auto_t *own = apply ? apply_certificate(pass, set, want, err)
                                 : pass_get(pass, KIND_CERTIFICATE, pass->ns, obj_name(want));
        if (apply && !own)
            return false;
        bool fits = obj_controlled_by(own, owner) && obj_lists(own, "spec.dnsNames", host);
        follow(pass, owner, entry, obj_name(want), fits ? own : NULL, &worst);
    }
    mark(set, &worst);
    return true;
}

bool https_apply(struct pass *pass, const struct conditions *set, json_t *hosts, struct err *err)
{
    return secure_hosts(pass, set, hosts, true, err);
}

bool https_maintain(struct pass *pass, const struct conditions *set, json_t *hosts, struct err *err)
{
    secure_hosts(pass, set, hosts, false, err);
    bool off = text_eq(condition_reason(set->object, CERTIFICATE_PROVISIONED), NOT_ENABLED);
    json_auto_t *ingress =
        cluster_get(pass->cluster, KIND_INGRESS, pass->ns, child_name(pass->name, "").text);
    if (obj_controlled_by(ingress, set->object) &&
        (off ? json_object_del(obj_get(ingress, "spec"), "tls") == 0
             : ingress_secure(ingress, hosts))) {
        json_auto_t *stored = cluster_update(pass->cluster, KIND_INGRESS, ingress, NULL, err);
        if (!stored)
            return false;
    }
    return !off || pass_prune_children(pass, set->object, KIND_CERTIFICATE, err);
}
