/* eventing.c: a plane and its log on every replica, and the sources on the leader. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "cli/kubernetes/table.h"
#include "cli/wiring/plane_guest.h"
#include "eventing/control/control.h"
#include "eventing/kafka/broker.h"
#include "eventing/kafka/kafka.h"
#include "eventing/plane/host.h"
#include "eventing/source/binder.h"
#include "eventing/source/sources.h"
#include "kube/install/names.h"

#define GATEWAY_HOST INSTALL_INTERNAL_SERVICE "." SYSTEM_NAMESPACE "." CLUSTER_SERVICE_DOMAIN

enum {
    LOAD_POLL_MS = 50,
    /* A log that cannot be opened must not keep the replica from serving requests. */
    LOAD_MS = 10 * 1000,
};

static void *start_binder(struct kubernetes *k, struct err *err)
{
    (void)err;
    return k->binder = binder_new(k->cluster);
}

static void stop_binder(struct kubernetes *k, void *state)
{
    k->binder = NULL;
    binder_free(state);
}

const struct part binder_part = {PART_AT_ONCE, PART_EVENTING, start_binder, .stop = stop_binder};

static void *start_plane(struct kubernetes *k, struct err *err)
{
    (void)err;
    k->plane = wiring_plane_new(k->loop, k->options->data_dir, k->options->workers);
    struct gateway_guest *guest = xmalloc(sizeof *guest);
    *guest = wiring_plane_guest(k->plane);
    k->gateway_options.guest = guest;
    return guest;
}

static void stop_plane(struct kubernetes *k, void *state)
{
    plane_free(take(k->plane));
    free(state);
}

const struct part plane_part = {PART_REPLICA, PART_EVENTING, start_plane, .stop = stop_plane};

struct topics {
    struct kubernetes *k;
    struct eventing_control *control;
    struct kafka *kafka;
    struct broker_class *in_kafka;
    struct delay *load;
    int64_t load_until_ms;
};

/* Until then a producer would get 404 from this replica, for a Broker that is ready. */
static void on_load(void *arg)
{
    struct topics *topics = arg;
    if (eventing_control_loaded(topics->control) || clock_mono_ms() > topics->load_until_ms)
        kubernetes_release_ready(topics->k);
    else
        delay_start(topics->load, LOAD_POLL_MS);
}

static void *start_topics(struct kubernetes *k, struct err *err)
{
    (void)err;
    struct topics *topics = xmalloc(sizeof *topics);
    *topics = (struct topics){
        .k = k,
        .kafka = kafka_new_replica(k->cluster, k->plane),
        .in_kafka = kafka_class_new(k->plane),
        .load = delay_new(k->loop, on_load, topics),
        .load_until_ms = clock_mono_ms() + LOAD_MS,
    };
    const struct eventing_replica replica = {GATEWAY_HOST, topics->in_kafka};
    topics->control = eventing_control_new_replica(k->cluster, k->plane, &replica);
    k->eventing = topics->control;
    kubernetes_hold_ready(k);
    delay_start(topics->load, LOAD_POLL_MS);
    return k->topics = topics;
}

static void drain_topics(struct kubernetes *k, void *state)
{
    const struct topics *topics = state;
    kafka_class_leave(topics->in_kafka);
    kubernetes_drained(k);
}

static void stop_topics(struct kubernetes *k, void *state)
{
    struct topics *topics = state;
    k->topics = NULL;
    k->eventing = NULL;
    delay_free(topics->load);
    kafka_free(topics->kafka);
    kafka_class_free(topics->in_kafka);
    eventing_control_free(topics->control);
    free(topics);
}

const struct part topics_part = {PART_REPLICA, PART_EVENTING, start_topics, drain_topics,
                                 stop_topics};

static void set_lead(struct topics *topics, bool lead)
{
    eventing_control_lead(topics->control, lead);
    kafka_lead(topics->kafka, lead);
}

static void *start_sources(struct kubernetes *k, struct err *err)
{
    (void)err;
    set_lead(k->topics, true);
    return sources_new(&(struct sources_options){
        .cluster = k->cluster,
        .plane = k->plane,
        .api_url = k->access.server,
        .remote = &k->access,
    });
}

static void stop_sources(struct kubernetes *k, void *state)
{
    sources_free(state);
    set_lead(k->topics, false);
}

const struct part sources_part = {PART_LEADER, PART_EVENTING, start_sources, .stop = stop_sources};
