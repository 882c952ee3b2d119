#include "unit.h"

#include "api/selector.h"

enum outcome {
    MISS,
    MATCH,
    REFUSED,
};

struct row {
    const char *text;
    enum outcome want;
};

static void check_rows(const struct row *rows, size_t count,
                       struct selector *(*parse)(const char *, struct err *))
{
    json_auto_t *pod =
        unit_yaml("{metadata: {name: 'a,b', labels: {app: web, size: '5', blank: ''}},"
                  " status: {phase: Running}}");
    for (size_t i = 0; i < count; i++) {
        scoped(err_fini) struct err err = {0};
        scoped(selector_drop) struct selector *selector = parse(rows[i].text, &err);
        enum outcome got = selector ? selector_matches_object(selector, pod) : REFUSED;
        if (got != rows[i].want || (!selector && err.code != ERR_MALFORMED))
            fail_msg("\"%s\" gives %d: %s", rows[i].text, got, err.message ?: "no error");
    }
}

static void test_text(void **state)
{
    static const struct row rows[] = {
        {"", MATCH},
        {"app=web", MATCH},
        {" app == web , size ", MATCH},
        {"app=db", MISS},
        {"app!=web", MISS},
        {"other!=x", MATCH},
        {"app in (db, web)", MATCH},
        {"app in(db)", MISS},
        {"app notin (db),!other", MATCH},
        {"!app", MISS},
        {"other", MISS},
        {"blank=", MATCH},
        {"other=", MISS},
        {"size>4,size<6", MATCH},
        {"size>5", MISS},
        {"app>1", MISS},
        {"app=web,", REFUSED},
        {"=web", REFUSED},
        {"app=a b", REFUSED},
        {"app in (a", REFUSED},
        {"app on (a)", REFUSED},
        {"!app=web", REFUSED},
        {"size>x", REFUSED},
        {"app=a/b", REFUSED},
    };
    check_rows(rows, countof(rows), selector_parse);
}

static struct selector *parse_yaml(const char *text, struct err *err)
{
    json_auto_t *value = unit_yaml(text);
    return selector_from_json(value, err);
}

static void test_json(void **state)
{
    static const struct row rows[] = {
        {"{}", MATCH},
        {"matchLabels: {app: web}", MATCH},
        {"matchLabels: {app: web, other: x}", MISS},
        {"matchExpressions: [{key: app, operator: NotIn, values: [web]}]", MISS},
        {"matchExpressions: [{key: other, operator: DoesNotExist}]", MATCH},
        {"matchExpressions: [{key: size, operator: Gt, values: ['1']}]", MATCH},
        {"matchExpressions: [{key: app, operator: In}]", REFUSED},
        {"matchExpressions: [{key: app, operator: Exists, values: [a]}]", REFUSED},
        {"matchExpressions: [{key: app, operator: Is}]", REFUSED},
    };
    check_rows(rows, countof(rows), parse_yaml);
}

static struct selector *parse_pod_fields(const char *text, struct err *err)
{
    return selector_parse_fields(kind_get(KIND_POD), text, err);
}

static void test_fields(void **state)
{
    static const struct row rows[] = {
        {"", MATCH},
        {"metadata.name=a\\,b,status.phase==Running", MATCH},
        {"status.phase!=Running", MISS},
        {"spec.nodeName=", MATCH},
        {"spec.hostname=a", REFUSED},
        {"metadata.name", REFUSED},
    };
    check_rows(rows, countof(rows), parse_pod_fields);
}

static void test_required(void **state)
{
    struct err err = {0};
    scoped(selector_drop) struct selector *selector = selector_parse("a=1,b!=2,c in (1,2)", &err);
    assert_string_equal(selector_required(selector, "a"), "1");
    assert_null(selector_required(selector, "b"));
    assert_null(selector_required(selector, "c"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text),
        cmocka_unit_test(test_json),
        cmocka_unit_test(test_fields),
        cmocka_unit_test(test_required),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
