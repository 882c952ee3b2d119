#include "eventlog/eventlog.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/delay.h"
#include "base/file.h"
#include "eventlog/append.h"
#include "eventlog/scan.h"
#include "unit.h"

enum {
    KIB = 1024,
    DAY_MS = 86400000,
    A = 1, /* readers, as bits */
    B = 2,
};

struct bench {
    uv_loop_t loop;
    struct delay *tick;
    char *dir, *path;
    struct eventlog_limits limits;
    struct eventlog *log;
    struct eventlog_port *port;
    struct eventlog_topic *topic;
    struct eventlog_reader *readers[2];
    struct buf text; /* what callbacks have reported */
    bool answered;
    enum err_code code;
};

static void turn(struct bench *b, int64_t deadline_ms, const char *what)
{
    if (clock_mono_ms() > deadline_ms)
        fail_msg("still waiting for %s", what);
    uv_update_time(&b->loop);
    delay_start(b->tick, 5);
    uv_run(&b->loop, UV_RUN_ONCE);
}

#define until(b, condition)                                          \
    for (int64_t deadline_ = clock_mono_ms() + 60000; !(condition);) \
    turn(b, deadline_, #condition)

static void await_answer(struct bench *b)
{
    until(b, b->answered);
    b->answered = false;
}

static void nothing(void *arg)
{
}

static void on_restore(void *arg, const struct eventlog_held *held)
{
    buf_printf(&((struct bench *)arg)->text, "%d:%d:%s ", (int)held->position, held->tries,
               held->problem ?: "");
}

static void on_saved(void *arg)
{
    ((struct bench *)arg)->answered = true;
}

static void open_log(struct bench *b, const char *uid)
{
    static const struct eventlog_reader_events events = {on_restore, nothing, on_saved};
    scoped(err_fini) struct err err = {0};
    b->log = eventlog_open(b->path, nothing, NULL, &err);
    if (!b->log)
        fail_msg("%s", err.message);
    b->port = eventlog_port_open(b->log, &b->loop);
    b->topic = eventlog_topic_open(b->log, "topic", uid, b->limits);
    for (size_t i = 0; i < 2; i++) {
        b->readers[i] = eventlog_reader_open(b->topic, i ? "b" : "a", "reader",
                                             (struct eventlog_cap){INT64_MAX, INT64_MAX});
        eventlog_reader_attach(b->readers[i], b->port, &events, b);
    }
}

static void close_log(struct bench *b)
{
    for (size_t i = 0; b->log && i < 2; i++) {
        eventlog_reader_detach(b->readers[i]);
        eventlog_reader_unref(b->readers[i]);
    }
    eventlog_topic_unref(take(b->topic));
    eventlog_port_close(take(b->port));
    eventlog_close(take(b->log));
}

static void set_limits(struct bench *b, int64_t retention_ms, int64_t quota_bytes)
{
    b->limits = (struct eventlog_limits){retention_ms, quota_bytes};
    eventlog_topic_unref(eventlog_topic_open(b->log, "topic", "uid", b->limits));
}

static int setup(void **state)
{
    struct bench *b = *state = xcalloc(1, sizeof *b);
    uv_loop_init(&b->loop);
    b->tick = delay_new(&b->loop, nothing, NULL);
    b->dir = unit_dir_new();
    b->path = xasprintf("%s/events.db", b->dir);
    b->limits = (struct eventlog_limits){DAY_MS, 1 << 30};
    buf_add_text(&b->text, "");
    open_log(b, "uid");
    return 0;
}

static int teardown(void **state)
{
    scoped(free_drop) struct bench *b = *state;
    close_log(b);
    delay_free(b->tick);
    uv_run(&b->loop, UV_RUN_DEFAULT);
    unit_dir_drop(&b->dir);
    buf_fini(&b->text);
    free(b->path);
    return uv_loop_close(&b->loop);
}

static void on_stored(void *arg, const struct err *failure)
{
    struct bench *b = arg;
    b->code = failure ? failure->code : ERR_NONE;
    b->answered = true;
}

/* The first record of each `every` is for `some`, and the others are for `rest`. */
static enum err_code append(struct bench *b, int count, size_t size, int every, int some, int rest)
{
    struct eventlog_append *batch = eventlog_append_new(b->topic, false);
    for (int i = 0; i < count; i++) {
        int readers = i % every ? rest : some;
        struct eventlog_record *record = eventlog_record_new(__builtin_popcount(readers), size);
        for (int j = 0, at = 0; j < 2; j++)
            if (readers & 1 << j)
                record->readers[at++] = eventlog_reader_id(b->readers[j]);
        memset(eventlog_record_data(record), 'a' + i % 26, size);
        record->id_hash = i;
        eventlog_append_add(batch, record);
    }
    eventlog_append_submit(batch, b->port, on_stored, b);
    await_answer(b);
    return b->code;
}

static struct eventlog_held take_one(struct bench *b, int reader)
{
    struct eventlog_record *record;
    until(b, (record = eventlog_take(b->readers[reader - 1])));
    struct eventlog_held held = {record->position, record->size};
    assert_false(record->damaged);
    eventlog_record_unref(record);
    return held;
}

static void save(struct bench *b, int reader)
{
    eventlog_save(b->readers[reader - 1]);
    await_answer(b);
}

/* Takes, checks and settles `count` records, `step` apart. */
static void consume(struct bench *b, int reader, int64_t first, int step, int count,
                    enum eventlog_fate fate)
{
    for (int i = 0; i < count; i++) {
        struct eventlog_held held = take_one(b, reader);
        assert_int_equal(held.position, first + (int64_t)i * step);
        eventlog_settle(b->readers[reader - 1], &held, false, fate);
    }
    save(b, reader);
}

static int64_t bytes(struct bench *b)
{
    return eventlog_topic_extent(b->topic).bytes;
}

static void on_found(void *arg, const struct eventlog_finds *finds, const struct err *failure)
{
    struct bench *b = arg;
    for (size_t i = 0; !failure && i < finds->count; i++)
        buf_printf(&b->text, "%d%s ", (int)finds->items[i].record->position,
                   finds->items[i].record->damaged ? "!" : "");
    buf_add_text(&b->text, failure ? failure->message : finds->more ? "..." : ".");
    b->answered = true;
}

static const char *scan(struct bench *b, struct eventlog_search search, size_t limit)
{
    buf_truncate(&b->text, 0);
    eventlog_scan(b->port, b->topic, &search, limit, on_found, b);
    await_answer(b);
    return b->text.data;
}

static void test_a_reader_falls_behind_and_catches_up(void **state)
{
    struct bench *b = *state;
    for (int round = 0; round < 3; round++) {
        append(b, 3000, KIB, 100, A | B, A);
        consume(b, A, round * 1500 + 1, 1, 1500, EVENTLOG_DELIVERED);
    }
    consume(b, A, 4501, 1, 4500, EVENTLOG_DELIVERED);
    append(b, 1, KIB, 1, A, 0);
    consume(b, A, 9001, 1, 1, EVENTLOG_DELIVERED);
    assert_null(eventlog_take(b->readers[0]));

    close_log(b);
    open_log(b, "uid");
    assert_int_equal(eventlog_reader_backlog(b->readers[0]).delivered, 9001);
    assert_int_equal(eventlog_reader_backlog(b->readers[1]).waiting_bytes, 90 * KIB);
    consume(b, B, 1, 100, 90, EVENTLOG_DELIVERED);
    assert_null(eventlog_take(b->readers[0]));
}

static void test_only_what_was_saved_is_settled_after_a_restart(void **state)
{
    struct bench *b = *state;
    append(b, 4, 10, 1, A, 0);
    struct eventlog_held first = take_one(b, A);
    first.tries = 3;
    first.problem = "slow";
    eventlog_hold(b->readers[0], &first);
    consume(b, A, 2, 1, 1, EVENTLOG_DELIVERED);
    struct eventlog_held third = take_one(b, A);
    eventlog_settle(b->readers[0], &third, false, EVENTLOG_DELIVERED);
    assert_int_equal(eventlog_reader_waiting(b->readers[0]).waiting, 2);

    close_log(b);
    open_log(b, "uid");
    assert_int_equal(take_one(b, A).position, 3);
    assert_string_equal(b->text.data, "1:3:slow ");
    assert_int_equal(eventlog_reader_backlog(b->readers[0]).waiting, 3);
}

static void test_the_quota_takes_only_what_nobody_needs(void **state)
{
    struct bench *b = *state;
    set_limits(b, DAY_MS, 300 * KIB);
    for (int round = 0; round < 20; round++) {
        assert_int_equal(append(b, 100, KIB, 100, A | B, A), ERR_NONE);
        consume(b, A, round * 100 + 1, 1, 100, EVENTLOG_DELIVERED);
        assert_true(bytes(b) <= b->limits.quota_bytes);
    }
    assert_int_equal(append(b, 400, KIB, 1, A, 0), ERR_TOO_LARGE);
    assert_int_equal(append(b, 200, KIB, 1, A, 0), ERR_NONE);
    assert_int_equal(append(b, 100, KIB, 1, A, 0), ERR_CONFLICT);
    consume(b, A, 2001, 1, 200, EVENTLOG_DELIVERED);
    assert_int_equal(append(b, 200, KIB, 1, A, 0), ERR_NONE);

    close_log(b);
    open_log(b, "uid");
    consume(b, B, 1, 100, 20, EVENTLOG_DELIVERED);
}

static void test_age_takes_only_what_nobody_needs(void **state)
{
    struct bench *b = *state;
    set_limits(b, 50, 1 << 30);
    append(b, 6, KIB, 5, A | B, A);
    consume(b, A, 1, 1, 2, EVENTLOG_DELIVERED);
    consume(b, A, 3, 1, 1, EVENTLOG_FAILED);
    struct eventlog_held fourth = take_one(b, A);
    eventlog_hold(b->readers[0], &fourth);
    consume(b, A, 5, 1, 2, EVENTLOG_DROPPED);
    until(b, bytes(b) < 5 * KIB);
    assert_string_equal(scan(b, (struct eventlog_search){0}, 9), "1 3 4 6 .");

    eventlog_settle(b->readers[0], &fourth, true, EVENTLOG_DELIVERED);
    save(b, A);
    consume(b, B, 1, 5, 2, EVENTLOG_DELIVERED);
    until(b, bytes(b) < 2 * KIB);
    assert_string_equal(scan(b, (struct eventlog_search){.failed = true}, 9), "3 .");

    struct eventlog_append *release = eventlog_append_new(b->topic, false);
    eventlog_append_release(release, eventlog_reader_id(b->readers[0]), 3);
    eventlog_append_submit(release, b->port, on_stored, b);
    until(b, bytes(b) == 0);
}

static bool is_a(void *arg, const char *uid)
{
    return uid[0] == 'a';
}

static void test_a_deleted_reader_pins_nothing(void **state)
{
    struct bench *b = *state;
    set_limits(b, 1, 1 << 30);
    append(b, 10, KIB, 1, B, 0);
    consume(b, B, 1, 1, 5, EVENTLOG_FAILED);
    uint32_t id = eventlog_reader_id(b->readers[1]);
    eventlog_prune_readers(b->topic, is_a, NULL);
    until(b, bytes(b) == 0);
    close_log(b);
    open_log(b, "uid");
    assert_true(eventlog_reader_id(b->readers[1]) > id);
}

static off_t file_size(const struct bench *b)
{
    struct stat file;
    return stat(b->path, &file) == 0 ? file.st_size : 0;
}

static void test_a_new_uid_starts_empty_and_the_disk_gets_the_space_back(void **state)
{
    struct bench *b = *state;
    append(b, 48, 1 << 20, 1, A, 0);
    close_log(b);
    assert_true(file_size(b) > 48 << 20);
    open_log(b, "other");
    assert_int_equal(eventlog_reader_backlog(b->readers[0]).waiting, 0);
    assert_string_equal(scan(b, (struct eventlog_search){0}, 9), ".");
    until(b, file_size(b) < 40 << 20);
}

static void test_searches(void **state)
{
    struct bench *b = *state;
    append(b, 3, 10, 2, A, B);
    int64_t between_ms = clock_wall_ms() + 1;
    until(b, clock_wall_ms() > between_ms);
    append(b, 3, 10, 2, A, B);
    uint32_t reader = eventlog_reader_id(b->readers[1]);
    assert_string_equal(scan(b, (struct eventlog_search){.from = 2}, 3), "2 3 4 ...");
    assert_string_equal(scan(b, (struct eventlog_search){.from = 7}, 3), ".");
    assert_string_equal(scan(b, (struct eventlog_search){.reader = reader}, 9), "2 5 .");
    assert_string_equal(scan(b, (struct eventlog_search){.by_id = true, .id_hash = 2}, 9), "3 6 .");
    assert_string_equal(scan(b, (struct eventlog_search){.since_ms = between_ms}, 9), "4 5 6 .");
    assert_string_equal(scan(b, (struct eventlog_search){.until_ms = between_ms}, 9), "1 2 3 .");
}

static void tamper(struct bench *b, const char *sql)
{
    close_log(b);
    sqlite3 *connection;
    assert_int_equal(sqlite3_open(b->path, &connection), SQLITE_OK);
    assert_int_equal(sqlite3_exec(connection, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(connection);
}

static void test_damage_is_noticed(void **state)
{
    struct bench *b = *state;
    append(b, 3, 2, 1, A, 0);
    tamper(b, "UPDATE chunks SET body = CAST('aabXcc' AS BLOB)");
    open_log(b, "uid");
    assert_string_equal(scan(b, (struct eventlog_search){0}, 9), "1 2! 3 .");
    tamper(b, "UPDATE chunks SET head = substr(head, 1, length(head) - 1)");
    open_log(b, "uid");
    unit_assert_contains(scan(b, (struct eventlog_search){0}, 9), "is damaged");
    scoped(err_fini) struct err err = {0};
    until(b, !eventlog_take(b->readers[0]) && !eventlog_healthy(b->log, &err));
    unit_assert_contains(err.message, "is damaged");
    until(b, append(b, 1, 2, 1, B, 0) == ERR_NONE);
    until(b, eventlog_reader_backlog(b->readers[1]).waiting == 1);
}

static void test_other_files_are_refused(void **state)
{
    struct bench *b = *state;
    scoped(err_fini) struct err err = {0};
    tamper(b, "PRAGMA user_version = 2");
    assert_null(eventlog_open(b->path, nothing, NULL, &err));
    unit_assert_contains(err.message, "run a newer knap");
    tamper(b, "PRAGMA application_id = 7");
    assert_null(eventlog_open(b->path, nothing, NULL, &err));
    unit_assert_contains(err.message, "another program's");
    assert_true(file_write(AT_FDCWD, b->path, SLICE("not a database, by any means"), 0600, &err));
    assert_null(eventlog_open(b->path, nothing, NULL, &err));
    unit_assert_contains(err.message, "is damaged");
}

#define bench_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(test_a_reader_falls_behind_and_catches_up),
        bench_test(test_only_what_was_saved_is_settled_after_a_restart),
        bench_test(test_the_quota_takes_only_what_nobody_needs),
        bench_test(test_age_takes_only_what_nobody_needs),
        bench_test(test_a_deleted_reader_pins_nothing),
        bench_test(test_a_new_uid_starts_empty_and_the_disk_gets_the_space_back),
        bench_test(test_searches),
        bench_test(test_damage_is_noticed),
        bench_test(test_other_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
