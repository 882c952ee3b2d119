/* The sources on a real cluster and a stepped clock. In place of the plane's sender, this program
 * links one that records events; tests/e2e/test_sources.py has the real one. */
#include "cluster/world.h"

#include "api/condition.h"
#include "api/object.h"
#include "base/clock.h"
#include "base/text.h"
#include "cloudevent/json_format.h"
#include "cluster/alarm.h"
#include "eventing/plane/sender.h"
#include "eventing/source/outbox.h"
#include "eventing/source/sources.h"

enum {
    MINUTE_MS = 60 * 1000,
    HOUR_MS = 60 * MINUTE_MS,
};

struct plane_sender {
    char *url;
    void (*done)(void *arg, const struct plane_outcome *outcome);
    void *arg; /* of the last event */
};

static struct sources *sources;
static json_t *sent; /* the events, each with the member `to` */
static struct plane_sender *last_sender;
static const char *forbidden_ns;

struct plane_sender *plane_sender_new(struct plane *plane, uv_loop_t *loop,
                                      const struct plane_sender_spec *spec)
{
    struct plane_sender *sender = xcalloc(1, sizeof *sender);
    sender->url = xstrdup(spec->target.url);
    return sender;
}

void plane_sender_free(struct plane_sender *sender)
{
    if (sender == last_sender)
        last_sender = NULL;
    if (sender)
        free(sender->url);
    free(sender);
}

void plane_sender_send(struct plane_sender *sender, const struct ce_event *event,
                       void (*done)(void *arg, const struct plane_outcome *outcome), void *arg)
{
    scoped(err_fini) struct err err = {0};
    assert_true(ce_check(event, &err));
    scoped(buf_fini) struct buf text = {0};
    ce_json_write(&text, event);
    json_t *json = obj_parse(buf_slice(&text), &err);
    obj_set_str(json, "to", sender->url);
    json_array_append_new(sent, json);
    sender->done = done;
    sender->arg = arg;
    last_sender = sender;
}

static bool allows(struct cluster *cluster, const struct source_access *access)
{
    return !forbidden_ns || !text_eq(access->ns, forbidden_ns);
}

static int set_up(void **state)
{
    world_set_up(state);
    struct world *world = *state;
    sent = json_array();
    forbidden_ns = NULL;
    sources = sources_new(&(struct sources_options){world->cluster, NULL, "https://api", allows});
    return 0;
}

static int tear_down(void **state)
{
    sources_free(sources);
    json_decref(sent);
    return world_tear_down(state);
}

static void set_clock(struct world *world, const char *time)
{
    assert_true(time_parse(time, &world->now_ms));
    cluster_set_clock(world->cluster, world->now_ms);
}

/* Answers the events one by one, compares two members of each, and forgets them. */
static void assert_sent(struct world *world, const char *first, const char *second,
                        const char *want)
{
    world_settle(world);
    while (last_sender) {
        struct plane_sender *sender = take(last_sender);
        sender->done(sender->arg, &(struct plane_outcome){PLANE_DELIVERED});
    }
    scoped(buf_fini) struct buf got = {0};
    obj_each(event, sent)
        buf_printf(&got, "%s%s %s", got.len ? ", " : "", obj_str(event, first),
                   obj_str(event, second));
    assert_string_equal(buf_slice(&got).data, want);
    json_array_clear(sent);
}

static void assert_ready(struct world *world, enum kind_id kind, const char *reason)
{
    world_settle(world);
    const json_t *object = world_get(world, kind, "s");
    assert_string_equal(condition_reason(object, CONDITION_READY), reason);
    assert_int_equal(obj_ready(object), !*reason);
    assert_int_equal(world_resync(world), 0);
}

#define SOURCE(kind, spec) \
    "{apiVersion: sources.knative.dev/v1, kind: " kind ", metadata: {name: s}, spec: {" spec "}}"
#define SINK "sink: {uri: 'http://a'}, "
#define SINK_BY_REF "sink: {ref: {apiVersion: v1, kind: Service, name: k}}, "
#define THE_SINK "{apiVersion: v1, kind: Service, metadata: {name: k}, spec: {ports: [{port: 80}]}}"
#define THE_SINK_URL "http://k.default.svc.cluster.local"

static void test_ping_in_a_zone(void **state)
{
    struct world *world = *state;
    set_clock(world, "2030-01-01T06:00:00Z");
    world_apply(world,
                SOURCE("PingSource", SINK "schedule: '0 15 * * ?', timezone: Asia/Shanghai, "
                                          "contentType: application/json, data: '{\"a\": 1}', "
                                          "ceOverrides: {extensions: {Team: x, type: other}}"));
    assert_ready(world, KIND_PING_SOURCE, "");
    world_advance(world, HOUR_MS - 1);
    assert_int_equal(json_array_size(sent), 0);
    world_advance(world, 24 * HOUR_MS + 1);
    json_auto_t *event = json_deep_copy(json_array_get(sent, 0));
    assert_string_not_equal(obj_str(event, "id"), obj_str(json_array_get(sent, 1), "id"));
    obj_set(event, "id", NULL);
    unit_assert_json(event, "{specversion: '1.0', type: dev.knative.sources.ping, to: 'http://a', "
                            "source: /apis/v1/namespaces/default/pingsources/s, team: x, "
                            "time: '2030-01-01T07:00:00Z', datacontenttype: application/json, "
                            "data: {a: 1}}");
    assert_sent(world, "time", "team", "2030-01-01T07:00:00Z x, 2030-01-02T07:00:00Z x");
}

static void test_ping_follows_changes(void **state)
{
    struct world *world = *state;
    set_clock(world, "2030-01-01T00:00:30Z");
    world_apply(world, SOURCE("PingSource", SINK_BY_REF "timezone: UTC"));
    assert_ready(world, KIND_PING_SOURCE, "NotFound");
    world_advance(world, MINUTE_MS);
    world_apply(world, THE_SINK);
    assert_ready(world, KIND_PING_SOURCE, "");
    world_advance(world, MINUTE_MS);
    assert_sent(world, "time", "to", "2030-01-01T00:02:00Z " THE_SINK_URL);

    world_patch(world, KIND_PING_SOURCE, "s", "spec: {schedule: '@hourly'}");
    world_advance(world, HOUR_MS);
    assert_sent(world, "time", "to", "2030-01-01T01:00:00Z " THE_SINK_URL);

    /* After a suspend there is one tick, and not one for each that was missed. */
    set_clock(world, "2030-01-01T09:30:00Z");
    assert_sent(world, "time", "to", "2030-01-01T09:30:00Z " THE_SINK_URL);

    world_delete(world, KIND_PING_SOURCE, "s");
    world_advance(world, HOUR_MS);
    assert_sent(world, "time", "to", "");
}

#define ACCOUNT "{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader}}"
#define WATCH(spec) SOURCE("ApiServerSource", "serviceAccountName: reader, " spec)
#define MAPS "resources: [{apiVersion: v1, kind: ConfigMap}], "
#define MAP(metadata) "{apiVersion: v1, kind: ConfigMap, metadata: {" metadata "}}"
#define REF "dev.knative.apiserver.ref."

static void test_watch_with_labels(void **state)
{
    struct world *world = *state;
    world_apply(world, MAP("name: old, labels: {a: b}"));
    world_apply(world, WATCH(SINK "resources: [{apiVersion: v1, kind: ConfigMap, "
                                  "selector: {matchLabels: {a: b}}}]"));
    assert_ready(world, KIND_API_SERVER_SOURCE, "ServiceAccountNotFound");
    world_apply(world, ACCOUNT);
    assert_ready(world, KIND_API_SERVER_SOURCE, "");

    world_apply(world, MAP("name: m"));
    world_apply(world, MAP("name: far, namespace: kube-system, labels: {a: b}"));
    world_patch(world, KIND_CONFIG_MAP, "m", "metadata: {labels: {a: b}}");
    world_patch(world, KIND_CONFIG_MAP, "m", "data: {x: z}");
    world_patch(world, KIND_CONFIG_MAP, "m", "metadata: {labels: {a: c}}");
    world_delete(world, KIND_CONFIG_MAP, "old");
    world_settle(world);
    assert_int_equal(json_array_size(sent), 1); /* one at a time */
    json_auto_t *event = json_deep_copy(json_array_get(sent, 0));
    obj_set(event, "id", NULL);
    obj_set(event, "time", NULL);
    unit_assert_json(
        event, "{specversion: '1.0', type: " REF "add, source: 'https://api', to: 'http://a', "
               "subject: /apis/v1/namespaces/default/configmaps/m, kind: ConfigMap, name: m, "
               "apiversion: v1, namespace: default, datacontenttype: application/json, "
               "data: {apiVersion: v1, kind: ConfigMap, namespace: default, name: m}}");
    assert_sent(world, "type", "name",
                REF "add m, " REF "update m, " REF "delete m, " REF "delete old");
}

static void test_watch_rights(void **state)
{
    struct world *world = *state;
    world_apply(world, ACCOUNT);
    forbidden_ns = "kube-system";
    world_apply(world, WATCH(SINK MAPS "mode: Resource, namespaceSelector: {}"));
    assert_ready(world, KIND_API_SERVER_SOURCE, "InsufficientPermissions");
    unit_assert_contains(condition_message(world_get(world, KIND_API_SERVER_SOURCE, "s"), "Ready"),
                         "default:reader cannot get, list, watch resource \"configmaps\" in API "
                         "group \"\" in namespace \"kube-system\"");

    /* To skip the check gives no right. */
    world_patch(world, KIND_API_SERVER_SOURCE, "s",
                "metadata: {annotations: "
                "{features.knative.dev/apiserversource-skip-permissions-check: 'true'}}");
    assert_ready(world, KIND_API_SERVER_SOURCE, "");
    world_apply(world, MAP("name: hidden, namespace: kube-system"));
    world_apply(world, MAP("name: shown, namespace: knative-serving"));
    assert_sent(world, "type", "data.metadata.name", "dev.knative.apiserver.resource.add shown");
}

static void test_watch_keeps_events_for_its_sink(void **state)
{
    struct world *world = *state;
    world_apply(world, ACCOUNT);
    world_apply(world, WATCH(SINK_BY_REF MAPS "owner: {apiVersion: v1, kind: ServiceAccount}"));
    assert_ready(world, KIND_API_SERVER_SOURCE, "NotFound");
    scoped(free_drop) char *owned =
        xasprintf(MAP("name: owned, ownerReferences: [{apiVersion: v1, kind: ServiceAccount, "
                      "name: reader, uid: %s, controller: true}]"),
                  obj_uid(world_get(world, KIND_SERVICE_ACCOUNT, "reader")));
    world_apply(world, owned);
    world_apply(world, MAP("name: stray"));
    assert_sent(world, "name", "to", "");

    world_apply(world, THE_SINK);
    world_settle(world);
    world_patch(world, KIND_API_SERVER_SOURCE, "s", "spec: {sink: {uri: /new}}");
    assert_sent(world, "name", "to", "owned " THE_SINK_URL ", owned " THE_SINK_URL "/new");

    world_patch(world, KIND_API_SERVER_SOURCE, "s",
                "spec: {resources: [{apiVersion: v1, kind: X}]}");
    assert_ready(world, KIND_API_SERVER_SOURCE, "InvalidSpec");
}

#define DEPLOYMENT(name, labels)                                                                 \
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: " name ", labels: {" labels "}}, " \
    "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: "      \
    "{initContainers: [{name: i, image: i}], containers: [{name: c, image: i, env: [{name: "     \
    "A}]}]}}}}"
#define SUBJECT(which) "subject: {apiVersion: apps/v1, kind: Deployment, " which "}"
#define UNBOUND "[{name: A}]"
#define BOUND(url) "[{name: A}, {name: K_SINK, value: '" url "'}, {name: K_CE_OVERRIDES}]"

static const json_t *env_of(struct world *world, const char *name, const char *list)
{
    world_settle(world);
    const json_t *pod = obj_get(world_get(world, KIND_DEPLOYMENT, name), "spec.template.spec");
    return obj_get(json_array_get(obj_get(pod, list), 0), "env");
}

static void assert_env(struct world *world, const char *name, const char *want)
{
    unit_assert_json(env_of(world, name, "containers"), want);
}

static void test_binding_by_selector(void **state)
{
    struct world *world = *state;
    world_apply(world, DEPLOYMENT("before", "x: z"));
    world_apply(world, DEPLOYMENT("other", "x: w"));
    world_apply(world, DEPLOYMENT("excluded", "x: z, bindings.knative.dev/exclude: 'true'"));
    world_apply(world, SOURCE("SinkBinding", SINK SUBJECT("selector: {matchLabels: {x: z}}")));
    assert_ready(world, KIND_SINK_BINDING, "");
    assert_env(world, "before", BOUND("http://a"));
    assert_int_equal(json_array_size(env_of(world, "before", "initContainers")), 2);
    assert_env(world, "other", UNBOUND);
    assert_env(world, "excluded", UNBOUND);

    /* It is bound from its first generation, and the same manifest again changes nothing. */
    world_apply(world, DEPLOYMENT("after", "x: z"));
    assert_int_equal(obj_generation(world_apply(world, DEPLOYMENT("after", "x: z"))), 1);
    assert_env(world, "after", BOUND("http://a"));

    world_apply(world, SOURCE("SinkBinding", "sink: {uri: 'http://b'}, " SUBJECT("name: other")));
    assert_env(world, "other", BOUND("http://b"));
    assert_env(world, "after", UNBOUND);
    world_delete(world, KIND_SINK_BINDING, "s");
    assert_env(world, "other", UNBOUND);
    assert_null(world_get(world, KIND_SINK_BINDING, "s"));
}

static void test_binding_by_name(void **state)
{
    struct world *world = *state;
    world_apply(world, THE_SINK);
    world_apply(world, SOURCE("SinkBinding", SINK_BY_REF SUBJECT("name: d")));
    assert_ready(world, KIND_SINK_BINDING, "SubjectMissing");
    world_apply(world, DEPLOYMENT("d", ""));
    assert_ready(world, KIND_SINK_BINDING, "");
    world_delete(world, KIND_CORE_SERVICE, "k");
    assert_ready(world, KIND_SINK_BINDING, "NotFound");
    assert_env(world, "d", BOUND(THE_SINK_URL));
    assert_int_equal(obj_generation(world_get(world, KIND_DEPLOYMENT, "d")), 1);

    world_apply(world,
                SOURCE("SinkBinding", SINK "subject: {apiVersion: v1, kind: Secret, name: d}"));
    assert_ready(world, KIND_SINK_BINDING, "SubjectUnavailable");
}

static void test_container_source(void **state)
{
    struct world *world = *state;
    world_apply(world, SOURCE("ContainerSource",
                              SINK_BY_REF "ceOverrides: {extensions: {e: f}}, "
                                          "template: {spec: {containers: [{image: i}]}}"));
    assert_ready(world, KIND_CONTAINER_SOURCE, "NotFound");
    assert_null(world_get(world, KIND_DEPLOYMENT, "s-deployment"));

    world_apply(world, THE_SINK);
    assert_env(world, "s-deployment",
               "[{name: K_SINK, value: '" THE_SINK_URL "'}, "
               "{name: K_CE_OVERRIDES, value: '{\"extensions\":{\"e\":\"f\"}}'}]");
    world_patch_status(world, KIND_DEPLOYMENT, "s-deployment",
                       "status: {observedGeneration: 1, conditions: [{type: Available, "
                       "status: 'True'}]}");
    assert_ready(world, KIND_CONTAINER_SOURCE, "");

    world_patch(world, KIND_CONTAINER_SOURCE, "s",
                "spec: {template: {metadata: {labels: {a: b}}}}");
    assert_ready(world, KIND_CONTAINER_SOURCE, "Deploying");
    world_delete(world, KIND_CONTAINER_SOURCE, "s");
    world_settle(world);
    assert_null(world_get(world, KIND_DEPLOYMENT, "s-deployment"));
    assert_null(world_get(world, KIND_SINK_BINDING, "s-sinkbinding"));
}

#define SOURCES_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void fail_last(int status)
{
    struct plane_sender *sender = take(last_sender);
    sender->done(sender->arg, &(struct plane_outcome){PLANE_FAILED, status, "it failed"});
}

static void test_an_event_outlasts_its_sinks_outage(void **state)
{
    static const struct {
        int status;
        bool newest_only, held;
    } rows[] = {{0, false, true}, {503, false, true}, {404, false, false}, {503, true, false}};
    struct world *world = *state;
    for (size_t i = 0; i < countof(rows); i++) {
        struct outbox *outbox =
            outbox_new(&(struct outbox_options){.loop = cluster_loop(world->cluster),
                                                .kind = METER_PING_SOURCE,
                                                .ns = "default",
                                                .name = "s",
                                                .window = 1,
                                                .newest_only = rows[i].newest_only,
                                                .max_count = 9,
                                                .max_bytes = 1 << 20});
        json_auto_t *source = unit_yaml("status: {sinkUri: 'http://a'}");
        outbox_aim(outbox, source);
        for (const char *id = "12"; *id; id++) {
            scoped(ce_fini) struct ce_event event;
            ce_init(&event);
            ce_start(&event, (struct slice){id, 1}, SLICE("/"), SLICE("t"));
            outbox_add(outbox, &event, NULL);
            if (*id == '1')
                fail_last(rows[i].status);
        }
        bool held = !last_sender;
        assert_int_equal(json_array_size(sent), held ? 1 : 2);
        assert_int_equal(held, rows[i].held);
        json_array_clear(sent);
        if (held && rows[i].status) { /* The pause is of real time, so one row waits for it. */
            while (!last_sender)
                uv_run(cluster_loop(world->cluster), UV_RUN_ONCE);
            assert_sent(world, "id", "to", "1 http://a, 2 http://a");
        }
        outbox_free(outbox);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOURCES_TEST(test_ping_in_a_zone),
        SOURCES_TEST(test_ping_follows_changes),
        SOURCES_TEST(test_watch_with_labels),
        SOURCES_TEST(test_watch_rights),
        SOURCES_TEST(test_watch_keeps_events_for_its_sink),
        SOURCES_TEST(test_an_event_outlasts_its_sinks_outage),
        SOURCES_TEST(test_binding_by_selector),
        SOURCES_TEST(test_binding_by_name),
        SOURCES_TEST(test_container_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
