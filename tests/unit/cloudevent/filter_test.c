#include "cloudevent/matcher.h"
#include "unit.h"

static void start_event(struct ce_event *event)
{
    ce_init(event);
    ce_start(event, SLICE("1"), SLICE("/shop"), SLICE("order.7.paid"));
    ce_set(event, SLICE("datacontenttype"), SLICE("text/plain; charset=utf-8"));
    ce_set(event, SLICE("empty"), SLICE(""));
    ce_set_integer(event, SLICE("n"), 5);
}

static struct ce_filter *filter_of(const char *yaml)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *spec = unit_yaml(yaml);
    struct ce_filter *filter = ce_filter_new(spec, &err);
    if (!filter)
        fail_msg("%s: %s", yaml, err.message);
    return filter;
}

/* One matcher has all the rows, and must agree with each filter by itself. */
static void test_dialects(void **state)
{
    static const struct {
        const char *spec;
        bool passes;
    } rows[] = {
        {"{}", true},
        {"filter: {}", true},
        {"filter: {attributes: {type: order.7.paid, source: /shop}}", true},
        {"filter: {attributes: {type: order.7.paid, source: /Shop}}", false},
        {"filter: {attributes: {'n': '5', datamediatype: text/plain}}", true},
        {"filter: {attributes: {type: ''}}", true},
        {"filter: {attributes: {empty: ''}}", false},
        {"filter: {attributes: {subject: ''}}", false},
        {"{filter: {attributes: {type: other}}, filters: [{cesql: \"id = '1'\"}]}", true},
        {"{filter: {attributes: {id: '1'}}, filters: [{cesql: \"id = '2'\"}]}", false},
        {"{filter: {attributes: {type: other}}, filters: []}", false},
        {"{filter: {attributes: {type: other}}, filters: [{}]}", true},
        {"filters: [{prefix: {type: order.}}, {suffix: {type: .paid}}]", true},
        {"filters: [{prefix: {type: order.}}, {suffix: {type: .sent}}]", false},
        {"filters: [{prefix: {type: order.7.paid}, exact: {}, cesql: ''}]", true},
        {"filters: [{suffix: {type: an.order.7.paid}}]", false},
        {"filters: [{exact: {subject: x}}]", false},
        {"filters: [{exact: {type: other, source: ''}}]", true},
        {"filters: [{not: {exact: {subject: x}}}]", true},
        {"filters: [{not: {not: {exact: {subject: x}}}}]", false},
        {"filters: [{not: {exact: {subject: ''}}}]", true},
        {"filters: [{any: [{}, {exact: {id: '2'}}]}]", false},
        {"filters: [{any: [{exact: {id: '1'}}, {prefix: {source: /s}}]}]", true},
        {"filters: [{any: [{exact: {id: '2'}}, {not: {exact: {id: '2'}}}]}]", true},
        {"filters: [{any: [{all: [{exact: {id: '2'}}, {exact: {'n': '5'}}]}, {cesql: n < 5}]}]",
         false},
        {"filters: [{cesql: n + 1}]", false},
        {"filters: [{cesql: missing = 1 OR TRUE}]", false},
        {"filters: [{not: {cesql: missing = 1}}]", true},
        {"filters: [{cesql: \"id = '2' OR n > 4\"}]", true},
        {"filters: [{cesql: \"'05' = n AND n IN ('05') AND n = '5' AND id = 01\"}]", true},
        {"filters: [{cesql: \"type IN ('a', 'order.7.paid') AND type LIKE 'o%._.paid'\"}]", true},
        {"filters: [{cesql: \"type NOT LIKE 'x%' AND (id = '1' XOR id = '2')\"}]", true},
    };
    scoped(ce_fini) struct ce_event event;
    start_event(&event);
    struct ce_filter *filters[countof(rows) + 1] = {0};
    for (size_t i = 0; i < countof(rows); i++)
        filters[i] = filter_of(rows[i].spec);
    struct ce_matcher *matcher = ce_matcher_new(filters, countof(filters));
    uint32_t passed[countof(filters)];
    size_t count = ce_matcher_run(matcher, &event, passed), next = 0;
    for (size_t i = 0; i < countof(rows); i++) {
        bool matched = next < count && passed[next] == i;
        next += matched;
        if (ce_filter_passes(filters[i], &event) != rows[i].passes || matched != rows[i].passes)
            fail_msg("%s: matched=%d", rows[i].spec, matched);
        ce_filter_unref(filters[i]);
    }
    assert_true(next + 1 == count && passed[next] == countof(rows));
    ce_matcher_free(matcher);
}

static void test_refusals(void **state)
{
    static const char *const rows[][3] = {
        {"filter: {attributes: {Type: a}}", "filter.attributes.Type", "lower-case letter"},
        {"filters: [{exact: {a-b: a}}]", "filters[0].exact.a-b", "lower-case letter"},
        {"filters: [{exact: {a: 1}}]", "filters[0].exact.a", "must be a string"},
        {"filters: [{}, {exact: {a: a}, prefix: {a: a}}]", "filters[1]", "both exact and prefix"},
        {"filters: [{not: {all: [{exact: {a: a}}, {cesql: a =}]}}]", "filters[0].not.all[1].cesql",
         "at position 4"},
        {"filters: [{any: {exact: {a: a}}}]", "filters[0].any", "must be a list"},
        {"filters: [a]", "filters[0]", "must be a filter"},
    };
    scoped(err_fini) struct err err = {0};
    for (size_t i = 0; i < countof(rows); i++) {
        json_auto_t *spec = unit_yaml(rows[i][0]);
        assert_false(ce_filter_check(spec, &err));
        assert_string_equal(err.path, rows[i][1]);
        unit_assert_contains(err.message, rows[i][2]);
    }
    json_t *entry = unit_yaml("exact: {a: a}");
    for (int depth = 0; depth < 40; depth++)
        entry = json_pack("{s:o}", "not", entry);
    json_auto_t *spec = json_pack("{s:[o]}", "filters", entry);
    assert_false(ce_filter_check(spec, &err));
    unit_assert_contains(err.message, "nest at most");
}

/* `shape` has a number in place of its '#'. Only the filter with a 7 may be tried. */
static void check_indexed(const char *shape, size_t count)
{
    scoped(ce_fini) struct ce_event event;
    start_event(&event);
    scoped(free_drop) struct ce_filter **filters = xcalloc(count, sizeof *filters);
    scoped(free_drop) uint32_t *passed = xcalloc(count, sizeof *passed);
    const char *mark = strchr(shape, '#');
    for (size_t i = 0; i < count; i++) {
        scoped(free_drop) char *spec =
            xasprintf("%.*s%zu%s", (int)(mark - shape), shape, count - 1 - i, mark + 1);
        filters[i] = filter_of(spec);
    }
    struct ce_matcher *matcher = ce_matcher_new(filters, count);
    for (size_t i = 0; i < count; i++)
        ce_filter_unref(filters[i]);
    if (ce_matcher_candidates(matcher, &event) != 1 ||
        ce_matcher_run(matcher, &event, passed) != 1 || passed[0] != count - 1 - 7)
        fail_msg("%s: %zu candidates", shape, ce_matcher_candidates(matcher, &event));
    ce_matcher_free(matcher);
}

static void test_only_one_of_many_is_tried(void **state)
{
    static const char *const shapes[] = {
        "filter: {attributes: {source: /shop, type: order.#.paid, id: '1'}}",
        "filters: [{exact: {source: /shop}}, {prefix: {type: order.#.}}]",
        "filters: [{suffix: {type: .#.paid}}, {not: {exact: {id: '2'}}}]",
        "filters: [{any: [{exact: {type: a}}, {exact: {type: order.#.paid}}]}]",
        "filters: [{cesql: \"source = '/shop' AND n > 1 AND type = 'order.#.paid'\"}]",
        "filters: [{cesql: \"type IN ('a', 'order.#.paid') OR 'b' = type\"}]",
        "filters: [{cesql: \"type LIKE 'order.#.%'\"}]",
        "filters: [{cesql: \"type LIKE '%.#.paid'\"}]",
    };
    for (size_t i = 0; i < countof(shapes); i++)
        check_indexed(shapes[i], 100);
    check_indexed("filter: {attributes: {type: order.#.paid}}", 9000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dialects),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_only_one_of_many_is_tried),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
