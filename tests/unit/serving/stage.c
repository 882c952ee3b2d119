#include "serving/stage.h"

#include "base/text.h"
#include "image/image.h"
#include "serving/revision_children.h"
#include "serving/serving.h"

struct world *world;
static struct image_store *images;
static struct serving *serving;

#define format_arguments(fmt)                \
    ({                                       \
        va_list args;                        \
        va_start(args, fmt);                 \
        char *text_ = xvasprintf(fmt, args); \
        va_end(args);                        \
        text_;                               \
    })

static size_t start(void)
{
    serving = serving_new(world->cluster,
                          &(struct serving_options){images, .http_port = 8080, .https_port = 8443});
    return world_settle(world);
}

int stage_setup(void **state)
{
    world = world_new();
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *dir = xasprintf("%s/images", world->dir);
    images = image_store_open(dir, &err);
    assert_non_null(images);
    start();
    return 0;
}

int stage_teardown(void **state)
{
    size_t writes = world_resync(world);
    serving_free(serving);
    image_store_close(images);
    world_free(world);
    assert_int_equal(writes, 0);
    return 0;
}

size_t stage_restart(void)
{
    serving_free(serving);
    world_restart(world);
    return start();
}

void stage_apply(const char *fmt, ...)
{
    scoped(free_drop) char *yaml = format_arguments(fmt);
    world_apply(world, yaml);
    world_settle(world);
}

void stage_patch(enum kind_id kind, const char *name, const char *fmt, ...)
{
    scoped(free_drop) char *yaml = format_arguments(fmt);
    world_patch(world, kind, name, yaml);
    world_settle(world);
}

void stage_patch_status(enum kind_id kind, const char *name, const char *fmt, ...)
{
    scoped(free_drop) char *yaml = format_arguments(fmt);
    world_patch_status(world, kind, name, yaml);
    world_settle(world);
}

void stage_delete(enum kind_id kind, const char *name)
{
    world_delete(world, kind, name);
    world_settle(world);
}

void stage_configure(const char *config_map, const char *key, const char *value)
{
    world_configure(world, config_map, key, value);
    world_settle(world);
}

void stage_service(const char *name)
{
    stage_apply("{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: %s},"
                " spec: {template: {spec: {containers: [{image: " STAGE_IMAGE "}]}}}}",
                name);
}

void stage_edit(const char *name)
{
    stage_patch(KIND_SERVICE, name, "spec: {template: {metadata: {annotations: {edit: '%d'}}}}",
                (int)obj_generation(world_get(world, KIND_SERVICE, name)));
}

void stage_deploy(const char *name)
{
    if (world_get(world, KIND_SERVICE, name))
        stage_edit(name);
    else
        stage_service(name);
    stage_start(
        json_string_value(stage_field(KIND_SERVICE, name, "status.latestCreatedRevisionName")));
    stage_gateway();
}

void stage_start(const char *revision)
{
    stage_patch_status(KIND_DEPLOYMENT,
                       revision_deployment_name(world_get(world, KIND_REVISION, revision)).text,
                       "status: {replicas: 1, readyReplicas: 1}");
    stage_patch_status(KIND_POD_AUTOSCALER, revision,
                       "status: {actualScale: 1, desiredScale: 1, conditions: ["
                       "{type: Active, status: 'True'},"
                       "{type: ScaleTargetInitialized, status: 'True'}]}");
}

void stage_gateway(void)
{
    json_auto_t *ingresses = cluster_list(world->cluster, &(struct cluster_query){KIND_INGRESS});
    obj_each(ingress, ingresses) {
        scoped(free_drop) char *name =
            xasprintf("%s/%s", obj_namespace(ingress), obj_name(ingress));
        stage_patch_status(KIND_INGRESS, name,
                           "status: {observedGeneration: %d,"
                           " conditions: [{type: Ready, status: 'True'}],"
                           " privateLoadBalancer: {ingress: [{ip: 10.9.0.1}]}}",
                           (int)obj_generation(ingress));
    }
}

json_t *stage_field(enum kind_id kind, const char *name, const char *path)
{
    return obj_get(world_get(world, kind, name), path);
}

void stage_assert_condition(enum kind_id kind, const char *name, const char *type, const char *want)
{
    const json_t *object = world_get(world, kind, name);
    scoped(free_drop) char *got =
        xasprintf("%s/%s: %s", obj_str(condition_get(object, type), "status") ?: "absent",
                  condition_reason(object, type), condition_message(object, type));
    if (!obj_observed(object) || !text_has_prefix(got, want))
        fail_msg("%s of %s %s is \"%s\", not \"%s\"", type, kind_get(kind)->name, name, got, want);
}

void stage_assert_ready(enum kind_id kind, const char *name, const char *want)
{
    stage_assert_condition(kind, name, CONDITION_READY, want);
}

static const json_t *rule_for(const json_t *rules, const char *host)
{
    obj_each(rule, rules)
        if (obj_find(obj_get(rule, "hosts"), "", host))
            return rule;
    return NULL;
}

void stage_assert_split(const char *ingress, const char *host, const char *want)
{
    const json_t *rule = rule_for(stage_field(KIND_INGRESS, ingress, "spec.rules"), host);
    const json_t *paths = obj_get(rule, "http.paths");
    scoped(buf_fini) struct buf got = {0};
    obj_each(split, obj_get(json_array_get(paths, json_array_size(paths) - 1), "splits"))
        buf_printf(&got, "%s%s=%d", got.len ? " " : "", obj_str(split, "serviceName"),
                   (int)obj_int(split, "percent", 0));
    if (!text_eq(got.data, want))
        fail_msg("%s goes to \"%s\", not \"%s\"", host, got.data ?: "", want);
}
