/* world.h: a real local cluster in a temporary folder, on a clock that only the test moves.
 * Include it as "cluster/world.h". A function fails the test rather than return an error. */
#pragma once

#include "unit.h"

#include "cluster/controller.h"

struct world {
    uv_loop_t loop;
    struct cluster *cluster;
    char *dir;
    int64_t now_ms; /* what cluster_now_ms gives; move it with world_advance */
    json_t *lent;   /* keeps alive the objects that the functions below return */
};

/* Free your controllers before world_free, which fails if a handle is left on the loop. */
struct world *world_new(void);
void world_free(struct world *world);

/* Closes the cluster and opens it again, as a restart does. Free your controllers first. */
void world_restart(struct world *world);

/* Runs the loop until no change waits to be delivered and no controller has work that is due.
 * Fails if that never happens. Returns the number of writes made meanwhile. */
size_t world_settle(struct world *world);

/* Moves the clock, settling at every pass_requeue_after and back-off on the way. Returns the
 * number of writes. */
size_t world_advance(struct world *world, int64_t ms);

/* Queues every object of every controller and settles. Returns the number of writes, which is
 * zero for reconcilers that have converged. */
size_t world_resync(struct world *world);

/* Runs the loop and settles until `done` holds, for up to 20 s of real time: for work on other
 * threads, or on timers of the loop. */
void world_await(struct world *world, bool (*done)(void *arg), void *arg);

/* None of the following settles. Objects are borrowed until world_free, and do not follow later
 * changes. A name is "name" in the namespace default, or "ns/name". */

/* Creates the object in the YAML document as user "tester", or replaces the one that exists. The
 * namespace defaults to default. */
json_t *world_apply(struct world *world, const char *yaml);

/* Apply a merge patch, written in YAML, to the object or to its status. Both patches start at the
 * root: "status: {readyReplicas: 1}". */
json_t *world_patch(struct world *world, enum kind_id kind, const char *name, const char *yaml);
json_t *world_patch_status(struct world *world, enum kind_id kind, const char *name,
                           const char *yaml);

/* Sets one key of a ConfigMap in knative-serving, such as "config-autoscaler". */
void world_configure(struct world *world, const char *config_map, const char *key,
                     const char *value);

void world_delete(struct world *world, enum kind_id kind, const char *name);

/* NULL if it is absent. */
json_t *world_get(struct world *world, enum kind_id kind, const char *name);
/* Those in the namespace default. */
json_t *world_list(struct world *world, enum kind_id kind);

/* A row of a cmocka table, for a test that finds a new world in *state. */
#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, world_set_up, world_tear_down)
int world_set_up(void **state);
int world_tear_down(void **state);
