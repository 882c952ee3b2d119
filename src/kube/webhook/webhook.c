#include "kube/webhook/webhook.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/watch.h"
#include "kube/install/names.h"
#include "kube/webhook/keyring.h"
#include "kube/webhook/server.h"

enum {
    RETRY_FIRST_MS = 50,
    RETRY_MAX_MS = 30 * 1000,
    CHECK_MS = 3600 * 1000,
};

static const enum kind_id callers[] = {KIND_MUTATING_WEBHOOKS, KIND_VALIDATING_WEBHOOKS,
                                       KIND_CUSTOM_RESOURCE_DEFINITION};

struct webhook {
    struct cluster *cluster;
    struct webhook_options options;
    struct webhook_server *server;
    struct cluster_subscription *config, *secret, *callers[countof(callers)];
    struct delay *upkeep;
    int64_t retry_ms;
    bool ready;
};

/* The Secret as it is stored, once it is in order. */
static json_t *keep_secret(struct cluster *cluster, struct err *err)
{
    json_auto_t *stored =
        cluster_get(cluster, KIND_SECRET, SYSTEM_NAMESPACE, INSTALL_WEBHOOK_SECRET);
    json_auto_t *want =
        json_deep_copy(stored) ?: obj_new(KIND_SECRET, SYSTEM_NAMESPACE, INSTALL_WEBHOOK_SECRET);
    if (!keyring_renew(want, cluster_now_ms(cluster), err))
        return NULL;
    if (obj_equal(want, stored))
        return take(stored);
    json_t *written =
        (stored ? cluster_update : cluster_create)(cluster, KIND_SECRET, want, NULL, err);
    if (written)
        log_info("webhook", "issued a certificate");
    return written;
}

static void trust(json_t *hook, const char *bundle)
{
    if (text_eq(obj_str(hook, "clientConfig.service.name"), INSTALL_WEBHOOK_SERVICE))
        obj_set_str(hook, "clientConfig.caBundle", bundle);
}

static bool keep_bundles(struct cluster *cluster, const json_t *secret, struct err *err)
{
    scoped(buf_fini) struct buf bundle = {0};
    keyring_bundle(secret, &bundle);
    for (size_t i = 0; i < countof(callers); i++) {
        json_auto_t *all =
            cluster_list_labeled(cluster, callers[i], NULL, LABEL_CALLS_WEBHOOK, "true");
        obj_each(stored, all) {
            json_auto_t *want = json_deep_copy(stored);
            obj_each(hook, obj_get(want, "webhooks"))
                trust(hook, bundle.data);
            trust(obj_get(want, "spec.conversion.webhook"), bundle.data);
            if (obj_equal(want, stored))
                continue;
            json_auto_t *written = cluster_update(cluster, callers[i], want, NULL, err);
            if (!written)
                return err_wrap(err, "%s %s", kind_get(callers[i])->name, obj_name(want));
        }
    }
    return true;
}

static void on_upkeep(void *arg)
{
    struct webhook *webhook = arg;
    scoped(err_fini) struct err err = {0};
    json_auto_t *secret = keep_secret(webhook->cluster, &err);
    if (secret)
        webhook_server_certify(webhook->server, keyring_certificate(secret));
    bool kept = secret && keep_bundles(webhook->cluster, secret, &err);
    bool raced = err.code == ERR_CONFLICT || err.code == ERR_EXISTS;
    if (!kept && !raced)
        log_warn("webhook", "cannot keep the certificates: %s", err.message);
    webhook->retry_ms = kept ? RETRY_FIRST_MS : MIN(webhook->retry_ms * 2, RETRY_MAX_MS);
    delay_start(webhook->upkeep, kept ? CHECK_MS : webhook->retry_ms);

    /* Readiness is the gateway's too, which need not wait for a bundle that cannot be written. */
    if (secret && !raced && !webhook->ready) {
        webhook->ready = true;
        webhook->options.ready(webhook->options.ready_arg);
    }
}

static void on_change(void *arg, const struct cluster_change *change)
{
    struct webhook *webhook = arg;
    if (change->kind != KIND_SECRET ||
        (text_eq(change->ns, SYSTEM_NAMESPACE) && text_eq(change->name, INSTALL_WEBHOOK_SECRET)))
        delay_start(webhook->upkeep, RETRY_FIRST_MS);
}

static void on_config(void *arg)
{
    struct webhook *webhook = arg;
    webhook_server_configure(webhook->server, cluster_read_config(webhook->cluster));
}

struct webhook *webhook_new(struct cluster *cluster, const struct webhook_options *options,
                            struct err *err)
{
    const struct reviewer reviewer = {cluster_read_config(cluster), options->bind,
                                      options->bind_arg};
    struct webhook_server *server = webhook_server_new(options->fd, &reviewer, err);
    if (!server)
        return NULL;
    struct webhook *webhook = xmalloc(sizeof *webhook);
    *webhook = (struct webhook){
        .cluster = cluster,
        .options = *options,
        .server = server,
        .config = cluster_subscribe_config(cluster, on_config, webhook),
        .secret = cluster_subscribe(cluster, KIND_SECRET, on_change, webhook),
        .upkeep = delay_new(cluster_loop(cluster), on_upkeep, webhook),
        .retry_ms = RETRY_FIRST_MS,
    };
    for (size_t i = 0; i < countof(callers); i++)
        webhook->callers[i] = cluster_subscribe(cluster, callers[i], on_change, webhook);
    delay_start(webhook->upkeep, 0);
    return webhook;
}

void webhook_free(struct webhook *webhook)
{
    if (!webhook)
        return;
    for (size_t i = 0; i < countof(callers); i++)
        cluster_unsubscribe(webhook->callers[i]);
    cluster_unsubscribe(webhook->secret);
    cluster_unsubscribe(webhook->config);
    delay_free(webhook->upkeep);
    webhook_server_free(webhook->server);
    free(webhook);
}
