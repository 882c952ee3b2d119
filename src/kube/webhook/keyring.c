#include "kube/webhook/keyring.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "http/certificate.h"
#include "http/tls.h"
#include "kube/install/names.h"

#define HOST INSTALL_WEBHOOK_SERVICE "." SYSTEM_NAMESPACE ".svc"
#define DAY_MS (INT64_C(24) * 3600 * 1000)

/* It is served in its second period. The rest is for a knap that was away. */
enum {
    VALID_DAYS = 4 * KEYRING_PERIOD_DAYS
};

static const struct generation {
    const char *chain, *key;
} previous = {"previous.crt", NULL}, current = {"tls.crt", "tls.key"},
  next = {"next.crt", "next.key"};

static struct tls_certificate *load(const json_t *secret, const struct generation *generation)
{
    scoped(buf_fini) struct buf chain = {0}, key = {0};
    scoped(err_fini) struct err ignored = {0};
    obj_data_value(secret, generation->chain, &chain);
    obj_data_value(secret, generation->key, &key);
    return tls_certificate_new(buf_slice(&chain), buf_slice(&key), &ignored);
}

/* INT64_MAX for one that is of no use. */
static int64_t age_days(const json_t *secret, const struct generation *generation, int64_t now_ms)
{
    scoped(tls_certificate_drop) struct tls_certificate *certificate = load(secret, generation);
    if (!certificate || !tls_certificate_covers(certificate, HOST) ||
        tls_certificate_not_after_ms(certificate) < now_ms + DAY_MS)
        return INT64_MAX;
    return (now_ms - tls_certificate_not_before_ms(certificate)) / DAY_MS;
}

static void put(json_t *data, const char *key, const char *text)
{
    scoped(buf_fini) struct buf encoded = {0};
    base64_encode(&encoded, text, strlen(text));
    json_object_set_new(data, key, json_string(encoded.data));
}

static bool issue_next(json_t *data, int64_t now_ms, struct err *err)
{
    static const char *const names[] = {HOST, HOST "." CLUSTER_DOMAIN, NULL};
    scoped(tls_identity_fini) struct tls_identity authority = {0}, server = {0};
    if (!tls_make_authority_at("knap webhooks", now_ms, VALID_DAYS, &authority, err) ||
        !tls_make_server_at(&authority, names, now_ms, VALID_DAYS, &server, err))
        return false;
    scoped(free_drop) char *chain = xasprintf("%s%s", server.cert, authority.cert);
    put(data, next.chain, chain);
    put(data, next.key, server.key);
    return true;
}

static void promote(json_t *data)
{
    if (json_object_get(data, current.chain))
        json_object_set(data, previous.chain, json_object_get(data, current.chain));
    json_object_set(data, current.chain, json_object_get(data, next.chain));
    json_object_set(data, current.key, json_object_get(data, next.key));
}

bool keyring_renew(json_t *secret, int64_t now_ms, struct err *err)
{
    json_t *data = obj_ensure(secret, "data");
    if (age_days(secret, &next, now_ms) == INT64_MAX && !issue_next(data, now_ms, err))
        return false;
    if (age_days(secret, &current, now_ms) != INT64_MAX &&
        age_days(secret, &next, now_ms) < KEYRING_PERIOD_DAYS)
        return true;
    promote(data);
    return issue_next(data, now_ms, err);
}

struct tls_certificate *keyring_certificate(const json_t *secret)
{
    return load(secret, &current);
}

void keyring_bundle(const json_t *secret, struct buf *out)
{
    scoped(buf_fini) struct buf pem = {0};
    obj_data_value(secret, current.chain, &pem);
    obj_data_value(secret, next.chain, &pem);
    obj_data_value(secret, previous.chain, &pem);
    base64_encode(out, pem.data, pem.len);
}
