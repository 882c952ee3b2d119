/* The reconcilers on a real cluster. The plane is a stand-in that writes down what it is given. */
#include "cluster/world.h"

#include "api/condition.h"
#include "api/object.h"
#include "eventing/control/control.h"
#include "eventing/plane/plane.h"

#define OBJECT(group, kind, name, spec)                                             \
    "{apiVersion: " group ".knative.dev/v1, kind: " kind ", metadata: {name: " name \
    "}, spec: {" spec "}}"
#define BROKER(spec) OBJECT("eventing", "Broker", "b", spec)
#define TRIGGER(name, spec) OBJECT("eventing", "Trigger", name, "broker: b, " spec)
#define TO_URI "subscriber: {uri: 'http://a'}"
#define SERVICE_REF "{apiVersion: v1, kind: Service, name: s}"
#define SERVICE "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}]}}"

static struct world *world;
static struct eventing_control *control;
static json_t *topics; /* name → subscriber → what it was put with */
static size_t puts_made;
static bool disk_is_full;

bool plane_put_topic(struct plane *plane, const struct plane_topic *topic, struct err *err)
{
    if (disk_is_full)
        return err_set(err, ERR_SYSTEM, "the disk is full");
    json_t *subscribers = json_object();
    for (size_t i = 0; i < topic->subscriber_count; i++) {
        const struct plane_subscriber *s = &topic->subscribers[i];
        json_object_set_new(subscribers, s->name,
                            json_pack("{s:s*, s:s*, s:s*, s:i, s:b}", "to", s->target.url, "reply",
                                      s->reply.url, "dead", s->policy.dead_letter.url, "retry",
                                      s->policy.spec.retry, "paused", s->paused));
    }
    json_object_set_new(topics, topic->name.name, subscribers);
    puts_made++;
    return true;
}

void plane_remove_topic(struct plane *plane, struct plane_topic_name name)
{
    json_object_del(topics, name.name);
}

void plane_each_topic(struct plane *plane, void (*visit)(void *, struct plane_topic_name),
                      void *arg)
{
    if (json_object_get(topics, "b"))
        visit(arg, (struct plane_topic_name){PLANE_BROKER, "default", "b"});
}

bool plane_read_topic(struct plane *plane, struct plane_topic_name name,
                      struct plane_topic_state *state)
{
    return false;
}

bool plane_read_subscriber(struct plane *plane, struct plane_topic_name name, const char *uid,
                           struct plane_subscriber_state *state)
{
    return false;
}

void plane_watch(struct plane *plane,
                 void (*changed)(void *, struct plane_topic_name, const char *), void *arg)
{
}

static void on_synced(void *synced, const struct err *err)
{
    *(bool *)synced = true;
}

static bool is_set(void *flag)
{
    return *(bool *)flag;
}

/* A new topic waits for the disk. */
static void settle(void)
{
    bool synced = false;
    world_settle(world);
    cluster_sync(world->cluster, on_synced, &synced);
    world_await(world, is_set, &synced);
    world_settle(world);
}

static void apply(const char *yaml)
{
    world_apply(world, yaml);
    settle();
}

static void assert_ready(enum kind_id kind, const char *name, const char *want)
{
    const json_t *object = world_get(world, kind, name);
    scoped(free_drop) char *got = xasprintf(
        "%s/%s: %s", obj_str(condition_get(object, CONDITION_READY), "status"),
        condition_reason(object, CONDITION_READY), condition_message(object, CONDITION_READY));
    unit_assert_contains(got, want);
}

static int set_up(void **state)
{
    world = world_new();
    topics = json_object();
    control = eventing_control_new(world->cluster, NULL);
    return 0;
}

static int tear_down(void **state)
{
    size_t before = puts_made;
    assert_int_equal(world_resync(world), 0);
    assert_int_equal(puts_made, before);
    eventing_control_free(control);
    world_free(world);
    json_decref(topics);
    return 0;
}

static void stop(void)
{
    eventing_control_free(control);
    world_restart(world);
}

/* Returns the number of writes that follow. */
static size_t start(void)
{
    puts_made = 0;
    control = eventing_control_new(world->cluster, NULL);
    return world_settle(world);
}

static void test_delivery_is_inherited(void **state)
{
    apply(BROKER("delivery: {retry: 5, deadLetterSink: {uri: 'http://d'}}"));
    apply(TRIGGER("plain", TO_URI));
    apply(TRIGGER("own", TO_URI ", delivery: {timeout: PT1S}"));
    unit_assert_json(obj_get(topics, "b"),
                     "{plain: {to: 'http://a', dead: 'http://d', retry: 5, paused: false},"
                     " own: {to: 'http://a', dead: 'http://d', retry: 0, paused: false}}");
    apply(BROKER("delivery: {retry: 1}"));
    unit_assert_json(obj_get(topics, "b.plain"), "{to: 'http://a', retry: 1, paused: false}");
    assert_ready(KIND_TRIGGER, "plain", "True/");
}

static void test_a_missing_subscriber_pauses(void **state)
{
    apply(BROKER(""));
    apply(TRIGGER("t", "subscriber: {ref: " SERVICE_REF ", uri: /x}"));
    unit_assert_json(obj_get(topics, "b.t"), "{retry: 10, paused: true}");
    assert_ready(KIND_TRIGGER, "t", "services \"s\" not found");
    apply(SERVICE);
    unit_assert_json(obj_get(topics, "b.t"),
                     "{to: 'http://s.default.svc.cluster.local/x', retry: 10, paused: false}");
    world_delete(world, KIND_TRIGGER, "t");
    settle();
    unit_assert_json(obj_get(topics, "b"), "{}");
}

static void test_a_restart_leaves_no_member_out(void **state)
{
    apply(BROKER(""));
    apply(TRIGGER("a", TO_URI));
    apply(TRIGGER("b", "subscriber: {ref: " SERVICE_REF "}"));
    stop();
    assert_int_equal(start(), 0);
    assert_int_equal(puts_made, 1);
    assert_int_equal(json_object_size(obj_get(topics, "b")), 2);

    stop();
    world_delete(world, KIND_BROKER, "b");
    start();
    unit_assert_json(topics, "{}");
}

static void test_a_follower_sets_up_its_plane_and_writes_nothing(void **state)
{
    eventing_control_lead(control, false);
    world_apply(world, BROKER(""));
    world_apply(world, TRIGGER("t", TO_URI));
    world_apply(world, OBJECT("messaging", "InMemoryChannel", "c", ""));
    uint64_t version = cluster_version(world->cluster);
    settle();
    assert_int_equal(cluster_version(world->cluster), version);
    unit_assert_json(topics, "{b: {t: {to: 'http://a', retry: 10, paused: false}}, c: {}}");

    eventing_control_lead(control, true);
    settle();
    assert_ready(KIND_TRIGGER, "t", "True/");
    assert_ready(KIND_IN_MEMORY_CHANNEL, "c", "True/");
}

static void test_a_log_that_cannot_open(void **state)
{
    disk_is_full = true;
    apply(BROKER(""));
    assert_ready(KIND_BROKER, "b", "False/ChannelFailure: the disk is full");
    assert_null(obj_get(world_get(world, KIND_BROKER, "b"), "status.address"));
    disk_is_full = false;
    world_advance(world, 5000);
    assert_ready(KIND_BROKER, "b", "True/");
}

static void test_dependency(void **state)
{
    apply(BROKER(""));
    world_apply(world, TRIGGER("t", TO_URI));
    world_patch(world, KIND_TRIGGER, "t",
                "metadata: {annotations: {knative.dev/dependency: "
                "'{\"apiVersion\": \"messaging.knative.dev/v1\", \"kind\": \"Channel\", \"name\": "
                "\"c\"}'}}");
    settle();
    assert_ready(KIND_TRIGGER, "t", "False/DependencyDoesNotExist");
    apply(OBJECT("messaging", "Channel", "c", ""));
    assert_ready(KIND_TRIGGER, "t", "True/");
}

static void test_flows(void **state)
{
#define AT(name) "'http://" name "-kn-channel.default.svc.cluster.local'"
    apply(OBJECT("flows", "Sequence", "s",
                 "steps: [{uri: 'http://a', delivery: {retry: 2}}, {uri: 'http://b'}], reply: "
                 "{uri: 'http://r'}"));
    unit_assert_json(topics,
                     "{s-kn-sequence-0: {s-kn-sequence-0: {to: 'http://a', reply: " AT(
                         "s-kn-sequence-1") ", retry: 2, paused: false}},"
                                            " s-kn-sequence-1: {s-kn-sequence-1: {to: 'http://b', "
                                            "reply: 'http://r', retry: 0, paused: false}}}");
    assert_ready(KIND_SEQUENCE, "s", "True/");
    world_delete(world, KIND_SEQUENCE, "s");

    apply(OBJECT("flows", "Parallel", "p", "branches: [{" TO_URI "}], reply: {uri: 'http://r'}"));
    unit_assert_json(topics,
                     "{p-kn-parallel: {p-kn-parallel-filter-0: {to: " AT(
                         "p-kn-parallel-0") ", retry: 0, paused: false}},"
                                            " p-kn-parallel-0: {p-kn-parallel-0: {to: 'http://a', "
                                            "reply: 'http://r', retry: 0, paused: false}}}");
    assert_ready(KIND_PARALLEL, "p", "True/");
    stop();
    assert_int_equal(start(), 0);
}

static void test_a_channel_leaves_what_is_not_its_own(void **state)
{
    apply(OBJECT("messaging", "InMemoryChannel", "c", ""));
    apply(OBJECT("messaging", "Channel", "c", ""));
    apply(OBJECT("messaging", "Subscription", "s",
                 TO_URI
                 ", channel: {apiVersion: messaging.knative.dev/v1, kind: Channel, name: c}"));
    assert_ready(KIND_CHANNEL, "c", "does not own it");
    unit_assert_json(topics, "c: {}");
    world_delete(world, KIND_IN_MEMORY_CHANNEL, "c");
    settle();
    world_advance(world, 5000);
    settle();
    assert_ready(KIND_SUBSCRIPTION, "s", "True/");
}

static void test_sugar_for_a_trigger(void **state)
{
    apply(TRIGGER("t", TO_URI));
    assert_ready(KIND_TRIGGER, "t", "False/BrokerDoesNotExist");
    world_patch(world, KIND_CONFIG_MAP, "knative-eventing/config-sugar",
                "data: {trigger-selector: '{}'}");
    settle();
    assert_ready(KIND_TRIGGER, "t", "True/");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_delivery_is_inherited),
        TEST(test_a_missing_subscriber_pauses),
        TEST(test_a_restart_leaves_no_member_out),
        TEST(test_a_follower_sets_up_its_plane_and_writes_nothing),
        TEST(test_a_log_that_cannot_open),
        TEST(test_dependency),
        TEST(test_flows),
        TEST(test_a_channel_leaves_what_is_not_its_own),
        TEST(test_sugar_for_a_trigger),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
