/* tests/e2e/test_admission.py has what kubectl really sends. */
#include "unit.h"

#include "api/protobuf.h"

/* In the messages below, keys and lengths are octal escapes. */
static const struct slice secret = SLICE_INIT(
    "k8s\0\12\14\12\2v1\22\6Secret"
    "\22\54"
    "\12\23\12\1s\32\0\70\0\102\0\132\6\12\1a\22\1b\170\1" /* metadata, with an unknown field */
    "\22\7\12\1k\22\2\0\377"                               /* data */
    "\22\3\12\1e"                                          /* an entry without a value */
    "\32\0\50\0\175\1\2\3\4"                               /* type, immutable, an unknown fixed32 */
    "\32\0\42\0");

static json_t *decode(struct slice body, enum err_code want)
{
    scoped(err_fini) struct err err = {0};
    json_t *object = protobuf_decode(body, &err);
    assert_int_equal(err.code, want);
    return object;
}

static void test_secret(void **state)
{
    json_auto_t *object = decode(secret, ERR_NONE);
    unit_assert_json(object, "{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {a: b}},"
                             " data: {k: AP8=, e: ''}, immutable: false}");
}

static void test_delete_options(void **state)
{
    json_auto_t *object = decode(SLICE("k8s\0\12\23\12\2v1\22\15DeleteOptions"
                                       "\22\24\10\0\22\3\12\1u\42\6Orphan\52\3All"),
                                 ERR_NONE);
    unit_assert_json(object, "{apiVersion: v1, kind: DeleteOptions, gracePeriodSeconds: 0,"
                             " preconditions: {uid: u}, propagationPolicy: Orphan, dryRun: [All]}");
}

static void test_refusals(void **state)
{
    decode(SLICE("{}"), ERR_MALFORMED);
    decode(SLICE("k8s\0\12\377\377\377\377\377\377\377\377\377\1"), ERR_MALFORMED);
    decode(SLICE("k8s\0\12\14\12\2v1\22\6Secret\22\3\32\1\377"), ERR_MALFORMED);
    decode(SLICE("k8s\0\12\14\12\2v1\22\6Secret\22\2\30\1"), ERR_MALFORMED);
    decode(SLICE("k8s\0\12\12\12\2v1\22\4Role"), ERR_UNSUPPORTED);
}

/* Each copy has its exact size, so that the sanitizer sees a read past the end. */
static void test_damage_gives_an_object_or_an_error(void **state)
{
    for (size_t len = 1; len <= secret.len; len++) {
        for (size_t bit = 0; bit < len * 8; bit++) {
            scoped(free_drop) char *copy = memcpy(xmalloc(len), secret.data, len);
            scoped(err_fini) struct err err = {0};
            copy[bit / 8] ^= 1 << bit % 8;
            json_auto_t *object = protobuf_decode((struct slice){copy, len}, &err);
            assert_int_equal(json_is_object(object), err.code == ERR_NONE);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_secret),
        cmocka_unit_test(test_delete_options),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_damage_gives_an_object_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
