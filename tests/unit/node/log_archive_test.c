#include "node/log/archive.h"

#include "unit.h"

static void add(struct log_archive *archive, const char *ns, int number, size_t size)
{
    json_auto_t *about = json_pack("{s:s, s:i}", "namespace", ns, "number", number);
    scoped(free_drop) char *records = xcalloc(1, size);
    log_archive_add(archive, about, (struct slice){records, size}, number);
}

static void test_a_list_is_of_one_namespace_since_a_time(void **state)
{
    scoped(unit_dir_drop) char *dir = unit_dir_new();
    struct log_archive archive = {.state_dir = dir};
    for (int number = 7; number <= 12; number++)
        add(&archive, number == 11 ? "ab" : "a", number, 1);
    json_auto_t *list = log_archive_list(dir, "a", 9);
    obj_each(about, list)
        obj_set(about, "path", NULL);
    unit_assert_json(list, "[{namespace: a, number: 9}, {namespace: a, number: 10},"
                           " {namespace: a, number: 12}]");
}

static void test_the_oldest_make_room(void **state)
{
    static const struct {
        size_t size;
        int fit;
    } rows[] = {{1, LOG_ARCHIVE_FILES}, {LOG_ARCHIVE_BYTES / 8, 7}};
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(unit_dir_drop) char *dir = unit_dir_new();
        struct log_archive archive = {.state_dir = dir};
        int last = rows[i].fit + 1;
        for (int number = 1; number <= last; number++) {
            if (number == 4) /* a restart */
                archive = (struct log_archive){.state_dir = dir};
            add(&archive, "a", number, rows[i].size);
        }
        json_auto_t *list = log_archive_list(dir, "a", 0);
        assert_in_range(json_array_size(list), rows[i].fit / 2, rows[i].fit);
        assert_int_equal(obj_int(json_array_get(list, 0), "number", 0),
                         last + 1 - json_array_size(list));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_list_is_of_one_namespace_since_a_time),
        cmocka_unit_test(test_the_oldest_make_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
