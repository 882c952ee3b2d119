#include "serving/sidecar.h"

#include "api/object.h"
#include "api/sidecar.h"
#include "base/text.h"
#include "serving/revision_children.h"
#include "unit.h"

/* The containers of the pod of a Revision with this container. */
static json_t *containers_of(const char *container, const char *annotations, const char *settings)
{
    json_auto_t *revision = obj_new(KIND_REVISION, "ns", "r");
    obj_set(revision, "metadata.annotations", json_loads(annotations, 0, NULL));
    obj_set(revision, "spec.containers", json_pack("[o]", json_loads(container, 0, NULL)));
    json_auto_t *data = json_loads(settings, 0, NULL);
    struct config config;
    config_init(&config);
    json_auto_t *deployment = revision_desired_deployment(revision, &config);
    config_fini(&config);
    revision_fit_kubelet(deployment);
    sidecar_add(deployment, revision, data, "knap");
    return json_incref(obj_get(deployment, "spec.template.spec.containers"));
}

static void test_resources(void **state)
{
    (void)state;
#define SHARE(percent) "\"" PREFIX_QUEUE_SIDECAR "resource-percentage\": \"" percent "\""
    static const char app[] = "{\"resources\": {\"requests\": {\"cpu\": \"500m\"}, "
                              "\"limits\": {\"memory\": \"1Gi\"}}}";
    static const struct {
        const char *annotations, *settings, *path, *want;
    } rows[] = {
        {"{}", "{}", "requests.cpu", "25m"},
        {"{}", "{}", "limits.memory", NULL},
        {"{}", "{\"queue-sidecar-cpu-request\": \"5m\"}", "requests.cpu", "5m"},
        {"{}", "{\"queueSidecarMemoryLimit\": \"9Mi\"}", "limits.memory", "9Mi"},
        {"{" SHARE("10") "}", "{\"queue-sidecar-cpu-request\": \"5m\"}", "requests.cpu", "50m"},
        {"{" SHARE("90") "}", "{}", "requests.cpu", "100m"},
        {"{" SHARE("25") "}", "{}", "limits.memory", "256Mi"},
        {"{" SHARE("1") "}", "{}", "limits.memory", "200Mi"},
        {"{" SHARE("25") "}", "{}", "limits.cpu", NULL},
        {"{" SHARE("10") ", \"" PREFIX_QUEUE_SIDECAR "cpu-resource-request\": \"1\"}", "{}",
         "requests.cpu", "1"},
        {"{\"" PREFIX_QUEUE_SIDECAR "ephemeral-storage-resource-limit\": \"1Gi\"}", "{}",
         "limits.ephemeral-storage", "1Gi"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *containers = containers_of(app, rows[i].annotations, rows[i].settings);
        const char *got =
            obj_str(obj_get(json_array_get(containers, 1), "resources"), rows[i].path);
        if (!text_eq(got, rows[i].want))
            fail_msg("row %zu: %s is %s", i, rows[i].path, got ?: "absent");
    }
}

static void test_probes(void **state)
{
    (void)state;
    json_auto_t *command =
        containers_of("{\"readinessProbe\": {\"exec\": {\"command\": [\"true\"]}}}", "{}", "{}");
    assert_non_null(obj_get(json_array_get(command, 0), "readinessProbe.exec"));

    json_auto_t *http =
        containers_of("{\"readinessProbe\": {\"httpGet\": {\"path\": \"/$(A)\"}}}", "{}", "{}");
    assert_null(obj_get(json_array_get(http, 0), "readinessProbe"));
    const json_t *args = obj_get(json_array_get(http, 1), "args");
    const char *last = json_string_value(json_array_get(args, json_array_size(args) - 1));
    assert_null(strchr(last, '$'));
    json_auto_t *probe = json_loads(last + strlen("--probe="), 0, NULL);
    assert_string_equal(obj_str(probe, "httpGet.path"), "/$(A)");
}

static void test_who_has_one(void **state)
{
    (void)state;
    json_auto_t *revision = obj_new(KIND_REVISION, "ns", "r");
    assert_false(sidecar_wanted(revision, true));
    assert_true(sidecar_wanted(revision, false));
    obj_set_annotation(revision, ANNOTATION_SIDECAR, "true");
    assert_true(sidecar_wanted(revision, true));
    obj_set_annotation(revision, ANNOTATION_SIDECAR, "false");
    assert_false(sidecar_wanted(revision, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_resources),
        cmocka_unit_test(test_probes),
        cmocka_unit_test(test_who_has_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
