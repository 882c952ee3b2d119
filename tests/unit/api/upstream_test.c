#include "unit.h"

#include "api/object.h"
#include "api/upstream.h"

static void test_deployments(void **state)
{
    static const struct {
        const char *image, *label;
        enum upstream_part want;
    } rows[] = {
        {"gcr.io/knative-releases/knative.dev/serving/cmd/webhook@sha256:0", NULL,
         UPSTREAM_SERVING},
        {"mirror.test:5000/knative.dev/net-kourier/cmd/kourier:v1", NULL, UPSTREAM_SERVING},
        {"ko://knative.dev/eventing/cmd/broker/filter", NULL, UPSTREAM_EVENTING},
        {"gcr.io/knative-releases/knative.dev/eventing/cmd/event_display", NULL, UPSTREAM_NONE},
        {"not-knative.dev/serving/cmd/app", NULL, UPSTREAM_NONE},
        {"envoyproxy/envoy:v1", NULL, UPSTREAM_NONE},
        {"envoyproxy/envoy:v1", "networking.knative.dev/ingress-provider", UPSTREAM_SERVING},
        {"ko://knative.dev/serving/cmd/webhook", "serving.knative.dev/revision", UPSTREAM_NONE},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *deployment = obj_new(KIND_DEPLOYMENT, "ns", "a");
        obj_set(deployment, "spec.template.spec.containers",
                json_pack("[{}, {s:s}]", "image", rows[i].image));
        if (rows[i].label)
            obj_set_label(deployment, rows[i].label, "kourier");
        if (upstream_deployment(deployment) != rows[i].want)
            fail_msg("row %zu: %s", i, rows[i].image);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_deployments)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
