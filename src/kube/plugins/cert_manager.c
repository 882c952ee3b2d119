/* cert-manager's kinds are not mirrored. A pass reads what it needs, and comes again when the
 * Secret or a solver's Service changes, and otherwise after a while. */
#include "kube/plugins/cert_manager.h"

#include "api/condition.h"
#include "api/config.h"
#include "api/keys.h"
#include "api/names.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/checksum.h"
#include "base/text.h"
#include "cluster/remote.h"

#define CLASS "cert-manager.certificate.networking.knative.dev"
#define CERTIFICATES "/apis/cert-manager.io/v1/namespaces/%s/certificates"
#define CHALLENGES "/apis/acme.cert-manager.io/v1/namespaces/%s/challenges"
#define LABEL_SOLVED_DOMAIN "acme.cert-manager.io/http-domain"
#define ISSUING "Issuing"

enum {
    COMMON_NAME_MAX = 63,
    /* While it is not ready, the pause is a tenth of the time so far. */
    PAUSE_MIN_MS = 1000,
    PAUSE_MAX_MS = 30 * 1000,
    PAUSE_READY_MS = 10 * 60 * 1000,
};

static json_t *issuer_of(const struct config *config, const json_t *certificate)
{
    const char *type = obj_label(certificate, PREFIX_NETWORKING "certificate-type");
    const struct config_certmanager *issuers = &config->certmanager;
    return json_deep_copy(text_eq(type, "cluster-local-domain") ? issuers->cluster_local_issuer
                          : text_eq(type, "system-internal")    ? issuers->system_internal_issuer
                                                                : issuers->issuer);
}

/* A null commonName is left out: authorities then pick their own. */
static json_t *desired_spec(const struct config *config, const json_t *certificate)
{
    json_t *names = json_deep_copy(obj_get(certificate, "spec.dnsNames")) ?: json_array();
    json_t *common = json_incref(json_array_get(names, 0));
    const char *domain = obj_str(certificate, "spec.domain");
    if (json_string_length(common) > COMMON_NAME_MAX) {
        json_decref(common);
        bool fits = !text_empty(domain) && strlen("k.") + strlen(domain) <= COMMON_NAME_MAX;
        common = fits ? json_sprintf("k.%s", domain) : NULL;
        if (common)
            json_array_insert(names, 0, common);
    }
    /* Kourier and Istio's plugin watch only the Secrets that have the label. */
    return json_pack("{s:o?, s:o, s:s?, s:o?, s:{s:{s:s}}}", "commonName", common, "dnsNames",
                     names, "secretName", obj_str(certificate, "spec.secretName"), "issuerRef",
                     issuer_of(config, certificate), "secretTemplate", "labels",
                     PREFIX_NETWORKING_INTERNAL "certificate-uid", obj_uid(certificate));
}

/* Fields that others have added stay. Returns whether it changed anything. */
static bool overlay(json_t *theirs, const json_t *spec)
{
    bool changed = false;
    obj_each_key(key, spec) {
        if (obj_equal(obj_get(spec, key), obj_get(obj_get(theirs, "spec"), key)))
            continue;
        obj_set(obj_ensure(theirs, "spec"), key, json_deep_copy(obj_get(spec, key)));
        changed = true;
    }
    return changed;
}

/* cert-manager's Certificate as stored. ERR_NOT_FOUND means that there is no such kind. */
static json_t *apply(struct pass *pass, const json_t *certificate, struct err *err)
{
    scoped(free_drop) char *all = xasprintf(CERTIFICATES, pass->ns);
    scoped(free_drop) char *one = xasprintf("%s/%s", all, pass->name);
    json_auto_t *spec = desired_spec(pass->config, certificate);
    json_auto_t *theirs = remote_call(pass->cluster, "GET", one, NULL, err);
    if (theirs && !obj_controlled_by(theirs, certificate)) {
        err_set(err, ERR_EXISTS, "cert-manager's Certificate \"%s\" belongs to another owner",
                pass->name);
        return NULL;
    }
    if (theirs)
        return overlay(theirs, spec) ? remote_call(pass->cluster, "PUT", one, theirs, err)
                                     : take(theirs);
    if (err->code != ERR_NOT_FOUND)
        return NULL;

    err_fini(err);
    theirs =
        json_pack("{s:s, s:s, s:{s:s, s:O*}}", "apiVersion", "cert-manager.io/v1", "kind",
                  "Certificate", "metadata", "name", pass->name, "labels", obj_labels(certificate));
    obj_set_controller(theirs, certificate);
    overlay(theirs, spec);
    return remote_call(pass->cluster, "POST", all, theirs, err);
}

/* A solver's Service belongs to its Challenge, which has the token. */
static bool add_challenges(struct pass *pass, json_t *challenges, const char *host, struct err *err)
{
    scoped(free_drop) char *digest = xasprintf("%u", checksum_adler32(host));
    json_auto_t *solvers = cluster_list_labeled(pass->cluster, KIND_CORE_SERVICE, pass->ns,
                                                LABEL_SOLVED_DOMAIN, digest);
    obj_each(solver, solvers) {
        const char *owner = obj_str(obj_controller(solver), "name");
        if (!owner || name_fault_host(owner))
            continue;
        scoped(free_drop) char *path = xasprintf(CHALLENGES "/%s", pass->ns, owner);
        json_auto_t *challenge = remote_call(pass->cluster, "GET", path, NULL, err);
        if (!challenge && err->code != ERR_NOT_FOUND)
            return false;
        err_fini(err);
        const char *token = obj_str(challenge, "spec.token");
        json_t *port = obj_get(json_array_get(obj_get(solver, "spec.ports"), 0), "port");
        if (token && port && text_eq(obj_str(challenge, "spec.dnsName"), host))
            json_array_append_new(
                challenges,
                json_pack("{s:o, s:s, s:s, s:O}", "url",
                          json_sprintf("http://%s/.well-known/acme-challenge/%s", host, token),
                          "serviceName", obj_name(solver), "serviceNamespace", pass->ns,
                          "servicePort", port));
    }
    return true;
}

static bool list_challenges(struct pass *pass, json_t *certificate, const json_t *theirs,
                            struct err *err)
{
    json_auto_t *challenges = json_array();
    obj_each(host, obj_get(theirs, "spec.dnsNames"))
        if (!add_challenges(pass, challenges, json_string_value(host) ?: "", err))
            return false;
    obj_set(certificate, "status.http01Challenges",
            json_array_size(challenges) ? take(challenges) : NULL);
    return true;
}

static void follow(const struct conditions *set, const json_t *theirs)
{
    static const char *const on_its_way[] = {"InProgress", "Pending", "TemporaryCertificate", NULL};
    const json_t *ready = condition_get(theirs, CONDITION_READY);
    const char *reason = condition_reason(theirs, CONDITION_READY);
    int64_t generation = obj_generation(theirs);
    bool current = ready && obj_int(ready, "observedGeneration", generation) == generation;
    bool good = current && condition_is_true(theirs, CONDITION_READY);
    bool expired = text_eq(reason, "Expired");

    obj_set_str(set->object, "status.notAfter", obj_str(theirs, "status.notAfter"));
    if (good && condition_get(theirs, ISSUING))
        conditions_propagate(set, "Renewing", theirs, ISSUING);
    else
        condition_remove(set->object, "Renewing");

    if (good)
        conditions_mark_true(set, CONDITION_READY);
    else if (!current)
        conditions_mark_unknown(set, CONDITION_READY, "NoCertManagerCertCondition",
                                "cert-manager has not looked at its Certificate yet.");
    else if (!expired && condition_is_false(theirs, ISSUING))
        conditions_propagate(set, CONDITION_READY, theirs, ISSUING);
    else if (!expired && (condition_is_true(theirs, ISSUING) || text_in(reason, on_its_way)))
        conditions_mark(set, CONDITION_READY, CONDITION_UNKNOWN, reason,
                        condition_message(theirs, CONDITION_READY));
    else
        conditions_propagate(set, CONDITION_READY, theirs, CONDITION_READY);
}

/* A fault that may pass leaves a certificate that works in use. */
static bool report(const struct conditions *set, struct err *err)
{
    if (err->code == ERR_NOT_FOUND)
        conditions_mark_false(set, CONDITION_READY, "CertManagerMissing",
                              "The cluster has no cert-manager.io/v1 Certificates; install "
                              "cert-manager.");
    else if (err->code == ERR_EXISTS || err->code == ERR_INVALID)
        conditions_mark_false(set, CONDITION_READY,
                              err->code == ERR_EXISTS ? "NotOwned" : "Refused", "%s.",
                              err->message);
    else
        return false;
    err_fini(err);
    return true;
}

static bool reconcile(struct pass *pass, json_t *certificate, struct err *err)
{
    if (!text_eq(config_certificate_class(pass->config, obj_annotations(certificate)), CLASS))
        return true;
    pass_track(pass, KIND_SECRET, pass->ns, obj_str(certificate, "spec.secretName"));
    const struct conditions set = {certificate, NULL, pass->now_ms};
    json_auto_t *theirs = apply(pass, certificate, err);
    if (theirs)
        follow(&set, theirs);
    else if (!report(&set, err))
        return false;
    obj_set(certificate, "status.observedGeneration", json_integer(obj_generation(certificate)));

    int64_t waited_ms = pass->now_ms - condition_since_ms(certificate, CONDITION_READY);
    bool settled = obj_ready(certificate) && !condition_is_true(theirs, ISSUING);
    pass_requeue_after(pass, settled ? PAUSE_READY_MS
                                     : MIN(MAX(waited_ms / 10, PAUSE_MIN_MS), PAUSE_MAX_MS));
    return list_challenges(pass, certificate, theirs, err);
}

static void on_service(struct controller *controller, void *context,
                       const struct cluster_change *change)
{
    const char *digest = obj_label(change->after ?: change->before, LABEL_SOLVED_DOMAIN);
    json_auto_t *certificates =
        digest ? cluster_list(context, &(struct cluster_query){KIND_CERTIFICATE, .ns = change->ns})
               : NULL;
    obj_each(certificate, certificates) {
        obj_each(host, obj_get(certificate, "spec.dnsNames")) {
            scoped(free_drop) char *own =
                xasprintf("%u", checksum_adler32(json_string_value(host) ?: ""));
            if (text_eq(own, digest))
                controller_enqueue(controller, change->ns, obj_name(certificate));
        }
    }
}

const struct controller_type cert_manager_controller = {
    .name = "cert-manager",
    .kind = KIND_CERTIFICATE,
    .reconcile = reconcile,
    .resync_on_config = true,
    .watches = CONTROLLER_WATCHES({KIND_CORE_SERVICE, .map = on_service}),
};
