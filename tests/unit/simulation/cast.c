#include "simulation/cast.h"

#include "api/condition.h"
#include "api/object.h"
#include "autoscale/autoscale.h"
#include "autoscale/deployment.h"
#include "base/map.h"
#include "eventing/control/control.h"
#include "eventing/plane/plane.h"
#include "eventing/source/sources.h"
#include "image/image.h"
#include "serving/serving.h"

struct cast {
    struct world *world;
    struct image_store *images;
    struct serving *serving;
    struct autoscale *autoscale;
    struct eventing_control *eventing;
    struct sources *sources;
    struct controller *node, *gateway;

    uint32_t load;
    json_t *routes;    /* Ingress → Revision → true */
    struct map meters; /* by Revision */
    json_t *topics[PLANE_CHANNEL + 1], *all_topics;
};

struct meter {
    struct autoscale_demand demand;
    int64_t read_ms;
};

static bool run_pods(struct pass *pass, json_t *deployment, struct err *err)
{
    json_int_t count = deployment_replicas(deployment);
    obj_set(deployment, "status",
            json_pack("{s:I, s:I}", "replicas", count, "readyReplicas", count));
    return true;
}

uint32_t cast_load_of(const struct cast *cast, const char *revision)
{
    obj_each_key(ingress, cast->routes)
        if (json_object_get(json_object_get(cast->routes, ingress), revision))
            return cast->load;
    return 0;
}

static struct autoscale_demand read_demand(void *arg, const char *ns, const char *revision)
{
    struct cast *cast = arg;
    if (!map_get(&cast->meters, revision))
        map_put(&cast->meters, revision, xcalloc(1, sizeof(struct meter)));
    struct meter *meter = map_get(&cast->meters, revision);
    uint32_t open = cast_load_of(cast, revision);
    meter->demand.request_us += meter->demand.open * (cast->world->now_ms - meter->read_ms) * 1000;
    meter->demand.requests += open - MIN(open, meter->demand.open);
    meter->demand.open = open;
    meter->read_ms = cast->world->now_ms;
    return meter->demand;
}

static bool route(struct pass *pass, json_t *ingress, struct err *err)
{
    struct cast *cast = pass->context;
    json_t *revisions = json_object();
    obj_each(rule, obj_get(ingress, "spec.rules"))
        obj_each(path, obj_get(rule, "http.paths"))
            obj_each(split, obj_get(path, "splits"))
                json_object_set_new(revisions, obj_str(split, "serviceName"), json_true());
    json_object_set_new(cast->routes, pass->name, revisions);
    obj_each_key(revision, revisions)
        if (cast->load)
            autoscale_poke(cast->autoscale, pass->ns, revision);
    obj_set(ingress, "status.privateLoadBalancer",
            json_pack("{s:[{s:s}]}", "ingress", "ip", "10.9.0.1"));
    conditions_mark_true(&(struct conditions){ingress, NULL, pass->now_ms}, CONDITION_READY);
    return true;
}

static void unroute(struct pass *pass)
{
    json_object_del(((struct cast *)pass->context)->routes, pass->name);
}

void cast_set_load(struct cast *cast, uint32_t open)
{
    cast->load = open;
    controller_enqueue_all(cast->gateway, NULL);
}

static json_t *topics_of(struct plane *plane, enum plane_topic_kind kind)
{
    return ((struct cast *)plane)->topics[kind];
}

bool __wrap_plane_put_topic(struct plane *plane, const struct plane_topic *topic, struct err *err)
{
    json_t *members = json_array();
    for (size_t i = 0; i < topic->subscriber_count; i++) {
        const struct plane_subscriber *s = &topic->subscribers[i];
        json_array_append_new(members,
                              json_pack("[s, s, b, s?, s?, s?]", s->name, s->uid, s->paused,
                                        s->target.url, s->reply.url, s->policy.dead_letter.url));
    }
    return json_object_set_new(topics_of(plane, topic->name.kind), topic->name.name, members) == 0;
}

void __wrap_plane_remove_topic(struct plane *plane, struct plane_topic_name name)
{
    json_object_del(topics_of(plane, name.kind), name.name);
}

void __wrap_plane_each_topic(struct plane *plane, void (*visit)(void *, struct plane_topic_name),
                             void *arg)
{
    for (enum plane_topic_kind kind = PLANE_BROKER; kind <= PLANE_CHANNEL; kind++)
        obj_each_key(name, topics_of(plane, kind))
            visit(arg, (struct plane_topic_name){kind, "default", name});
}

bool __wrap_plane_read_topic(struct plane *plane, struct plane_topic_name name,
                             struct plane_topic_state *state)
{
    *state = (struct plane_topic_state){0};
    return json_object_get(topics_of(plane, name.kind), name.name);
}

bool __wrap_plane_read_subscriber(struct plane *plane, struct plane_topic_name name,
                                  const char *uid, struct plane_subscriber_state *state)
{
    return false;
}

void __wrap_plane_watch(struct plane *plane,
                        void (*changed)(void *, struct plane_topic_name, const char *), void *arg)
{
}

const json_t *cast_topics(const struct cast *cast)
{
    return cast->all_topics;
}

static void start(struct cast *cast)
{
    static const struct controller_type node = {"node", KIND_DEPLOYMENT, run_pods};
    static const struct controller_type gateway = {"gateway", KIND_INGRESS, route, .gone = unroute,
                                                   .conditions = true};
    struct cluster *cluster = cast->world->cluster;
    struct plane *plane = (struct plane *)cast;
    cast->serving = serving_new(cluster, &(struct serving_options){cast->images, .http_port = 80});
    cast->autoscale = autoscale_new(cluster, &(struct autoscale_hooks){read_demand, .arg = cast});
    cast->eventing = eventing_control_new(cluster, plane);
    cast->sources = sources_new(&(struct sources_options){cluster, plane, "https://api"});
    cast->node = controller_new(cluster, &node, cast);
    cast->gateway = controller_new(cluster, &gateway, cast);
}

static void stop(struct cast *cast)
{
    controller_free(cast->gateway);
    controller_free(cast->node);
    sources_free(cast->sources);
    eventing_control_free(cast->eventing);
    autoscale_free(cast->autoscale);
    serving_free(cast->serving);
    json_object_clear(cast->routes);
    map_clear(&cast->meters, free);
}

void cast_restart(struct cast *cast)
{
    stop(cast);
    start(cast);
}

struct cast *cast_new(struct world *world)
{
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *dir = xasprintf("%s/images", world->dir);
    struct cast *cast = xmalloc(sizeof *cast);
    *cast = (struct cast){world, image_store_open(dir, &err), .routes = json_object(),
                          .topics = {json_object(), json_object()}};
    assert_non_null(cast->images);
    cast->all_topics = json_pack("[o, o]", cast->topics[0], cast->topics[1]);
    start(cast);
    return cast;
}

void cast_free(struct cast *cast)
{
    stop(cast);
    image_store_close(cast->images);
    json_decref(cast->routes);
    json_decref(cast->all_topics);
    free(cast);
}
