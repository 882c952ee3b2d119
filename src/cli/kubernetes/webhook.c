/* The webhooks. Outside a pod no Service leads to them, so there they are not served. */
#include "kube/webhook/webhook.h"

#include "cli/kubernetes/table.h"
#include "eventing/source/binder.h"

static void on_ready(void *k)
{
    kubernetes_release_ready(k);
}

static void apply_bindings(void *binder, json_t *object)
{
    binder_apply(binder, object);
}

static void *start(struct kubernetes *k, struct err *err)
{
    if (!k->in_pod)
        return k;
    const struct webhook_options options = {.fd = k->options->webhook.fd,
                                            .bind = k->binder ? apply_bindings : NULL,
                                            .bind_arg = k->binder,
                                            .ready = on_ready,
                                            .ready_arg = k};
    kubernetes_hold_ready(k);
    return webhook_new(k->cluster, &options, err);
}

static void stop(struct kubernetes *k, void *state)
{
    if (k->in_pod)
        webhook_free(state);
}

const struct part webhook_part = {.stage = PART_REPLICA, .start = start, .stop = stop};
