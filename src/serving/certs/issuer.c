#include "serving/certs/issuer.h"

#include "api/config.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"
#include "serving/certs/secret.h"
#include "serving/reconcilers.h"

#define DEFAULT_ISSUER "knative-selfsigned-issuer"
#define LOCAL_CA_SECRET "knap-local-ca"

enum {
    LOCAL_CA_DAYS = 10 * 365,
    EXPIRY_CHECK_MS = 12 * 3600 * 1000,
};

void issuer_fini(struct issuer *issuer)
{
    tls_identity_fini(&issuer->authority);
    acme_account_fini(&issuer->acme);
}

static json_t *create_secret(struct pass *pass, const json_t *want, struct err *err)
{
    json_t *secret = cluster_create(pass->cluster, KIND_SECRET, want, NULL, err);
    if (!secret)
        err_wrap(err, "cannot create Secret \"%s\" in " SYSTEM_NAMESPACE, obj_name(want));
    return secret;
}

static json_t *create_local_ca(struct pass *pass, struct err *err)
{
    scoped(tls_identity_fini) struct tls_identity ca = {0};
    if (!tls_make_authority_at("knap local CA", pass->now_ms, LOCAL_CA_DAYS, &ca, err))
        return NULL;
    json_auto_t *want = secret_new_tls(SYSTEM_NAMESPACE, LOCAL_CA_SECRET, &ca, ca.cert);
    return create_secret(pass, want, err);
}

static bool secret_absent(const char *name, struct err *err)
{
    return err_set(err, ERR_NOT_FOUND, "Secret \"%s\" does not exist in " SYSTEM_NAMESPACE, name);
}

/* `name` is NULL for the local CA. */
static bool load_authority(struct pass *pass, const char *name, struct issuer *issuer,
                           struct err *err)
{
    json_auto_t *secret = pass_get(pass, KIND_SECRET, SYSTEM_NAMESPACE, name ?: LOCAL_CA_SECRET);
    if (!secret && name)
        return secret_absent(name, err);
    secret = secret ?: create_local_ca(pass, err);
    if (!secret)
        return false;
    issuer->authority = secret_identity(secret);
    issuer->origin = jws_digest(slice_of(issuer->authority.cert));
    scoped(free_drop) char *data = obj_dump(obj_ensure(secret, "data"));
    issuer->settings = jws_digest(slice_of(data));
    return true;
}

static bool read_value(const json_t *secret, const json_t *ref, struct buf *out, struct err *err)
{
    const char *key = obj_str(ref, "key") ?: "tls.key";
    if (!secret)
        return secret_absent(obj_str(ref, "name"), err);
    return obj_data_value(secret, key, out) ||
           err_set(err, ERR_NOT_FOUND, "Secret \"%s\" in " SYSTEM_NAMESPACE " has no key %s",
                   obj_name(secret), key);
}

static bool load_account_key(struct pass *pass, const json_t *acme, struct buf *out,
                             struct err *err)
{
    const json_t *ref = obj_get(acme, "privateKeySecretRef");
    json_auto_t *secret = pass_get(pass, KIND_SECRET, SYSTEM_NAMESPACE, obj_str(ref, "name"));
    if (!secret && !obj_bool(acme, "disableAccountKeyGeneration", false)) {
        scoped(tls_identity_fini) struct tls_identity made = {.key = tls_make_key(err)};
        if (!made.key)
            return false;
        json_auto_t *want = obj_new(KIND_SECRET, SYSTEM_NAMESPACE, obj_str(ref, "name"));
        secret_put(want, obj_str(ref, "key") ?: "tls.key", made.key);
        secret = create_secret(pass, want, err);
        if (!secret)
            return false;
    }
    return read_value(secret, ref, out, err);
}

static bool load_binding(struct pass *pass, const json_t *binding, struct acme_account *account,
                         struct err *err)
{
    const json_t *ref = obj_get(binding, "keySecretRef");
    json_auto_t *secret = pass_get(pass, KIND_SECRET, SYSTEM_NAMESPACE, obj_str(ref, "name"));
    scoped(buf_fini) struct buf text = {0};
    account->binding_id = xstrdup(obj_str(binding, "keyID"));
    return read_value(secret, ref, &text, err) &&
           (base64url_decode(&account->binding_key, slice_trim(buf_slice(&text))) ||
            err_set(err, ERR_MALFORMED, "the key in Secret \"%s\" is not in base64url",
                    obj_name(secret)));
}

static bool load_acme(struct pass *pass, const json_t *acme, struct issuer *issuer, struct err *err)
{
    struct acme_account *account = &issuer->acme;
    const json_t *binding = obj_get(acme, "externalAccountBinding");
    account->directory_url = xstrdup(obj_str(acme, "server"));
    account->email = xstrdup(obj_str(acme, "email"));
    account->profile = xstrdup(obj_str(acme, "profile"));
    base64_decode(&account->ca, slice_of(obj_str(acme, "caBundle")));
    if (!load_account_key(pass, acme, &account->key, err) ||
        (binding && !load_binding(pass, binding, account, err)))
        return false;

    scoped(buf_fini) struct buf all = {0};
    obj_write(&all, acme);
    buf_add_slice(&all, buf_slice(&account->key));
    buf_add_slice(&all, buf_slice(&account->binding_key));
    issuer->settings = jws_digest(buf_slice(&all));
    issuer->origin = jws_digest(slice_of(account->directory_url));
    return true;
}

static bool load(struct pass *pass, const json_t *object, struct issuer *issuer, struct err *err)
{
    const json_t *acme = obj_get(object, "spec.acme");
    return acme ? load_acme(pass, acme, issuer, err)
                : load_authority(pass, obj_str(object, "spec.ca.secretName"), issuer, err);
}

bool issuer_load(struct pass *pass, struct issuer *issuer, struct err *err)
{
    const json_t *ref = pass->config->certmanager.issuer;
    const char *name = obj_str(ref, "name");
    if (!text_eq(obj_str(ref, "kind"), "ClusterIssuer") || text_empty(name))
        return err_set(
            err, ERR_UNSUPPORTED,
            "issuerRef in config-certmanager must have the kind ClusterIssuer, and a name");
    json_auto_t *object = pass_get(pass, KIND_CLUSTER_ISSUER, "", name);
    if (!object && !text_eq(name, DEFAULT_ISSUER))
        return err_set(err, ERR_NOT_FOUND,
                       "ClusterIssuer \"%s\", which config-certmanager names, does not exist",
                       name);
    return load(pass, object, issuer, err) || err_wrap(err, "ClusterIssuer \"%s\"", name);
}

static bool usable(const struct pass *pass, const struct issuer *issuer, struct err *err)
{
    if (issuer->authority.cert)
        return tls_check_authority(&issuer->authority, pass->now_ms, err);
    struct jws_key *key = jws_key_new(buf_slice(&issuer->acme.key), err);
    bool ok = key || err_wrap(err, "privateKeySecretRef");
    jws_key_free(key);
    return ok;
}

/* This only reports. It does not call an ACME server: the first order registers the account. */
static bool reconcile(struct pass *pass, json_t *object, struct err *err)
{
    (void)err;
    const struct conditions set = {object, NULL, pass->now_ms};
    scoped(issuer_fini) struct issuer issuer = {0};
    scoped(err_fini) struct err fault = {0};
    if (load(pass, object, &issuer, &fault) && usable(pass, &issuer, &fault))
        conditions_mark_true(&set, CONDITION_READY);
    else
        conditions_mark_false(&set, CONDITION_READY, "ErrInitIssuer", "It cannot be used: %s.",
                              fault.message);
    if (issuer.authority.cert)
        pass_requeue_after(pass, EXPIRY_CHECK_MS);
    return true;
}

const struct controller_type issuer_controller = {
    .name = "issuer",
    .kind = KIND_CLUSTER_ISSUER,
    .reconcile = reconcile,
    .conditions = true,
};
