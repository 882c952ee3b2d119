/* A seed makes up a user, who edits objects for some rounds, and is played twice: in calm, and with
 * a storm of faults and restarts in each round. After each round both worlds must be the same. */
#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "api/patch.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/yaml.h"
#include "seed.h"
#include "simulation/cast.h"
#include "simulation/chaos.h"

enum {
    SEEDS = 2,
    SEEDS_LONG = 200,
    ROUNDS = 2,
    ROUNDS_LONG = 5,
    STORM_MS = 3000,
    CALM_MS = 60000,
    TARGET = 10, /* requests for each pod */
};

static void make_move(struct world *world, const json_t *subject, struct seed *user, bool first)
{
    enum {
        DELETE,
        REPLACE,
        REST,
        MOVES = 7, /* the others edit */
    };
    const json_t *variants = obj_get(subject, "variants");
    size_t move = seed_below(user, MOVES), variant = seed_below(user, json_array_size(variants));
    enum kind_id kind = kind_of(subject)->id;
    if (obj_get(subject, "needs") && !world_get(world, KIND_SERVICE, obj_str(subject, "needs")))
        return;
    if (move <= REPLACE && world_get(world, kind, obj_name(subject)))
        world_delete(world, kind, obj_name(subject));
    /* A finalizer would make it a matter of timing whether the name is free. */
    if ((!first && (move == DELETE || move == REST)) ||
        obj_deleting(world_get(world, kind, obj_name(subject))))
        return;

    json_auto_t *object = patch_merge(subject, json_array_get(variants, variant));
    obj_set(object, "variants", NULL);
    obj_set(object, "needs", NULL);
    obj_set(object, "metadata.finalizers",
            json_incref(obj_get(world_get(world, kind, obj_name(subject)), "metadata.finalizers")));
    scoped(free_drop) char *text = obj_dump(object);
    world_apply(world, text);
}

/* Replaces what may differ between two runs: a UID with the name of what has it, and a
 * counter or a time with nothing. */
static json_t *without_accidents(const json_t *value, const json_t *names)
{
    static const char *const accidents[] = {"resourceVersion",
                                            "generation",
                                            "observedGeneration",
                                            "creationTimestamp",
                                            "lastTransitionTime",
                                            (ANNOTATION_ROUTING_STATE_MODIFIED),
                                            NULL};
    const json_t *name = json_object_get(names, json_string_value(value));
    json_t *copy = json_copy((json_t *)(name ?: value));
    obj_each(item, value)
        json_array_set_new(copy, item_index, without_accidents(item, names));
    obj_each_key(key, value) {
        if (text_in(key, accidents))
            json_object_del(copy, key);
        else
            json_object_set_new(copy, key, without_accidents(json_object_get(value, key), names));
    }
    return copy;
}

static void check_scale(const struct cast *cast, const json_t *revision)
{
    int64_t want = (cast_load_of(cast, obj_name(revision)) + TARGET - 1) / TARGET;
    if (obj_annotation(revision, PREFIX_AUTOSCALING "min-scale") &&
        text_eq(obj_label(revision, LABEL_ROUTING_STATE), ROUTING_STATE_ACTIVE))
        want = MAX(want, 2);
    int64_t pods = obj_int(revision, "status.actualReplicas", -1);
    if (!obj_ready(revision) || pods != want)
        fail_msg("%d pods are wanted of %s", (int)want, obj_dump(revision));
}

static void check_object(const struct cast *cast, const json_t *object, const json_t *names)
{
    const json_t *owner = obj_controller(object);
    if (owner && !json_object_get(names, obj_str(owner, "uid")))
        fail_msg("this is an orphan: %s", obj_dump(object));
    if (obj_deleting(object) ||
        (obj_get(object, "status.observedGeneration") && !obj_observed(object)))
        fail_msg("this is not done: %s", obj_dump(object));
    if (kind_of(object)->id == KIND_REVISION)
        check_scale(cast, object);
}

/* Also checks what must hold whatever the other run did. */
static json_t *observe(struct world *world, const struct cast *cast)
{
    json_auto_t *objects = json_object(), *names = json_object();
    for (enum kind_id kind = 0; kind < KIND_COUNT; kind++) {
        json_auto_t *list =
            kind == KIND_EVENT ? NULL : cluster_list(world->cluster, &(struct cluster_query){kind});
        obj_each(object, list) {
            json_t *name =
                json_sprintf("%s.%s %s/%s", kind_get(kind)->plural, kind_get(kind)->group,
                             obj_namespace(object), obj_name(object));
            json_object_set_new(names, obj_uid(object), name);
            json_object_set(objects, json_string_value(name), object);
        }
    }
    obj_each_key(name, objects)
        check_object(cast, json_object_get(objects, name), names);
    json_object_set(objects, "plane", (json_t *)cast_topics(cast));
    return without_accidents(objects, names);
}

static size_t print_differences(const char *path, const json_t *right, const json_t *found)
{
    if (obj_equal(right, found))
        return 0;
    if (!json_is_object(right) || !json_is_object(found)) {
        scoped(free_drop) char *want = right ? obj_dump(right) : NULL;
        scoped(free_drop) char *got = found ? obj_dump(found) : NULL;
        fprintf(stderr, "%s\n  wanted: %s\n  got:    %s\n", path, want ?: "absent",
                got ?: "absent");
        return 1;
    }
    json_auto_t *keys = json_copy((json_t *)right);
    json_object_update(keys, (json_t *)found);
    size_t count = 0;
    obj_each_key(key, keys) {
        scoped(free_drop) char *inner = xasprintf("%s/%s", path, key);
        count += print_differences(inner, json_object_get(right, key), json_object_get(found, key));
    }
    return count;
}

/* Gives the state after each round. */
static json_t *play(const json_t *subjects, uint32_t number, bool stormy)
{
    static const uint32_t loads[] = {0, 0, 5, 25};
    struct seed user = seed_new(number), weather = seed_new(~number);
    struct world *world = world_new();
    world_configure(world, "config-autoscaler", "stable-window", "6s");
    world_configure(world, "config-autoscaler", "container-concurrency-target-default", "10");
    world_configure(world, "config-autoscaler", "container-concurrency-target-percentage", "100");
    chaos_start(world->cluster, number);
    struct cast *cast = cast_new(world);

    json_t *states = json_array();
    for (size_t round = 0; round < (seed_long_run() ? ROUNDS_LONG : ROUNDS); round++) {
        chaos_set_storm(stormy);
        cast_set_load(cast, loads[seed_below(&user, countof(loads))]);
        obj_each(subject, subjects)
            make_move(world, subject, &user, round == 0);
        size_t restart_ms = seed_below(&weather, 2 * STORM_MS);
        world_advance(world, MIN(restart_ms, STORM_MS));
        if (stormy && restart_ms < STORM_MS)
            cast_restart(cast);
        world_advance(world, STORM_MS - MIN(restart_ms, STORM_MS));
        chaos_set_storm(false);
        world_advance(world, CALM_MS);

        json_t *settled = observe(world, cast);
        json_array_append_new(states, settled);
        if (world_resync(world)) {
            print_differences("", observe(world, cast), settled);
            fail_msg("a second pass writes, in %s round %zu", stormy ? "stormy" : "calm", round);
        }
    }
    cast_free(cast);
    assert_int_equal(chaos_stop() > 0, stormy);
    world_free(world);
    return states;
}

static void test_faults_do_not_change_the_outcome(void **state)
{
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf text = {0};
    assert_true(file_read(AT_FDCWD, KNAP_SOURCE_DIR "/tests/unit/simulation/moves.yaml", 1 << 20,
                          &text, &err));
    json_auto_t *subjects = yaml_parse_all(buf_slice(&text), &err);
    assert_non_null(subjects);
    for (uint32_t i = 0; i < (seed_long_run() ? SEEDS_LONG : SEEDS); i++) {
        print_message("KNAP_SEED=%u\n", seed_first() + i);
        fflush(stdout);
        json_auto_t *calm = play(subjects, seed_first() + i, false);
        json_auto_t *stormy = play(subjects, seed_first() + i, true);
        obj_each(want, calm)
            if (print_differences("", want, json_array_get(stormy, want_index)))
                fail_msg("the worlds differ after round %zu", want_index);
    }
}

int main(void)
{
    log_set_level("error");
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_faults_do_not_change_the_outcome)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
