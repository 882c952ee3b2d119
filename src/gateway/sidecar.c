/* The sidecar is a guest of its worker, and takes every request before it is routed. */
#include "gateway/sidecar.h"

#include "base/alloc.h"
#include "gateway/demand.h"
#include "gateway/drain.h"
#include "gateway/fields.h"
#include "gateway/front.h"
#include "gateway/passage.h"
#include "gateway/refusal.h"
#include "http/pool.h"
#include "http/server.h"

struct sidecar {
    uv_loop_t *loop;
    struct queues queues;
    struct queue *queue;
    struct ingress *ingress;
    struct routes *routes; /* empty */
    struct http_group *group;
    struct worker *worker;
    struct drain *drain;

    struct front front;
    struct proxy *proxy;
    struct demand direct;
    atomic_bool ready;
};

static void *start(void *arg, struct gateway_loop *loop)
{
    struct sidecar *sidecar = arg;
    sidecar->proxy = container_of(loop, struct proxy, loop);
    return sidecar;
}

static bool offer(void *arg, struct http_stream *stream, bool end)
{
    struct sidecar *sidecar = arg;
    struct http_fields fields = http_stream_head(stream)->fields;
    struct route route;
    if (!sidecar->ready &&
        slice_eq(http_fields_get(fields, field_names[FIELD_NETWORK_PROBE]), SLICE("queue"))) {
        refusal_send(stream, 503, "NotReady",
                     "The app's readiness probe does not pass, or the pod is stopping.");
    } else if (front_admit(&sidecar->front, stream, true, &route)) {
        if (!http_fields_get(fields, field_names[FIELD_PROXY_REQUEST]).len)
            route.tally = &sidecar->direct;
        proxy_start(sidecar->proxy, stream, end, &route, NULL);
    }
    return true;
}

static void free_pool(void *pool)
{
    http_pool_free(pool);
}

static void on_pool_unused(struct queues *queues, unsigned loop, void *pool)
{
    (void)loop;
    worker_post(container_of(queues, struct sidecar, queues)->worker, free_pool, pool);
}

struct sidecar *sidecar_new(uv_loop_t *loop, const struct sidecar_options *options, struct err *err)
{
    struct sidecar *sidecar = xmalloc(sizeof *sidecar);
    *sidecar = (struct sidecar){
        .loop = loop,
        .queues = {.loops = 1, .on_pool_unused = on_pool_unused, .lock = PTHREAD_MUTEX_INITIALIZER},
        .routes = routes_new(),
        .group = http_group_new(),
    };
    sidecar->queue = queue_open(&sidecar->queues, options->ns, options->revision);
    queue_set_limits(sidecar->queue, options->limits);
    queue_pod_ready(sidecar->queue, "app", &options->app);
    sidecar->ingress = ingress_of_revision(options->ns, options->revision, sidecar->queue);
    sidecar->front = (struct front){.routes = sidecar->routes, .sole = sidecar->ingress->hosts};

    const struct gateway_options gateway = {
        .listeners = &(struct gateway_listener){.fd = options->fd, .internal = true},
        .listener_count = 1,
        .guest = &(struct gateway_guest){.start = start, .offer = offer, .arg = sidecar},
    };
    sidecar->worker =
        worker_new(0, &gateway, &sidecar->group, sidecar->routes, &sidecar->queues, err);
    if (sidecar->worker && worker_start(sidecar->worker, err))
        return sidecar;
    sidecar_free(sidecar);
    return NULL;
}

void sidecar_set_ready(struct sidecar *sidecar, bool ready)
{
    sidecar->ready = ready;
}

struct gateway_demand sidecar_direct_demand(const struct sidecar *sidecar)
{
    struct gateway_demand total = {0};
    demand_add(&sidecar->direct, passage_now_us(), &total);
    return total;
}

uint64_t sidecar_requests(const struct sidecar *sidecar)
{
    return queue_read_demand(sidecar->queue, passage_now_us()).requests;
}

void sidecar_drain(struct sidecar *sidecar, int64_t deadline_ms, void (*done)(void *), void *arg)
{
    sidecar->drain = drain_new(sidecar->loop, &sidecar->worker, 1, deadline_ms, done, arg);
}

void sidecar_free(struct sidecar *sidecar)
{
    if (!sidecar)
        return;
    if (sidecar->worker)
        worker_halt(sidecar->worker);
    drain_free(sidecar->drain);
    ingress_unref(sidecar->ingress);
    queues_fini(&sidecar->queues);
    if (sidecar->worker)
        worker_free(sidecar->worker);
    routes_free(sidecar->routes);
    http_group_free(sidecar->group);
    free(sidecar);
}
