#include "cluster/world.h"

#include <signal.h>
#include <sys/resource.h>

#include "api/config.h"
#include "api/object.h"
#include "api/selector.h"

#define MAP "{apiVersion: v1, kind: ConfigMap, "

static const char deployment[] =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, status: {replicas: 9},"
    " spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},"
    " spec: {containers: [{name: c, image: i}]}}}}";

static void test_create_sets_what_the_server_owns(void **state)
{
    struct world *world = *state;
    json_t *made = world_apply(world, MAP "metadata: {generateName: web-, resourceVersion: '7',"
                                          " uid: 11111111-1111-4111-8111-111111111111,"
                                          " deletionTimestamp: '2020-01-01T00:00:00Z'}}");
    assert_int_equal(strlen(obj_name(made)), strlen("web-12345"));
    assert_string_not_equal(obj_uid(made), "11111111-1111-4111-8111-111111111111");
    assert_int_equal(obj_created_ms(made), world->now_ms);
    assert_int_equal(strtoull(obj_resource_version(made), NULL, 10),
                     cluster_version(world->cluster));
    assert_false(obj_deleting(made));
    assert_true(json_equal(made, world_get(world, KIND_CONFIG_MAP, obj_name(made))));

    json_auto_t *own = obj_new(KIND_CONFIG_MAP, "default", "own");
    obj_set_str(own, "metadata.uid", "11111111-1111-4111-8111-111111111111");
    json_auto_t *stored =
        cluster_create(world->cluster, KIND_CONFIG_MAP, own, NULL, &(struct err){0});
    assert_string_equal(obj_uid(stored), obj_uid(own));
}

static void test_refusals_store_nothing(void **state)
{
    static const struct {
        const char *yaml, *message;
        enum err_code code;
        bool update;
    } rows[] = {
        {"metadata: {name: a, namespace: default}", "\"a\" already exists", ERR_EXISTS},
        {"metadata: {name: b, namespace: nix}", "namespaces \"nix\" not found", ERR_NOT_FOUND},
        {"metadata: {name: b}", "metadata.namespace", ERR_INVALID},
        {"metadata: {name: B/c, namespace: default}", "metadata.name", ERR_INVALID},
        {"metadata: {namespace: default}", "metadata.name", ERR_INVALID},
        {"{metadata: {name: b, namespace: default}, x: 1}", "unknown field", ERR_MALFORMED},
        {"metadata: 3", "metadata", ERR_INVALID},
        {"[]", "JSON object", ERR_MALFORMED},
        {"metadata: {name: b, namespace: default}", "configmaps \"b\" not", ERR_NOT_FOUND, true},
        {"metadata: {name: a, namespace: default, resourceVersion: '1'}", "has been modified",
         ERR_CONFLICT, true},
        {"metadata: {name: a, namespace: default, uid: other}", "UID", ERR_CONFLICT, true},
        {"{metadata: {name: config-autoscaler, namespace: knative-serving},"
         " data: {stable-window: 1s}}",
         "stable-window", ERR_INVALID, true},
    };
    struct world *world = *state;
    world_apply(world, MAP "metadata: {name: a}}");
    uint64_t version = cluster_version(world->cluster);
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *object = unit_yaml(rows[i].yaml);
        scoped(err_fini) struct err err = {0};
        json_auto_t *result = (rows[i].update ? cluster_update : cluster_create)(
            world->cluster, KIND_CONFIG_MAP, object,
            &(struct cluster_options){.user = "u", .fields = CLUSTER_FIELDS_STRICT}, &err);
        if (result || err.code != rows[i].code)
            fail_msg("%s: %s", rows[i].yaml, err.message ?: "accepted");
        unit_assert_contains(err.message, rows[i].message);
    }
    assert_int_equal(cluster_version(world->cluster), version);
}

static void test_size_limit(void **state)
{
    struct world *world = *state;
    json_t *object = world_apply(world, deployment);
    obj_set(json_array_get(obj_get(object, "spec.template.spec.containers"), 0), "args",
            json_pack("[o]", json_sprintf("%*s", CLUSTER_OBJECT_MAX, "")));
    scoped(err_fini) struct err err = {0};
    assert_null(cluster_update(world->cluster, KIND_DEPLOYMENT, object, NULL, &err));
    assert_int_equal(err.code, ERR_TOO_LARGE);
}

static void test_generation_status_and_no_ops(void **state)
{
    struct world *world = *state;
    json_t *made = world_apply(world, deployment);
    assert_int_equal(obj_int(made, "status.replicas", 0), 0);
    assert_true(json_equal(made, world_apply(world, deployment)));
    assert_true(json_equal(made, world_patch(world, KIND_DEPLOYMENT, "d", "{}")));
    assert_true(
        json_equal(made, world_patch(world, KIND_DEPLOYMENT, "d", "metadata: {labels: {}}")));

    json_t *now = world_patch(world, KIND_DEPLOYMENT, "d", "metadata: {labels: {x: z}}");
    assert_int_equal(obj_generation(now), 1);
    now = world_patch_status(world, KIND_DEPLOYMENT, "d",
                             "{spec: {replicas: 7}, status: {replicas: 2}}");
    assert_int_equal(obj_int(now, "spec.replicas", 0), 1);
    assert_int_equal(obj_generation(now), 1);
    now = world_patch(world, KIND_DEPLOYMENT, "d", "{spec: {replicas: 3}, status: {replicas: 5}}");
    assert_int_equal(obj_int(now, "status.replicas", 0), 2);
    assert_int_equal(obj_generation(now), 2);
    assert_string_equal(obj_uid(now), obj_uid(made));
}

static void test_dry_run_and_warnings(void **state)
{
    struct world *world = *state;
    world_apply(world, MAP "metadata: {name: a}}");
    uint64_t version = cluster_version(world->cluster);
    json_auto_t *warnings = json_array();
    struct cluster_options options = {"u", true, CLUSTER_FIELDS_WARN, warnings};
    json_auto_t *object = unit_yaml("{metadata: {name: b, namespace: default}, typo: 1}");
    struct err err = {0};
    json_auto_t *made = cluster_create(world->cluster, KIND_CONFIG_MAP, object, &options, &err);
    json_auto_t *gone =
        cluster_delete(world->cluster, KIND_CONFIG_MAP, "default", "a", &options, &err);
    assert_true(made && gone);
    assert_null(obj_get(made, "typo"));
    unit_assert_contains(json_string_value(json_array_get(warnings, 0)), "typo");
    assert_int_equal(cluster_version(world->cluster), version);
}

static void test_finalizers_hold_a_deletion(void **state)
{
    struct world *world = *state;
    world_apply(world, MAP "metadata: {name: a, finalizers: [x.dev/y]}}");
    scoped(err_fini) struct err err = {0};
    assert_null(cluster_delete(world->cluster, KIND_CONFIG_MAP, "default", "a",
                               &(struct cluster_options){.if_uid = "other"}, &err));
    assert_int_equal(err.code, ERR_CONFLICT);

    world_delete(world, KIND_CONFIG_MAP, "a");
    assert_int_equal(world_settle(world), 0);
    json_t *held = world_get(world, KIND_CONFIG_MAP, "a");
    assert_true(obj_deleting(held));
    obj_add_finalizer(held, "x.dev/late");
    assert_null(cluster_update(world->cluster, KIND_CONFIG_MAP, held, NULL, &err));
    unit_assert_contains(err.message, "no new finalizers");

    world_patch(world, KIND_CONFIG_MAP, "a", "metadata: {finalizers: []}");
    assert_null(world_get(world, KIND_CONFIG_MAP, "a"));
}

static bool add_key(void *keys, const struct cluster_item *item)
{
    buf_printf(keys, "%s ", item->key);
    return true;
}

static void test_queries(void **state)
{
    struct world *world = *state;
    world_apply(world, "{apiVersion: v1, kind: Namespace, metadata: {name: de}}");
    world_apply(world, "{apiVersion: v1, kind: Secret, metadata: {name: c, labels: {t: x}}}");
    world_apply(world, "{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {tt: x}}}");
    world_apply(world, "{apiVersion: v1, kind: Secret, metadata: {name: b, labels: {t: xy}}}");
    world_apply(world, MAP "metadata: {name: c, labels: {t: x}}}");
    world_apply(world, "{apiVersion: v1, kind: Secret,"
                       " metadata: {name: a, namespace: de, labels: {t: x}}}");
    static const struct {
        struct cluster_query query;
        const char *labels, *fields, *keys;
    } rows[] = {
        {.keys = "de/a default/a default/b default/c "},
        {{.ns = "de"}, .keys = "de/a "},
        {{.ns = "none"}, .keys = ""},
        {{.name = "a"}, .keys = "de/a default/a "},
        {{.after = "default/a"}, .keys = "default/b default/c "},
        /* Labels are not in the index before the first search by `label`. */
        {.labels = "t=x", .keys = "de/a default/c "},
        {.labels = "!t", .keys = "default/a "},
        {{.label = "t", .value = "x"}, .keys = "de/a default/c "},
        {{.ns = "default", .label = "t", .value = "x"}, .keys = "default/c "},
        {{.owner_uid = "nobody"}, .keys = ""},
        {.labels = "t,t!=x", .keys = "default/b "},
        {.labels = "!t", .keys = "default/a "},
        {{.ns = "default"}, .fields = "metadata.name=b", .keys = "default/b "},
        {.fields = "metadata.namespace!=default", .keys = "de/a "},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct err err = {0};
        scoped(selector_drop) struct selector *labels = selector_parse(rows[i].labels, &err);
        scoped(selector_drop) struct selector *fields =
            selector_parse_fields(kind_get(KIND_SECRET), rows[i].fields, &err);
        struct cluster_query query = rows[i].query;
        query.kind = KIND_SECRET;
        query.labels = labels;
        query.fields = fields;
        scoped(buf_fini) struct buf keys = {0};
        cluster_scan_names(world->cluster, &query, add_key, &keys);
        if (!slice_eq(buf_slice(&keys), slice_of(rows[i].keys)))
            fail_msg("row %zu: %s", i, keys.data ?: "nothing");
    }
}

static void count_call(void *count)
{
    ++*(int *)count;
}

static void test_config_is_live_and_first_start_happens_once(void **state)
{
    struct world *world = *state;
    int calls = 0;
    struct cluster_subscription *subscription =
        cluster_subscribe_config(world->cluster, count_call, &calls);
    world_configure(world, "config-autoscaler", "stable-window", "10s");
    world_patch(world, KIND_CONFIG_MAP, "knative-serving/config-gc", "metadata: {labels: {a: b}}");
    assert_int_equal(calls, 0);
    world_settle(world);
    assert_int_equal(calls, 1);
    cluster_unsubscribe(subscription);

    assert_string_equal(config_domain_for(cluster_config(world->cluster), NULL), "localhost");
    world_delete(world, KIND_CONFIG_MAP, "knative-serving/config-domain");
    world_restart(world);
    assert_int_equal(world_settle(world), 0);
    const struct config *config = cluster_config(world->cluster);
    assert_int_equal(config->autoscaler.stable_window_ms, 10000);
    assert_string_equal(config_domain_for(config, NULL), "svc.cluster.local");
}

struct outcome {
    bool done, failed;
};

static void on_synced(void *outcome, const struct err *err)
{
    *(struct outcome *)outcome = (struct outcome){true, err};
}

static bool is_done(void *outcome)
{
    return ((struct outcome *)outcome)->done;
}

static bool sync_works(struct world *world)
{
    struct outcome outcome = {0}, cancelled = {0};
    cluster_sync_cancel(cluster_sync(world->cluster, on_synced, &cancelled));
    cluster_sync(world->cluster, on_synced, &outcome);
    world_await(world, is_done, &outcome);
    return !outcome.failed && !cancelled.done;
}

static void test_failing_disk_refuses_clients_but_not_controllers(void **state)
{
    struct world *world = *state;
    assert_true(sync_works(world));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    world_apply(world, MAP "metadata: {name: first}}");
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max});
    bool synced = sync_works(world);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_false(synced);

    json_auto_t *object = obj_new(KIND_CONFIG_MAP, "default", "second");
    scoped(err_fini) struct err err = {0};
    assert_null(cluster_create(world->cluster, KIND_CONFIG_MAP, object,
                               &(struct cluster_options){.user = "u"}, &err));
    assert_int_equal(err.code, ERR_UNAVAILABLE);
    json_auto_t *made = cluster_create(world->cluster, KIND_CONFIG_MAP, object, NULL, &err);
    assert_non_null(made);

    assert_true(sync_works(world));
    world_apply(world, MAP "metadata: {name: third}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORLD_TEST(test_create_sets_what_the_server_owns),
        WORLD_TEST(test_refusals_store_nothing),
        WORLD_TEST(test_size_limit),
        WORLD_TEST(test_generation_status_and_no_ops),
        WORLD_TEST(test_dry_run_and_warnings),
        WORLD_TEST(test_finalizers_hold_a_deletion),
        WORLD_TEST(test_queries),
        WORLD_TEST(test_config_is_live_and_first_start_happens_once),
        WORLD_TEST(test_failing_disk_refuses_clients_but_not_controllers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
