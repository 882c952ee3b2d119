#include "unit.h"

#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
