#include "unit.h"

#include "cluster/filled.h"

static void test_only_defaults_are_overlooked(void **state)
{
    static const struct {
        const char *next, *stored;
        bool equal;
    } rows[] = {
        {"{c: [{name: a}]}", "{c: [{name: a, resources: {}, imagePullPolicy: IfNotPresent}]}",
         true},
        {"{c: [{name: a}]}", "{c: [{name: a, imagePullPolicy: Never}]}", false},
        {"{c: [{name: a}]}", "{c: [{name: a}, {name: b}]}", false},
        {"{c: [{name: a}, {name: b}]}", "{c: [{name: a}]}", false},
        {"{probe: {}}", "{probe: {periodSeconds: 10}}", true},
        {"{probe: {}}", "{probe: {periodSeconds: 11}}", false},
        {"{env: [], value: '', readOnly: false}", "{}", true},
        {"{automountServiceAccountToken: false}", "{}", false},
        {"{}", "{nodeSelector: {disk: ssd}}", false},
        {"{labels: {a: b}}", "{labels: {a: b, scheme: HTTP}}", false},
        {"{serviceAccountName: a}", "{serviceAccountName: a, serviceAccount: a}", true},
        {"{}", "{serviceAccountName: a, serviceAccount: a}", false},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *next = unit_yaml(rows[i].next), *stored = unit_yaml(rows[i].stored);
        if (filled_equal(next, stored) != rows[i].equal)
            fail_msg("%s against %s", rows[i].next, rows[i].stored);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_only_defaults_are_overlooked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
