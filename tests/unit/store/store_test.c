#include "unit.h"

#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/disk.h"
#include "base/file.h"
#include "base/sql.h"
#include "store/store.h"

enum {
    APPLE,
    PEAR,
};

static const char *const kind_names[] = {"apples", "pears"};

struct fixture {
    uv_loop_t loop;
    char *dir, *path;
    struct store *store;
};

static void reopen(struct fixture *f)
{
    scoped(err_fini) struct err err = {0};
    store_close(f->store);
    f->store = store_open(&f->loop, f->path, kind_names, countof(kind_names), &err);
    if (!f->store)
        fail_msg("%s", err.message);
}

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof *f);
    uv_loop_init(&f->loop);
    f->dir = unit_dir_new();
    f->path = xasprintf("%s/objects.db", f->dir);
    reopen(f);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    store_close(f->store);
    uv_run(&f->loop, UV_RUN_DEFAULT);
    int result = uv_loop_close(&f->loop);
    unit_dir_drop(&f->dir);
    free(f->path);
    free(f);
    return result;
}

static void write_one(struct fixture *f, struct store_write write)
{
    scoped(err_fini) struct err err = {0};
    if (!store_write(f->store, &write, &err))
        fail_msg("%s", err.message);
}

static void put(struct fixture *f, unsigned kind, const char *key, const char *bytes)
{
    write_one(f, (struct store_write){kind, key, "uid", SLICE(""), slice_of(bytes)});
}

static void erase(struct fixture *f, const char *key)
{
    write_one(f, (struct store_write){APPLE, key, "uid", SLICE(""), SLICE(""), true});
}

static void assert_holds(struct fixture *f, unsigned kind, const char *key, const char *bytes)
{
    const struct index_entry *entry = store_find(f->store, kind, key);
    assert_non_null(entry);
    scoped(record_drop) struct record *record = store_read(f->store, entry);
    assert_true(slice_eq(record->bytes, slice_of(bytes)));
}

static void on_synced(void *outcome, const struct err *err)
{
    *(int *)outcome = err ? (int)err->code : ERR_NONE;
}

static int sync_now(struct fixture *f)
{
    int outcome = -1;
    writer_sync(f->store->writer, on_synced, &outcome);
    assert_int_equal(outcome, -1);
    while (outcome < 0)
        uv_run(&f->loop, UV_RUN_ONCE);
    return outcome;
}

static void test_reads_before_and_after_the_disk(void **state)
{
    struct fixture *f = *state;
    put(f, APPLE, "a", "one");
    put(f, PEAR, "a", "pear");
    put(f, APPLE, "b", "doomed");
    assert_holds(f, APPLE, "a", "one");
    assert_int_equal(sync_now(f), ERR_NONE);
    assert_holds(f, APPLE, "a", "one");

    put(f, APPLE, "a", "two");
    erase(f, "b");
    reopen(f);
    assert_holds(f, APPLE, "a", "two");
    assert_holds(f, PEAR, "a", "pear");
    assert_null(store_find(f->store, APPLE, "b"));
    assert_int_equal(store_version(f->store), 5);
    assert_int_equal(sync_now(f), ERR_NONE);

    struct stat status;
    assert_int_equal(stat(f->path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void test_kinds_are_stored_by_name(void **state)
{
    struct fixture *f = *state;
    put(f, APPLE, "a", "apple");
    put(f, PEAR, "a", "pear");
    store_close(f->store);
    f->store = store_open(&f->loop, f->path, kind_names + 1, 1, &(struct err){0});
    assert_holds(f, 0, "a", "pear");
    put(f, 0, "b", "another");
    reopen(f);
    assert_holds(f, APPLE, "a", "apple");
    assert_holds(f, PEAR, "b", "another");
}

static size_t term_count(struct fixture *f, const char *text)
{
    const struct index_term *term = map_get(&f->store->index.terms, text);
    return term ? term->count : 0;
}

static void test_terms_follow_writes(void **state)
{
    struct fixture *f = *state;
    static const char *const keys[] = {"a", "b", "c", "d"};
    for (size_t i = 0; i < countof(keys); i++)
        write_one(f, (struct store_write){APPLE, keys[i], "uid", SLICE("red\0ripe\0"), SLICE("")});
    erase(f, "a");
    write_one(f, (struct store_write){APPLE, "d", "uid", SLICE("green\0ripe\0"), SLICE("")});
    erase(f, "c");
    for (int round = 0; round < 2; round++) {
        assert_int_equal(term_count(f, "red"), 1);
        assert_int_equal(term_count(f, "ripe"), 2);
        const struct index_term *red = map_get(&f->store->index.terms, "red");
        assert_string_equal(red->entries[0]->key, "b");
        reopen(f);
    }
    erase(f, "b");
    erase(f, "d");
    assert_int_equal(f->store->index.terms.count, 0);
}

static void test_history_is_bounded_for_each_kind(void **state)
{
    struct fixture *f = *state;
    const struct history *history = &f->store->history;
    put(f, PEAR, "a", "pear");
    for (int i = 0; i < HISTORY_CHANGES_MAX + 1; i++)
        put(f, APPLE, "a", "x");
    assert_false(history_reaches(history, APPLE, 1));
    assert_true(history_reaches(history, APPLE, 2));
    assert_int_equal(history_next(history, APPLE, 2)->after->version, 3);
    assert_true(history_reaches(history, PEAR, 1));
    assert_null(history_next(history, PEAR, 1));

    scoped(free_drop) char *large = xasprintf("%*s", 1 << 20, "");
    for (int i = 0; i < 10; i++)
        put(f, APPLE, "a", large);
    assert_true(history->bytes <= HISTORY_BYTES_MAX);
    assert_non_null(history_next(history, APPLE, history->latest - 1));
}

static void test_crash_keeps_synced_writes_and_skips_versions(void **state)
{
    struct fixture *f = *state;
    store_close(take(f->store));
    pid_t child = fork();
    if (child == 0) {
        struct fixture own = {.path = f->path};
        uv_loop_init(&own.loop);
        reopen(&own);
        put(&own, APPLE, "synced", "yes");
        if (sync_now(&own) != ERR_NONE)
            _exit(1);
        for (int i = 0; i < 100; i++)
            put(&own, APPLE, "unsynced", "seen by a watcher");
        raise(SIGKILL);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    reopen(f);
    assert_holds(f, APPLE, "synced", "yes");
    assert_null(store_find(f->store, APPLE, "unsynced"));
    assert_true(store_version(f->store) >= 101);
}

/* The disk fills at each of several points of a commit. */
static void test_full_disk_is_reported_and_survived(void **state)
{
    struct fixture *f = *state;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    scoped(free_drop) char *large = xasprintf("%*s", 100000, "");
    for (rlim_t limit = 0; limit < 100000; limit += 24000) {
        scoped(free_drop) char *key = xasprintf("%d", (int)limit);
        scoped(err_fini) struct err err = {0};
        put(f, APPLE, key, large);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max});
        int first = sync_now(f), second = sync_now(f);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_int_equal(first, ERR_UNAVAILABLE);
        assert_int_equal(second, ERR_UNAVAILABLE);
        assert_false(writer_healthy(f->store->writer, &err));
        unit_assert_contains(err.message, "free space");
        assert_holds(f, APPLE, key, large);

        assert_int_equal(sync_now(f), ERR_NONE);
        assert_true(writer_healthy(f->store->writer, &err));
        reopen(f);
        assert_holds(f, APPLE, key, large);
    }
}

static void test_waiting_writes_are_bounded(void **state)
{
    struct fixture *f = *state;
    scoped(free_drop) char *large = xasprintf("%*s", 1 << 20, "");
    scoped(err_fini) struct err err = {0};
    char key[] = "0";
    struct store_write write = {APPLE, key, "uid", SLICE(""), slice_of(large)};
    while (store_write(f->store, &write, &err))
        assert_true(++key[0] < '0' + 70);
    assert_int_equal(err.code, ERR_UNAVAILABLE);
    assert_null(store_find(f->store, APPLE, key));
    assert_int_equal(sync_now(f), ERR_NONE);
    write_one(f, write);
}

static void test_bad_files_are_refused_untouched(void **state)
{
    static const struct {
        const char *sql;
        off_t garble_at, length;
        const char *message;
    } rows[] = {
        {"PRAGMA user_version = 99", .message = "run a newer knap"},
        {"PRAGMA application_id = 7", .message = "another program"},
        {"UPDATE objects SET bytes = x'00'", .message = "checksum"},
        {"PRAGMA user_version = 0", .message = "damaged"},
        {"DELETE FROM state", .message = "damaged"},
        {.garble_at = 1, .message = "damaged"},
        {.garble_at = 4096, .message = "damaged"},
        {.length = 5000, .message = "damaged"},
    };
    struct fixture *f = *state;
    put(f, APPLE, "a", "one");
    store_close(take(f->store));
    scoped(buf_fini) struct buf good = {0};
    scoped(err_fini) struct err err = {0};
    assert_true(file_read(AT_FDCWD, f->path, 1 << 20, &good, &err));

    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *path = xasprintf("%s/%zu.db", f->dir, i);
        scoped(free_drop) char *bytes = xmemdup(good.data, good.len);
        if (rows[i].garble_at)
            memset(bytes + rows[i].garble_at, 0xee, 64);
        struct slice content = {bytes, rows[i].length ? (size_t)rows[i].length : good.len};
        assert_true(file_write(AT_FDCWD, path, content, 0600, &err));
        if (rows[i].sql) {
            sqlite3 *db = NULL;
            sqlite3_open(path, &db);
            assert_int_equal(sqlite3_exec(db, rows[i].sql, NULL, NULL, NULL), SQLITE_OK);
            sqlite3_close(db);
        }
        scoped(buf_fini) struct buf before = {0};
        scoped(buf_fini) struct buf after = {0};
        assert_true(file_read(AT_FDCWD, path, 1 << 20, &before, &err));
        if (store_open(&f->loop, path, kind_names, countof(kind_names), &err))
            fail_msg("row %zu was accepted", i);
        unit_assert_contains(err.message, rows[i].message);
        assert_true(file_read(AT_FDCWD, path, 1 << 20, &after, &err));
        assert_true(slice_eq(buf_slice(&before), buf_slice(&after)));
    }
}

static void test_a_file_that_was_emptied_or_lost_is_not_made_anew(void **state)
{
    struct fixture *f = *state;
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *log = xasprintf("%s-wal", f->path);
    store_close(take(f->store));
    assert_true(file_write(AT_FDCWD, log, SLICE("the last commits"), 0600, &err));

    assert_int_equal(truncate(f->path, 0), 0);
    assert_null(store_open(&f->loop, f->path, kind_names, countof(kind_names), &err));
    unit_assert_contains(err.message, "it is empty");
    assert_int_equal(unlink(f->path), 0);
    assert_null(store_open(&f->loop, f->path, kind_names, countof(kind_names), &err));
    unit_assert_contains(err.message, "is missing");
    assert_int_equal(unlink(log), 0);
    reopen(f);
}

/* The sum of the file's table, or -1 if the file is refused. */
static int open_as(const char *path, const char *const *steps, int version, struct err *err)
{
    const struct sql_format format = {.application = 1, .steps = steps, .version = version};
    sqlite3 *connection = NULL;
    sqlite3_stmt *row = NULL;
    int sum = -1;
    if (sql_open(path, &format, &connection, err)) {
        sqlite3_prepare_v2(connection, "SELECT sum(n) FROM t", -1, &row, NULL);
        assert_int_equal(sqlite3_step(row), SQLITE_ROW);
        sum = sqlite3_column_int(row, 0);
    }
    sqlite3_finalize(row);
    sqlite3_close(connection);
    return sum;
}

static void test_a_migration_happens_once_and_whole(void **state)
{
    const char *steps[] = {"CREATE TABLE t AS SELECT 1 AS n", "UPDATE t SET n = n + 10", "faulty"};
    struct fixture *f = *state;
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *path = xasprintf("%s/other.db", f->dir);
    assert_int_equal(open_as(path, steps, 1, &err), 1);
    assert_int_equal(open_as(path, steps, 3, &err), -1);
    unit_assert_contains(err.message, "cannot upgrade from format 1");
    assert_int_equal(open_as(path, steps, 1, &err), 1);

    steps[2] = "UPDATE t SET n = n + 100";
    assert_int_equal(open_as(path, steps, 3, &err), 111);
    assert_int_equal(open_as(path, steps, 3, &err), 111);
    assert_int_equal(open_as(path, steps, 2, &err), -1);
    unit_assert_contains(err.message, "has format 3, but this knap reads up to 2");
}

/* Each step writes its number to an apple and a pear, and syncs. */
struct steps {
    int tried, acknowledged;
    uint64_t version; /* the last that anyone may have seen */
};

static void step_until_struck(struct fixture *f, struct disk_plan plan, struct steps *steps)
{
    disk_follow(plan);
    while (!disk_struck()) {
        scoped(free_drop) char *bytes = xasprintf("%-6000d", ++steps->tried);
        put(f, APPLE, "a", bytes);
        put(f, PEAR, "a", bytes);
        steps->version = store_version(f->store);
        if (sync_now(f) == ERR_NONE)
            steps->acknowledged = steps->tried;
    }
}

static int step_of(struct fixture *f, unsigned kind)
{
    const struct index_entry *entry = store_find(f->store, kind, "a");
    scoped(record_drop) struct record *record = entry ? store_read(f->store, entry) : NULL;
    return record ? (int)strtol(record->bytes.data, NULL, 10) : 0;
}

/* Returns the step that the store is at afterwards. */
static int lose_power(struct fixture *f, unsigned seed)
{
    store_close(take(f->store));
    disk_restore_power(seed);
    reopen(f);
    assert_int_equal(step_of(f, APPLE), step_of(f, PEAR));
    return step_of(f, APPLE);
}

static void test_a_power_loss_costs_no_acknowledged_write(void **state)
{
    struct fixture *f = *state;
    struct steps steps = {0};
    for (int at = 1; at <= 60; at++) {
        step_until_struck(f, (struct disk_plan){.power_ends_at = at}, &steps);
        assert_in_range(lose_power(f, at % 3 * at), steps.acknowledged, steps.tried);
        assert_true(store_version(f->store) >= steps.version);
    }
    assert_true(steps.acknowledged > 60);

    /* Closing folds the write-ahead log into the file. */
    for (int at = 1; at <= 30; at++) {
        step_until_struck(f, (struct disk_plan){.fails_at = 40, .failure = SQLITE_FULL}, &steps);
        disk_follow((struct disk_plan){.power_ends_at = at});
        assert_in_range(lose_power(f, at), steps.acknowledged, steps.tried);
    }
}

/* Shows that the test above depends on the sync. */
static void test_without_the_sync_it_does(void **state)
{
    struct steps steps = {0};
    step_until_struck(*state, (struct disk_plan){.power_ends_at = 60, .ignores_syncs = true},
                      &steps);
    assert_true(lose_power(*state, 0) < steps.acknowledged);
}

static void test_a_failed_write_or_sync_is_not_acknowledged_and_passes(void **state)
{
    struct fixture *f = *state;
    struct steps steps = {0};
    for (int at = 1; at <= 30; at++) {
        step_until_struck(f, (struct disk_plan){.fails_at = at, .failure = SQLITE_IOERR}, &steps);
        assert_true(steps.acknowledged < steps.tried);
        assert_int_equal(sync_now(f), ERR_NONE);
        disk_follow((struct disk_plan){.power_ends_at = 1});
        assert_int_equal(lose_power(f, 0), steps.tried);
    }
}

static int set_up_disk(void **state)
{
    disk_install();
    return set_up(state);
}

static int tear_down_disk(void **state)
{
    int result = tear_down(state);
    disk_remove();
    return result;
}

#define DISK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_disk, tear_down_disk)
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_reads_before_and_after_the_disk),
        TEST(test_kinds_are_stored_by_name),
        TEST(test_terms_follow_writes),
        TEST(test_history_is_bounded_for_each_kind),
        TEST(test_crash_keeps_synced_writes_and_skips_versions),
        TEST(test_full_disk_is_reported_and_survived),
        TEST(test_waiting_writes_are_bounded),
        TEST(test_bad_files_are_refused_untouched),
        TEST(test_a_file_that_was_emptied_or_lost_is_not_made_anew),
        TEST(test_a_migration_happens_once_and_whole),
        DISK_TEST(test_a_power_loss_costs_no_acknowledged_write),
        DISK_TEST(test_without_the_sync_it_does),
        DISK_TEST(test_a_failed_write_or_sync_is_not_acknowledged_and_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
