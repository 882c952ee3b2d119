/* The controller under test gives each Metric a ConfigMap named by its scrapeTarget. */
#include "cluster/world.h"

#include "api/condition.h"
#include "api/object.h"
#include "cluster/peek.h"

#define FINALIZER "x.dev/test"

struct fixture {
    struct world *world;
    struct controller *controller;
    struct buf visited; /* the name of each pass */
    int passes, gone;
    bool fail, linger;
    int64_t again_ms;
    json_t *left_over; /* the next pass finds it, before the collector does */
};

static bool reconcile(struct pass *pass, json_t *metric, struct err *err)
{
    static const char *const keep[] = {"data.theirs", "metadata.labels.x.dev/theirs", NULL};
    struct fixture *f = pass->context;
    f->passes++;
    buf_add_text(&f->visited, pass->name);
    if (f->fail)
        return err_set(err, ERR_UNAVAILABLE, "out of order");
    if (f->again_ms) {
        pass_requeue_after(pass, f->again_ms);
        pass_requeue_after(pass, 2 * f->again_ms);
    }
    if (f->left_over)
        json_decref(cluster_create(pass->cluster, KIND_CONFIG_MAP, take(f->left_over), NULL, err));
    json_auto_t *secret = pass_get(pass, KIND_SECRET, pass->ns, "tracked");
    json_auto_t *want = obj_new(KIND_CONFIG_MAP, pass->ns, obj_str(metric, "spec.scrapeTarget"));
    obj_set_str(want, "data.secret", secret ? "present" : "absent");
    json_auto_t *child = pass_apply_child(pass, metric, KIND_CONFIG_MAP, want, keep, err);
    if (!child)
        return false;
    conditions_mark_true(&(struct conditions){metric, NULL, pass->now_ms}, CONDITION_READY);
    return pass_prune_children(pass, metric, KIND_CONFIG_MAP, err);
}

static bool finalize(struct pass *pass, json_t *metric, struct err *err)
{
    const struct fixture *f = pass->context;
    if (f->linger)
        pass_requeue_after(pass, 1000);
    return true;
}

static void gone(struct pass *pass)
{
    ((struct fixture *)pass->context)->gone++;
}

static const struct controller_type type = {
    .name = "test",
    .kind = KIND_METRIC,
    .reconcile = reconcile,
    .finalizer = FINALIZER,
    .finalize = finalize,
    .gone = gone,
    .conditions = true,
    .resync_on_config = true,
    .owns = CONTROLLER_OWNS(KIND_CONFIG_MAP),
    .watches = CONTROLLER_WATCHES({KIND_SERVICE_ACCOUNT, .label = "metric"}),
};

static void add_metric(struct fixture *f, const char *name)
{
    scoped(free_drop) char *text = xasprintf(
        "{apiVersion: autoscaling.internal.knative.dev/v1alpha1, kind: Metric, metadata: {name: "
        "%s},"
        " spec: {stableWindow: 60000000000, panicWindow: 6000000000, scrapeTarget: %s-map}}",
        name, name);
    world_apply(f->world, text);
}

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    f->world = world_new();
    add_metric(f, "a");
    f->controller = controller_new(f->world->cluster, &type, f);
    world_settle(f->world);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    controller_free(f->controller);
    world_free(f->world);
    buf_fini(&f->visited);
    free(f);
    return 0;
}

static int passes_in(struct fixture *f, int64_t ms)
{
    int before = f->passes;
    world_advance(f->world, ms);
    return f->passes - before;
}

static json_t *metric(struct fixture *f)
{
    return world_get(f->world, KIND_METRIC, "a");
}

static json_t *map(struct fixture *f, const char *name)
{
    return world_get(f->world, KIND_CONFIG_MAP, name);
}

static void test_children_converge(void **state)
{
    struct fixture *f = *state;
    assert_true(obj_ready(metric(f)));
    assert_true(obj_controlled_by(map(f, "a-map"), metric(f)));
    assert_int_equal(world_resync(f->world), 0);

    world_patch(f->world, KIND_CONFIG_MAP, "a-map",
                "{metadata: {labels: {x.dev/theirs: kept, stray: x}},"
                " data: {secret: edited, theirs: kept, stray: x}}");
    assert_int_equal(world_settle(f->world), 1);
    unit_assert_json(obj_get(map(f, "a-map"), "data"), "{secret: absent, theirs: kept}");
    unit_assert_json(obj_labels(map(f, "a-map")), "{x.dev/theirs: kept}");

    world_delete(f->world, KIND_CONFIG_MAP, "a-map");
    world_settle(f->world);
    assert_non_null(map(f, "a-map"));

    world_patch(f->world, KIND_METRIC, "a", "spec: {scrapeTarget: renamed}");
    world_settle(f->world);
    assert_null(map(f, "a-map"));
    assert_non_null(map(f, "renamed"));
}

static void test_foreign_child_is_left_alone(void **state)
{
    struct fixture *f = *state;
    json_t *foreign =
        world_apply(f->world, "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}");
    world_patch(f->world, KIND_METRIC, "a", "spec: {scrapeTarget: x}");
    world_settle(f->world);
    assert_true(json_equal(foreign, map(f, "x")));
    assert_true(obj_observed(metric(f)));
    assert_string_equal(condition_reason(metric(f), CONDITION_READY), "NewObservedGenFailure");
    unit_assert_contains(obj_str(json_array_get(world_list(f->world, KIND_EVENT), 0), "message"),
                         "does not own it");

    world_delete(f->world, KIND_CONFIG_MAP, "x");
    world_settle(f->world);
    assert_true(obj_ready(metric(f)));
}

static void test_child_of_an_earlier_owner_is_waited_for_in_silence(void **state)
{
    struct fixture *f = *state;
    json_auto_t *earlier = json_deep_copy(metric(f));
    obj_set_str(earlier, "metadata.uid", "00000000-0000-4000-8000-000000000000");
    json_auto_t *child = obj_new(KIND_CONFIG_MAP, obj_namespace(earlier), "a-map");
    obj_set_controller(child, earlier);
    world_delete(f->world, KIND_CONFIG_MAP, "a-map");
    f->left_over = child;
    world_settle(f->world);
    assert_null(f->left_over);
    assert_true(obj_controlled_by(map(f, "a-map"), metric(f)));
    assert_int_equal(json_array_size(world_list(f->world, KIND_EVENT)), 0);
}

static void test_what_causes_a_pass(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(passes_in(f, 3600000), 0);
    world_apply(f->world, "{apiVersion: v1, kind: Secret, metadata: {name: unrelated}}");
    assert_int_equal(passes_in(f, 0), 0);
    world_apply(f->world, "{apiVersion: v1, kind: Secret, metadata: {name: tracked}}");
    world_settle(f->world);
    assert_string_equal(obj_str(map(f, "a-map"), "data.secret"), "present");

    world_apply(f->world,
                "{apiVersion: v1, kind: ServiceAccount, metadata: {name: s, labels: {metric: a}}}");
    assert_int_equal(passes_in(f, 0), 1);
    world_patch(f->world, KIND_SERVICE_ACCOUNT, "s", "metadata: {labels: null}");
    assert_int_equal(passes_in(f, 0), 1);
    world_configure(f->world, "config-gc", "min-non-active-revisions", "3");
    assert_int_equal(passes_in(f, 0), 1);
    /* One pass, which writes the status, and none for that write. */
    world_patch(f->world, KIND_METRIC, "a", "spec: {panicWindow: 1000000000}");
    assert_int_equal(passes_in(f, 0), 1);
    assert_true(obj_ready(metric(f)));
}

static void test_queue_order(void **state)
{
    struct fixture *f = *state;
    add_metric(f, "b");
    add_metric(f, "c");
    world_settle(f->world);
    buf_truncate(&f->visited, 0);
    controller_enqueue_all(f->controller, NULL);
    controller_enqueue(f->controller, "default", "b");
    controller_enqueue_first(f->controller, "default", "c");
    controller_enqueue(f->controller, "default", "c");
    world_settle(f->world);
    assert_string_equal(f->visited.data, "cba");
}

/* With `linger`, the object is queued again until the high controller has run. */
static bool note_height(struct pass *pass, char mark)
{
    struct fixture *f = pass->context;
    buf_add(&f->visited, &mark, 1);
    if (f->linger && !strchr(f->visited.data, 'H'))
        controller_enqueue(pass->controller, pass->ns, pass->name);
    return true;
}

static bool reconcile_low(struct pass *pass, json_t *metric, struct err *err)
{
    return note_height(pass, 'L');
}

static bool reconcile_high(struct pass *pass, json_t *metric, struct err *err)
{
    return note_height(pass, 'H');
}

static void test_the_lowest_goes_first_but_not_for_ever(void **state)
{
    static const struct controller_type types[] = {
        {"high", KIND_METRIC, reconcile_high, .height = HEIGHT_SERVICE},
        {"low", KIND_METRIC, reconcile_low},
    };
    struct fixture *f = *state;
    struct controller *high = controller_new(f->world->cluster, &types[0], f);
    struct controller *low = controller_new(f->world->cluster, &types[1], f);
    world_settle(f->world);

    buf_truncate(&f->visited, 0);
    controller_enqueue(high, "default", "a");
    controller_enqueue(low, "default", "a");
    world_settle(f->world);
    controller_enqueue(low, "default", "a");
    controller_enqueue_first(high, "default", "a");
    world_settle(f->world);
    assert_string_equal(f->visited.data, "LHHL");

    buf_truncate(&f->visited, 0);
    f->linger = true;
    controller_enqueue(low, "default", "a");
    controller_enqueue_all(high, NULL);
    world_settle(f->world);
    assert_in_range(strspn(f->visited.data, "L"), 2, 100);
    controller_free(low);
    controller_free(high);
}

static void test_a_peek_does_not_follow_writes(void **state)
{
    struct fixture *f = *state;
    json_auto_t *peeked = cluster_peek(f->world->cluster, KIND_METRIC, "default", "a");
    json_auto_t *before = json_deep_copy(peeked);
    obj_set_str(metric(f), "spec.scrapeTarget", "edited-in-a-copy");
    world_patch(f->world, KIND_METRIC, "a", "spec: {panicWindow: 1000000000}");
    world_settle(f->world);
    assert_true(json_equal(peeked, before));
    json_auto_t *later = cluster_peek(f->world->cluster, KIND_METRIC, "default", "a");
    assert_int_equal(obj_generation(later), 2);
    assert_string_equal(obj_str(later, "spec.scrapeTarget"), "a-map");
}

static void test_back_off_and_requeue(void **state)
{
    struct fixture *f = *state;
    f->fail = true;
    controller_enqueue(f->controller, "default", "a");
    assert_in_range(passes_in(f, 1000), 4, 8);
    assert_in_range(passes_in(f, 600000), 10, 20);

    f->fail = false;
    f->again_ms = 100000;
    controller_enqueue(f->controller, "default", "a");
    assert_int_equal(passes_in(f, 99999), 1);
    f->again_ms = 0;
    assert_int_equal(passes_in(f, 1), 1);
    assert_int_equal(passes_in(f, 3600000), 0);
}

static void test_finalizer(void **state)
{
    struct fixture *f = *state;
    assert_true(obj_has_finalizer(metric(f), FINALIZER));
    f->linger = true;
    world_delete(f->world, KIND_METRIC, "a");
    assert_int_equal(passes_in(f, 5000), 0);
    assert_non_null(metric(f));

    f->linger = false;
    world_advance(f->world, 1000);
    assert_null(metric(f));
    assert_null(map(f, "a-map"));
    assert_true(f->gone > 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_children_converge),
        TEST(test_foreign_child_is_left_alone),
        TEST(test_what_causes_a_pass),
        TEST(test_queue_order),
        TEST(test_the_lowest_goes_first_but_not_for_ever),
        TEST(test_a_peek_does_not_follow_writes),
        TEST(test_back_off_and_requeue),
        TEST(test_finalizer),
        TEST(test_child_of_an_earlier_owner_is_waited_for_in_silence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
