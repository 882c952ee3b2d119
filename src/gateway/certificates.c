#include "gateway/certificates.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "http/certificate.h"

struct parsed {
    char *version;                       /* of the Secret that was last read */
    struct tls_certificate *certificate; /* the last good one, or NULL */
};

static void parsed_free(void *arg)
{
    struct parsed *parsed = arg;
    if (!parsed)
        return;
    tls_certificate_unref(parsed->certificate);
    free(parsed->version);
    free(parsed);
}

static void read_secret(struct parsed *parsed, const json_t *secret, const char *key)
{
    scoped(buf_fini) struct buf chain = {0}, private_key = {0};
    scoped(err_fini) struct err err = {0};
    obj_data_value(secret, "tls.crt", &chain);
    obj_data_value(secret, "tls.key", &private_key);
    struct tls_certificate *next =
        tls_certificate_new(buf_slice(&chain), buf_slice(&private_key), &err);
    if (next) {
        tls_certificate_unref(parsed->certificate);
        parsed->certificate = next;
    } else {
        log_note("gateway", "%s: cannot serve TLS with this Secret: %s", key, err.message);
    }
    free(parsed->version);
    parsed->version = xstrdup(obj_resource_version(secret));
}

/* Borrowed; may be NULL. */
static struct tls_certificate *certificate_of(struct certificates *certificates,
                                              const json_t *secret)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", obj_namespace(secret), obj_name(secret));
    struct parsed *parsed = map_get(&certificates->by_secret, key);
    if (!parsed) {
        parsed = xcalloc(1, sizeof *parsed);
        map_put(&certificates->by_secret, key, parsed);
    }
    if (!text_eq(parsed->version, obj_resource_version(secret)))
        read_secret(parsed, secret, key);
    return parsed->certificate;
}

/* A name that is spelt out beats a wildcard, and otherwise the first entry wins. */
static void offer(struct ingress *ingress, const json_t *names, struct tls_certificate *certificate,
                  bool wildcards)
{
    obj_each(item, names) {
        struct slice name = slice_of(json_string_value(item));
        if (slice_has_prefix(name, SLICE("*.")) != wildcards)
            continue;
        for (size_t i = 0; i < ingress->host_count; i++) {
            struct ingress_host *host = &ingress->hosts[i];
            struct slice parent = host->name;
            slice_cut(&parent, '.');
            bool named = wildcards ? slice_eq_nocase(parent, slice_skip(name, 2))
                                   : slice_eq_nocase(host->name, name);
            if (named && host->scope == INGRESS_PUBLIC && !host->certificate)
                host->certificate = tls_certificate_ref(certificate);
        }
    }
}

void certificates_attach(struct certificates *certificates, struct ingress *ingress,
                         const json_t *object, const struct secrets *secrets)
{
    const json_t *entries = obj_get(object, "spec.tls");
    scoped(free_drop) struct tls_certificate **found =
        xcalloc(json_array_size(entries), sizeof(struct tls_certificate *));
    obj_each(entry, entries) {
        const char *ns = obj_str(entry, "secretNamespace"), *name = obj_str(entry, "secretName");
        if (text_empty(name) || !(text_empty(ns) || text_eq(ns, ingress->ns)))
            continue;
        json_auto_t *secret = secrets_get(secrets, ingress, name);
        found[entry_index] = secret ? certificate_of(certificates, secret) : NULL;
    }
    for (int wildcards = 0; wildcards <= 1; wildcards++)
        obj_each(entry, entries)
            if (found[entry_index])
                offer(ingress, obj_get(entry, "hosts"), found[entry_index], wildcards);
}

void certificates_forget(struct certificates *certificates, const char *ns, const char *name)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, name);
    parsed_free(map_remove(&certificates->by_secret, key));
}

void certificates_fini(struct certificates *certificates)
{
    map_clear(&certificates->by_secret, parsed_free);
}
