#include "kube/peers/key.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "base/encode.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "cluster/watch.h"
#include "http/tls.h"

#define SECRET_NAME "knap-peers"

enum {
    RETRY_MS = 2000
};

struct peer_key {
    struct cluster *cluster;
    struct tls_context *tls;
    struct cluster_subscription *subscription;
    struct delay *retry;
};

static json_t *create_secret(struct cluster *cluster, struct err *err)
{
    uint8_t bytes[TLS_SHARED_KEY_BYTES];
    random_bytes(bytes, sizeof bytes);
    scoped(buf_fini) struct buf text = {0};
    base64_encode(&text, bytes, sizeof bytes);
    json_auto_t *secret = obj_new(KIND_SECRET, SYSTEM_NAMESPACE, SECRET_NAME);
    obj_set_str(secret, "data.key", text.data);
    return cluster_create(cluster, KIND_SECRET, secret, NULL, err);
}

static void load(void *arg)
{
    struct peer_key *key = arg;
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf bytes = {0};
    json_auto_t *secret = cluster_get(key->cluster, KIND_SECRET, SYSTEM_NAMESPACE, SECRET_NAME)
                              ?: create_secret(key->cluster, &err);
    if (!secret) {
        log_write(err.code == ERR_EXISTS ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN, "peers",
                  "cannot make the Secret " SECRET_NAME ": %s", err.message);
        delay_start(key->retry, RETRY_MS);
    } else if (obj_data_value(secret, "key", &bytes) && bytes.len == TLS_SHARED_KEY_BYTES) {
        tls_shared_key_set(key->tls, (const uint8_t *)bytes.data);
    } else {
        log_error("peers",
                  "the Secret " SECRET_NAME " has no \"key\" of %d bytes; delete it for a new one",
                  TLS_SHARED_KEY_BYTES);
    }
}

static void on_secret(void *key, const struct cluster_change *change)
{
    if (text_eq(change->name, SECRET_NAME) && text_eq(change->ns, SYSTEM_NAMESPACE))
        load(key);
}

struct peer_key *peer_key_new(struct cluster *cluster, struct tls_context *tls)
{
    struct peer_key *key = xmalloc(sizeof *key);
    *key = (struct peer_key){cluster, tls, cluster_subscribe(cluster, KIND_SECRET, on_secret, key),
                             delay_new(cluster_loop(cluster), load, key)};
    load(key);
    return key;
}

void peer_key_free(struct peer_key *key)
{
    if (!key)
        return;
    cluster_unsubscribe(key->subscription);
    delay_free(key->retry);
    free(key);
}
