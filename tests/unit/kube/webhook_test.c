#include "unit.h"

#include "api/object.h"
#include "api/patch.h"
#include "base/encode.h"
#include "http/certificate.h"
#include "kube/install/names.h"
#include "kube/webhook/keyring.h"
#include "kube/webhook/review.h"

#define DAY_MS (INT64_C(24) * 3600 * 1000)
#define START_MS (20000 * DAY_MS)

static bool trusts(const json_t *secret, const json_t *served)
{
    scoped(buf_fini) struct buf encoded = {0}, bundle = {0}, chain = {0};
    keyring_bundle(secret, &encoded);
    assert_true(base64_decode(&bundle, buf_slice(&encoded)));
    assert_true(obj_data_value(served, "tls.crt", &chain));
    return strstr(bundle.data, chain.data);
}

static void assert_valid(const json_t *secret, int64_t now_ms)
{
    scoped(tls_certificate_drop) struct tls_certificate *served = keyring_certificate(secret);
    assert_true(tls_certificate_not_before_ms(served) < now_ms);
    assert_true(tls_certificate_not_after_ms(served) > now_ms + 30 * DAY_MS);
}

static void test_rotation_leaves_no_gap(void **state)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *secret = obj_new(KIND_SECRET, "ns", "certs");
    assert_true(keyring_renew(secret, START_MS, &err));
    int rotations = 0;
    for (int64_t now_ms = START_MS; now_ms < START_MS + 400 * DAY_MS; now_ms += 10 * DAY_MS) {
        json_auto_t *before = json_deep_copy(secret);
        assert_true(keyring_renew(secret, now_ms, &err));
        rotations += !json_equal(before, secret);
        assert_true(trusts(before, secret) && trusts(secret, before));
        assert_valid(secret, now_ms);
    }
    assert_int_equal(rotations, 400 / KEYRING_PERIOD_DAYS);

    assert_true(keyring_renew(secret, START_MS + 5000 * DAY_MS, &err));
    assert_valid(secret, START_MS + 5000 * DAY_MS);
}

/* Replicas whose clocks differ would otherwise replace each other's certificates for ever. */
static void test_a_slow_clock_renews_nothing(void **state)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *secret = obj_new(KIND_SECRET, "ns", "certs");
    assert_true(keyring_renew(secret, START_MS, &err));
    json_auto_t *before = json_deep_copy(secret);
    assert_true(keyring_renew(secret, START_MS - 2 * DAY_MS, &err));
    assert_true(json_equal(before, secret));
}

/* The object as the API server has it after the call. */
static json_t *mutated(const json_t *object, const json_t *old)
{
    scoped(config_fini) struct config config;
    config_init(&config);
    scoped(err_fini) struct err err = {0};
    json_auto_t *review =
        json_pack("{s:s, s:s, s:{s:s, s:O, s:O?, s:{s:s}}}", "apiVersion", "admission.k8s.io/v1",
                  "kind", "AdmissionReview", "request", "uid", "1", "object", object, "oldObject",
                  old, "userInfo", "username", "ada");
    json_auto_t *answer =
        review_answer(&(struct reviewer){&config}, SLICE(WEBHOOK_PATH_DEFAULT), review, &err);
    assert_true(obj_bool(answer, "response.allowed", false));
    scoped(buf_fini) struct buf text = {0};
    base64_decode(&text, slice_of(obj_str(answer, "response.patch") ?: "W10="));
    json_auto_t *patch = obj_parse(buf_slice(&text), &err);
    return patch_json(object, patch, &err);
}

static void test_defaults_keep_an_inherited_spelling(void **state)
{
    json_auto_t *given =
        unit_yaml("{apiVersion: serving.knative.dev/v1, kind: Configuration,"
                  " metadata: {name: a, namespace: n1, annotations: {a.b/c: d}, future: 1},"
                  " spec: {template: {spec: {containers: [{image: app}],"
                  " enableServiceLinks: false}}}}");
    json_auto_t *old = mutated(given, NULL);
    assert_string_equal(obj_annotation(old, ANNOTATION_CREATOR), "ada");
    assert_int_equal(obj_int(old, "metadata.future", 0), 1);
    assert_int_equal(obj_int(old, "spec.template.spec.timeoutSeconds", 0), 300);

    obj_ensure(json_array_get(obj_get(old, "spec.template.spec.containers"), 0), "resources");
    obj_set(old, "spec.template.metadata.creationTimestamp", json_null());
    json_auto_t *again = mutated(given, old);
    scoped(free_drop) char *spec = obj_dump(obj_get(old, "spec"));
    unit_assert_json(obj_get(again, "spec"), spec);
}

static void test_malformed_reviews(void **state)
{
    static const char *const reviews[] = {
        "[]",
        "{apiVersion: v1, kind: R, request: {uid: 1}}",
        "{apiVersion: v1, kind: R, request: {uid: a, object: 1, objects: [1], oldObject: []}}",
        "{apiVersion: v1, kind: R, request: {uid: a, oldObject: {apiVersion: v1, kind: Pod},"
        " object: {apiVersion: serving.knative.dev/v1, kind: Service, spec: 1, metadata: []}}}",
    };
    static const char *const paths[] = {WEBHOOK_PATH_DEFAULT, WEBHOOK_PATH_VALIDATE,
                                        WEBHOOK_PATH_BIND, WEBHOOK_PATH_CONVERT};
    scoped(config_fini) struct config config;
    config_init(&config);
    for (size_t i = 0; i < countof(reviews) * countof(paths); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *review = unit_yaml(reviews[i / countof(paths)]);
        json_auto_t *answer = review_answer(&(struct reviewer){&config},
                                            slice_of(paths[i % countof(paths)]), review, &err);
        assert_int_equal(answer != NULL, obj_str(review, "request.uid") != NULL);
        assert_null(obj_get(answer, "response.patch"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rotation_leaves_no_gap),
        cmocka_unit_test(test_a_slow_clock_renews_nothing),
        cmocka_unit_test(test_defaults_keep_an_inherited_spelling),
        cmocka_unit_test(test_malformed_reviews),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
