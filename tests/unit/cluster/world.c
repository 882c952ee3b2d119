#include "cluster/world.h"

#include "api/keys.h"
#include "api/object.h"
#include "api/patch.h"
#include "base/clock.h"
#include "base/delay.h"
#include "cluster/alarm.h"
#include "cluster/backend.h"
#include "cluster/local.h"

enum {
    SETTLE_WRITES_MAX = 50000,
    PATIENCE_MS = 20000,
};

static const struct cluster_options as_tester = {.user = "tester", .fields = CLUSTER_FIELDS_STRICT};

static void open_cluster(struct world *world)
{
    scoped(free_drop) char *path = xasprintf("%s/objects.db", world->dir);
    scoped(err_fini) struct err err = {0};
    world->cluster = cluster_open_local(&world->loop, path, &err);
    if (!world->cluster)
        fail_msg("open the cluster: %s", err.message);
    cluster_set_clock(world->cluster, world->now_ms);
}

struct world *world_new(void)
{
    struct world *world = xcalloc(1, sizeof *world);
    assert_int_equal(uv_loop_init(&world->loop), 0);
    world->dir = unit_dir_new();
    world->now_ms = clock_wall_ms() / 1000 * 1000;
    world->lent = json_array();
    open_cluster(world);
    world_settle(world);
    return world;
}

static bool loop_is_empty(void *loop)
{
    return !uv_loop_alive(loop);
}

static void on_tick(void *arg)
{
}

/* Wakes up now and then, because what `done` waits for need not be an event of the loop. */
static void run_until(struct world *world, bool (*done)(void *arg), void *arg)
{
    int64_t deadline_ms = clock_mono_ms() + PATIENCE_MS;
    while (!done(arg)) {
        if (clock_mono_ms() > deadline_ms)
            fail_msg("still waiting after %d ms", PATIENCE_MS);
        struct delay *tick = delay_new(&world->loop, on_tick, NULL);
        delay_start(tick, 10);
        uv_run(&world->loop, UV_RUN_ONCE);
        delay_free(tick);
        uv_run(&world->loop, UV_RUN_NOWAIT);
        if (world->cluster)
            world_settle(world);
    }
}

void world_free(struct world *world)
{
    cluster_free(take(world->cluster));
    run_until(world, loop_is_empty, &world->loop);
    assert_int_equal(uv_loop_close(&world->loop), 0);
    unit_dir_drop(&world->dir);
    json_decref(world->lent);
    free(world);
}

void world_restart(struct world *world)
{
    cluster_free(world->cluster);
    open_cluster(world);
}

size_t world_settle(struct world *world)
{
    uint64_t start = cluster_version(world->cluster);
    int64_t deadline_ms = clock_mono_ms() + 3 * PATIENCE_MS;
    do {
        if (cluster_version(world->cluster) - start > SETTLE_WRITES_MAX ||
            clock_mono_ms() > deadline_ms)
            fail_msg("the controllers do not settle");
        uv_run(&world->loop, UV_RUN_NOWAIT);
    } while (cluster_next_alarm_ms(world->cluster) <= world->now_ms);
    return cluster_version(world->cluster) - start;
}

size_t world_advance(struct world *world, int64_t ms)
{
    size_t writes = world_settle(world);
    for (int64_t end_ms = world->now_ms + ms; world->now_ms < end_ms;) {
        world->now_ms = MIN(cluster_next_alarm_ms(world->cluster), end_ms);
        cluster_set_clock(world->cluster, world->now_ms);
        writes += world_settle(world);
    }
    return writes;
}

size_t world_resync(struct world *world)
{
    controller_resync(world->cluster);
    return world_settle(world);
}

void world_await(struct world *world, bool (*done)(void *arg), void *arg)
{
    world_settle(world);
    run_until(world, done, arg);
}

/* Takes `object`. */
static json_t *lend(struct world *world, json_t *object)
{
    if (object)
        json_array_append_new(world->lent, object);
    return object;
}

static json_t *written(struct world *world, json_t *object, struct err *err)
{
    if (!object)
        fail_msg("the write was refused: %s", err->message);
    err_fini(err);
    return lend(world, object);
}

json_t *world_apply(struct world *world, const char *yaml)
{
    json_t *object = lend(world, unit_yaml(yaml));
    const struct kind *kind = kind_of(object);
    assert_non_null(kind);
    if (!*obj_namespace(object))
        obj_set_str(object, "metadata.namespace", "default");
    bool exists = cluster_has(world->cluster, kind->id, obj_namespace(object), obj_name(object));
    struct err err = {0};
    return written(world,
                   (exists ? cluster_update : cluster_create)(world->cluster, kind->id, object,
                                                              &as_tester, &err),
                   &err);
}

json_t *world_get(struct world *world, enum kind_id kind, const char *name)
{
    if (!strchr(name, '/'))
        return lend(world, cluster_get(world->cluster, kind, "default", name));
    scoped(free_drop) char *ns = cluster_key_namespace(name);
    return lend(world, cluster_get(world->cluster, kind, ns, cluster_key_name(name)));
}

static json_t *get_existing(struct world *world, enum kind_id kind, const char *name)
{
    json_t *object = world_get(world, kind, name);
    if (!object)
        fail_msg("there is no %s %s", kind_get(kind)->name, name);
    return object;
}

static json_t *patched(struct world *world, enum kind_id kind, const char *name, const char *yaml)
{
    json_auto_t *patch = unit_yaml(yaml);
    return lend(world, patch_merge(get_existing(world, kind, name), patch));
}

json_t *world_patch(struct world *world, enum kind_id kind, const char *name, const char *yaml)
{
    json_t *object = patched(world, kind, name, yaml);
    struct err err = {0};
    return written(world, cluster_update(world->cluster, kind, object, &as_tester, &err), &err);
}

json_t *world_patch_status(struct world *world, enum kind_id kind, const char *name,
                           const char *yaml)
{
    json_t *object = patched(world, kind, name, yaml);
    struct err err = {0};
    return written(world, cluster_update_status(world->cluster, kind, object, &as_tester, &err),
                   &err);
}

void world_configure(struct world *world, const char *config_map, const char *key,
                     const char *value)
{
    scoped(free_drop) char *name = xasprintf(SYSTEM_NAMESPACE "/%s", config_map);
    json_auto_t *patch = json_pack("{s:{s:s?}}", "data", key, value);
    scoped(free_drop) char *text = obj_dump(patch);
    world_patch(world, KIND_CONFIG_MAP, name, text);
}

void world_delete(struct world *world, enum kind_id kind, const char *name)
{
    const json_t *object = get_existing(world, kind, name);
    struct err err = {0};
    written(world,
            cluster_delete(world->cluster, kind, obj_namespace(object), obj_name(object),
                           &as_tester, &err),
            &err);
}

json_t *world_list(struct world *world, enum kind_id kind)
{
    return lend(world, cluster_list(world->cluster,
                                    &(struct cluster_query){.kind = kind, .ns = "default"}));
}

int world_set_up(void **state)
{
    *state = world_new();
    return 0;
}

int world_tear_down(void **state)
{
    world_free(*state);
    return 0;
}
