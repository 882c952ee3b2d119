#include "unit.h"

#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "node/log/reader.h"
#include "node/log/tail.h"

#define AT(second) "1970-01-01T00:00:0" #second ".000000000Z"

struct fixture {
    uv_loop_t loop;
    struct list readers;
    char *dir, *path, *older;
    bool told;
};

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    list_init(&f->readers);
    f->dir = unit_dir_new();
    f->path = xasprintf("%s/0.log", f->dir);
    f->older = xasprintf("%s.1", f->path);
    return uv_loop_init(&f->loop);
}

static int tear_down(void **state)
{
    scoped(free_drop) struct fixture *f = *state;
    uv_run(&f->loop, UV_RUN_DEFAULT);
    unit_dir_drop(&f->dir);
    free(f->path);
    free(f->older);
    return uv_loop_close(&f->loop);
}

static void append(const char *path, const char *text)
{
    scoped(fd_drop) int fd = open(path, O_WRONLY | O_APPEND | O_CREAT, 0600);
    assert_true(fd_write_all(fd, slice_of(text)));
}

static void on_more(void *arg)
{
    ((struct fixture *)arg)->told = true;
}

static struct node_log *open_log(struct fixture *f, struct node_log_query query)
{
    scoped(err_fini) struct err err = {0};
    const struct log_source source = {
        .path = f->path, .growing = true, .readers = &f->readers, .pod_uid = "u", .container = "c"};
    struct node_log *log = log_reader_open(&f->loop, &source, &query, on_more, f, &err);
    assert_non_null(log);
    return log;
}

/* Reads what there is now. Returns whether more may come. */
static bool expect(struct node_log *log, const char *want)
{
    scoped(buf_fini) struct buf got = {0};
    struct slice piece;
    bool open;
    while ((open = node_log_read(log, &piece)) && piece.len)
        buf_add_slice(&got, piece);
    assert_string_equal(buf_slice(&got).data, want);
    return open;
}

static void wait_until_told(struct fixture *f)
{
    for (f->told = false; !f->told;)
        uv_run(&f->loop, UV_RUN_ONCE);
}

static void test_queries(void **state)
{
    struct fixture *f = *state;
    append(f->older, AT(1) " stdout F one\n" AT(2) " stderr F two words\n");
    append(f->path, AT(3) " stdout P thr\n" AT(3) " stdout F ee\n" AT(4) " stdout F \n");
    static const struct {
        int64_t tail, since, limit;
        bool timestamps;
        const char *want;
    } rows[] = {
        {-1, -1, -1, false, "one\ntwo words\nthree\n\n"},
        {0, -1, -1, false, ""},
        {2, -1, -1, false, "three\n\n"},
        {3, -1, -1, false, "two words\nthree\n\n"},
        {9, -1, 6, false, "one\ntw"},
        {-1, 3000, -1, true, AT(3) " three\n" AT(4) " \n"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct node_log *log = open_log(f, (struct node_log_query){.timestamps = rows[i].timestamps,
                                                                   .tail_lines = rows[i].tail,
                                                                   .since_wall_ms = rows[i].since,
                                                                   .limit_bytes = rows[i].limit});
        assert_false(expect(log, rows[i].want));
        node_log_close(log);
    }
}

static void test_following_crosses_a_rotation_and_ends_with_the_run(void **state)
{
    struct fixture *f = *state;
    append(f->path, AT(1) " stdout F one\n");
    struct node_log *log =
        open_log(f, (struct node_log_query){
                        .follow = true, .tail_lines = -1, .since_wall_ms = -1, .limit_bytes = -1});
    assert_true(expect(log, "one\n"));

    append(f->path, AT(2) " stdout F two\n");
    assert_int_equal(rename(f->path, f->older), 0);
    append(f->path, AT(3) " stdout F three\n");
    wait_until_told(f);
    assert_true(expect(log, "two\nthree\n"));

    log_readers_finish(&f->readers, "u", "other", 1);
    log_readers_finish(&f->readers, "u", "c", 0);
    assert_true(expect(log, ""));
    log_readers_finish(&f->readers, "u", "c", 1);
    wait_until_told(f);
    assert_false(expect(log, ""));
    node_log_close(log);
}

static void test_tail_of_a_long_log(void **state)
{
    struct fixture *f = *state;
    scoped(buf_fini) struct buf records = {0};
    for (int i = 0; i < 3000; i++)
        buf_printf(&records, AT(1) " stdout F %d\n", i);
    append(f->path, records.data);

    for (int count = 1; count < 1200; count += 7) {
        scoped(buf_fini) struct buf text = {0};
        scoped(free_drop) char *first = xasprintf("%d\n", 3000 - count);
        log_tail_text(f->path, count, 8192, &text);
        if (!text_has_prefix(text.data, first) || !text_has_suffix(text.data, "2999\n"))
            fail_msg("the last %d lines begin with %.10s", count, text.data);
    }
    scoped(buf_fini) struct buf kept = {0};
    log_tail_records(f->path, 80, 100, &kept);
    assert_string_equal(kept.data, AT(1) " stdout F 2998\n" AT(1) " stdout F 2999\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_queries, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_following_crosses_a_rotation_and_ends_with_the_run,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_tail_of_a_long_log, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
