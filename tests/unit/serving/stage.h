/* stage.h: Serving's reconcilers on a real cluster. The test plays the parts that they meet through
 * objects: the autoscaler, the node and the gateway. Every function settles before it returns. */
#pragma once

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "cluster/world.h"

/* Its registry skips tag resolution. */
#define STAGE_IMAGE "dev.local/app"

/* Each test gets a fresh one. */
extern struct world *world;

int stage_setup(void **state);
/* Also fails the test if one more pass over every object would write anything. */
int stage_teardown(void **state);

#define stage_test(function) cmocka_unit_test_setup_teardown(function, stage_setup, stage_teardown)

/* Restarts the cluster and the reconcilers. Returns the number of writes that follow. */
size_t stage_restart(void);

void stage_apply(const char *fmt, ...) printf_like(1, 2);
void stage_patch(enum kind_id kind, const char *name, const char *fmt, ...) printf_like(3, 4);
void stage_patch_status(enum kind_id kind, const char *name, const char *fmt, ...)
    printf_like(3, 4);
void stage_delete(enum kind_id kind, const char *name);
void stage_configure(const char *config_map, const char *key, const char *value);

/* Creates a Service with one container. */
void stage_service(const char *name);
/* Changes its template, which makes a new Revision. */
void stage_edit(const char *name);
/* One of those two, and then stage_start and stage_gateway for the new Revision. */
void stage_deploy(const char *name);

/* The Revision's first pod becomes ready. */
void stage_start(const char *revision);
/* The gateway takes up every Ingress. */
void stage_gateway(void);

/* NULL if the object or the field is absent. */
json_t *stage_field(enum kind_id kind, const char *name, const char *path);

/* Fails unless the condition, written as "False/Reason: message", starts with `want`. */
void stage_assert_condition(enum kind_id kind, const char *name, const char *type,
                            const char *want);
void stage_assert_ready(enum kind_id kind, const char *name, const char *want);

/* Fails unless the host's default path divides requests as in "a-00001=80 a-00002=20". "" stands
 * for a host that is not served. */
void stage_assert_split(const char *ingress, const char *host, const char *want);
