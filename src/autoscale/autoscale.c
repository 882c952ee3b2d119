#include "autoscale/autoscale.h"

#include <pthread.h>

#include "autoscale/horizontal.h"
#include "autoscale/pod_autoscaler.h"
#include "autoscale/serverless.h"
#include "base/alloc.h"
#include "base/log.h"
#include "base/map.h"

struct autoscale {
    struct autoscale_hooks hooks;
    struct pod_autoscalers *pod_autoscalers;
    struct horizontal *horizontal;
    struct controller *serverless_services, *metrics;

    /* A set rather than a queue, so that pokes take bounded memory while the loop is busy. */
    pthread_mutex_t lock;
    struct map pokes; /* of "ns/revision" */
    uv_async_t poked;
};

static void on_poked(uv_async_t *async)
{
    struct autoscale *autoscale = async->data;
    pthread_mutex_lock(&autoscale->lock);
    scoped(map_fini) struct map pokes = autoscale->pokes;
    autoscale->pokes = (struct map){0};
    pthread_mutex_unlock(&autoscale->lock);

    map_foreach(entry, &pokes) {
        struct slice name = slice_of(entry->key);
        scoped(free_drop) char *ns = slice_dup(slice_cut(&name, '/'));
        pod_autoscalers_poke(autoscale->pod_autoscalers, ns, name.data);
    }
}

struct autoscale *autoscale_new(struct cluster *cluster, const struct autoscale_hooks *hooks)
{
    struct autoscale *autoscale = xcalloc(1, sizeof *autoscale);
    autoscale->hooks = *hooks;
    autoscale->pod_autoscalers = pod_autoscalers_new(cluster, &autoscale->hooks);
    autoscale->horizontal = hooks->usage ? horizontal_new(cluster, &autoscale->hooks) : NULL;
    autoscale->serverless_services = controller_new(cluster, &serverless_service_controller, NULL);
    autoscale->metrics = controller_new(cluster, &serverless_metric_controller, NULL);
    pthread_mutex_init(&autoscale->lock, NULL);
    uv_async_init(cluster_loop(cluster), &autoscale->poked, on_poked);
    autoscale->poked.data = autoscale;
    log_note("autoscaler", "started");
    return autoscale;
}

void autoscale_poke(struct autoscale *autoscale, const char *ns, const char *revision)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", ns, revision);
    pthread_mutex_lock(&autoscale->lock);
    map_put(&autoscale->pokes, key, autoscale);
    pthread_mutex_unlock(&autoscale->lock);
    uv_async_send(&autoscale->poked);
}

void autoscale_yield(struct autoscale *autoscale, const char *ns, const char *revision,
                     int32_t pods)
{
    pod_autoscalers_yield(autoscale->pod_autoscalers, ns, revision, pods);
}

static void on_closed(uv_handle_t *handle)
{
    struct autoscale *autoscale = handle->data;
    map_fini(&autoscale->pokes);
    pthread_mutex_destroy(&autoscale->lock);
    free(autoscale);
}

void autoscale_free(struct autoscale *autoscale)
{
    if (!autoscale)
        return;
    pod_autoscalers_free(autoscale->pod_autoscalers);
    if (autoscale->horizontal)
        horizontal_free(autoscale->horizontal);
    controller_free(autoscale->serverless_services);
    controller_free(autoscale->metrics);
    uv_close((uv_handle_t *)&autoscale->poked, on_closed);
}
