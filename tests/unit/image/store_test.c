/* The store through its public face. Registries that answer are in tests/e2e/test_images.py; the
 * one here only accepts connections. */
#include "image/image.h"

#include <dirent.h>
#include <poll.h>
#include <unistd.h>

#include "base/address.h"
#include "base/file.h"
#include "base/text.h"
#include "image/digest.h"
#include "image/tarball.h"
#include "unit.h"

struct shop {
    char *dir;
    uv_loop_t loop;
    struct image_store *store;

    /* What the last operation gave. */
    bool done;
    struct err err;
    json_t *rows;
    char *pinned;
    struct image *image;
};

static void forget(struct shop *shop)
{
    shop->done = false;
    err_fini(&shop->err);
    json_decref(take(shop->rows));
    free(take(shop->pinned));
    image_drop(&shop->image);
}

static void reopen(struct shop *shop)
{
    forget(shop);
    image_store_close(shop->store);
    shop->store = image_store_open(shop->dir, &shop->err);
}

static int setup(void **state)
{
    struct shop *shop = *state = xcalloc(1, sizeof *shop);
    shop->dir = unit_dir_new();
    uv_loop_init(&shop->loop);
    reopen(shop);
    return !shop->store;
}

static int teardown(void **state)
{
    struct shop *shop = *state;
    image_store_close(shop->store);
    uv_run(&shop->loop, UV_RUN_DEFAULT);
    int busy = uv_loop_close(&shop->loop);
    forget(shop);
    unit_dir_drop(&shop->dir);
    free(shop);
    return busy;
}

static void finish(struct shop *shop, const struct err *err)
{
    forget(shop);
    shop->done = true;
    if (err)
        err_set(&shop->err, err->code, "%s", err->message);
}

static void on_changed(void *arg, const json_t *rows, const struct err *err)
{
    struct shop *shop = arg;
    finish(shop, err);
    shop->rows = json_deep_copy(rows);
}

static void on_resolved(void *arg, const char *pinned, const struct err *err)
{
    struct shop *shop = arg;
    finish(shop, err);
    shop->pinned = xstrdup(pinned);
}

static void on_ensured(void *arg, struct image *image, const struct err *err)
{
    struct shop *shop = arg;
    finish(shop, err);
    shop->image = image;
}

static enum err_code await(struct shop *shop)
{
    assert_false(shop->done);
    while (!shop->done)
        uv_run(&shop->loop, UV_RUN_ONCE);
    shop->done = false;
    return shop->err.code;
}

static enum err_code import_bytes(struct shop *shop, struct slice archive, const char *name)
{
    image_import(shop->store, &shop->loop, tarball_fd(archive), name, on_changed, shop);
    return await(shop);
}

static enum err_code remove_image(struct shop *shop, const char *name)
{
    image_remove(shop->store, &shop->loop, name, on_changed, shop);
    return await(shop);
}

static enum err_code resolve(struct shop *shop, const char *name, int64_t timeout_ms)
{
    struct image_request request = {name, .timeout_ms = timeout_ms};
    image_resolve(shop->store, &shop->loop, &request, on_resolved, shop);
    return await(shop);
}

static enum err_code ensure(struct shop *shop, const char *name, enum image_pull_policy policy)
{
    image_ensure(shop->store, &shop->loop, &(struct image_request){name}, policy, on_ensured, shop);
    return await(shop);
}

static int count_files(const struct shop *shop, const char *folder)
{
    scoped(free_drop) char *path = xasprintf("%s/%s", shop->dir, folder);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count - 2;
}

/* A `docker save` archive of the old layout, with a shared layer and one that holds `text`.
 * `config` is YAML that replaces members of the image's config. */
static struct buf saved_image(const char *tags, const char *text, const char *config_yaml)
{
    scoped(buf_fini) struct buf base = tarball_make((struct tarball_entry[]){{"base", 'f'}, {0}});
    scoped(buf_fini) struct buf own = tarball_make((struct tarball_entry[]){{"f", 'f', text}, {0}});
    json_auto_t *config =
        unit_yaml("{os: linux, config: {Entrypoint: [/app], Env: [A=1], Cmd: null,"
                  " User: app, WorkingDir: '', StopSignal: SIGQUIT}}");
    obj_set(config, "rootfs.diff_ids",
            json_pack("[ss]", digest_of(buf_slice(&base)).text, digest_of(buf_slice(&own)).text));
    json_auto_t *changes = unit_yaml(config_yaml);
    json_object_update(config, changes);
    scoped(free_drop) char *config_text = obj_dump(config);
    scoped(free_drop) char *manifest = xasprintf(
        "[{\"Config\": \"c.json\", \"RepoTags\": %s, \"Layers\": [\"a/layer.tar\", \"b.tar\"]}]",
        tags);
    return tarball_make((struct tarball_entry[]){{"./base.tar", 'f', base.data, base.len},
                                                 {"a/layer.tar", 'l', "../base.tar"},
                                                 {"b.tar", 'f', own.data, own.len},
                                                 {"c.json", 'f', config_text},
                                                 {"repositories", 'f', "{}"},
                                                 {"manifest.json", 'f', manifest},
                                                 {0}});
}

static void must_import(struct shop *shop, const char *tags, const char *text)
{
    scoped(buf_fini) struct buf archive = saved_image(tags, text, "{}");
    if (import_bytes(shop, buf_slice(&archive), NULL))
        fail_msg("%s", shop->err.message);
}

static void assert_names(const struct shop *shop, const char *want)
{
    json_auto_t *rows = image_store_list(shop->store), *names = json_array();
    obj_each(row, rows)
        json_array_append(names, obj_get(row, "name"));
    unit_assert_json(names, want);
}

static void test_imported_image_needs_no_registry(void **state)
{
    struct shop *shop = *state;
    must_import(shop, "[\"localhost:1/app:v1\"]", "one");
    reopen(shop);
    assert_int_equal(resolve(shop, "localhost:1/app:v1", 0), ERR_NONE);
    scoped(free_drop) char *pinned = take(shop->pinned);
    unit_assert_contains(pinned, "localhost:1/app@sha256:");

    assert_int_equal(ensure(shop, pinned, IMAGE_PULL_ALWAYS), ERR_NONE);
    assert_int_equal(ensure(shop, "localhost:1/app:v1", IMAGE_PULL_ALWAYS), ERR_NONE);
    const struct image *image = shop->image;
    assert_string_equal(image->pinned, pinned);
    unit_assert_json(image->entrypoint, "[/app]");
    unit_assert_json(image->cmd, "[]");
    unit_assert_json(image->env, "[A=1]");
    assert_string_equal(image->user, "app");
    assert_null(image->workdir);
    assert_string_equal(image->stop_signal, "SIGQUIT");
    assert_int_equal(image->layer_count, 2);

    scoped(fd_drop) int fd =
        image_store_open_blob(shop->store, image->layers[1].digest, &shop->err);
    scoped(buf_fini) struct buf blob = {0};
    assert_true(fd_read_all(fd, 1 << 20, &blob, &shop->err));
    assert_string_equal(digest_of(buf_slice(&blob)).text, image->layers[1].diff_id);
    assert_int_equal(image_store_open_blob(shop->store, "sha256:../catalog.json", &shop->err), -1);

    assert_int_equal(ensure(shop, "localhost:1/app:v2", IMAGE_PULL_NEVER), ERR_NOT_FOUND);
    unit_assert_contains(shop->err.message, "pull policy is Never");
    assert_int_equal(ensure(shop, "Not A Name", IMAGE_PULL_NEVER), ERR_INVALID);
}

static void test_tags_move_and_blobs_are_collected(void **state)
{
    struct shop *shop = *state;
    must_import(shop, "[\"a.example/app:v1\", \"a.example/app:latest\"]", "one");
    resolve(shop, "a.example/app:v1", 0);
    scoped(free_drop) char *first = take(shop->pinned);
    assert_false(image_removal_affects(shop->store, "a.example/app:v1", first));
    assert_true(image_removal_affects(shop->store, first, "a.example/app"));

    must_import(shop, "[\"a.example/app:v1\"]", "two");
    assert_int_equal(count_files(shop, "blobs"), 7);
    assert_true(image_removal_affects(shop->store, "a.example/app", first));
    must_import(shop, "[\"a.example/app:latest\"]", "two");
    scoped(free_drop) char *names =
        xasprintf("['a.example/app:latest', 'a.example/app:v1', '%s']", first);
    assert_names(shop, names);
    assert_int_equal(ensure(shop, first, IMAGE_PULL_NEVER), ERR_NONE);

    assert_int_equal(remove_image(shop, first), ERR_NONE);
    assert_int_equal(remove_image(shop, "a.example/app:v1"), ERR_NONE);
    assert_int_equal(count_files(shop, "blobs"), 4);
    scoped(map_fini) struct map diff_ids = {0};
    image_store_diff_ids(shop->store, &diff_ids);
    assert_int_equal(diff_ids.count, 2);

    assert_int_equal(remove_image(shop, "a.example/app"), ERR_NONE);
    assert_int_equal(remove_image(shop, "a.example/app"), ERR_NOT_FOUND);
    assert_names(shop, "[]");
    assert_int_equal(count_files(shop, "blobs") + count_files(shop, "tmp"), 0);
}

static void test_bad_archives_add_nothing(void **state)
{
    struct shop *shop = *state;
    static const struct {
        const char *tags, *config, *message;
    } rows[] = {
        {"null", "{}", "--name"},
        {"[\"a.example/ok\", \"Bad Name\"]", "{}", "Bad Name"},
        {"[\"a\"]", "{os: windows, architecture: amd64}", "built for windows/amd64"},
        {"[\"a\"]", "{rootfs: {diff_ids: [x, z]}}", "a/layer.tar: damaged"},
        {"[\"a\"]", "{config: {Cmd: [1]}}", "config.Cmd is not a list of strings"},
        {"oops", "{}", "manifest.json"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(buf_fini) struct buf archive = saved_image(rows[i].tags, "x", rows[i].config);
        assert_int_not_equal(import_bytes(shop, buf_slice(&archive), NULL), ERR_NONE);
        unit_assert_contains(shop->err.message, rows[i].message);
    }
    scoped(buf_fini) struct buf whole = saved_image("[\"a\"]", "x", "{}");
    scoped(buf_fini) struct buf packed = tarball_compress(buf_slice(&whole), TARBALL_GZIP);
    for (size_t len = 0; len < packed.len - 20; len += 37)
        assert_int_not_equal(import_bytes(shop, (struct slice){packed.data, len}, NULL), ERR_NONE);
    assert_names(shop, "[]");
    assert_int_equal(count_files(shop, "blobs") + count_files(shop, "tmp"), 0);
    assert_int_equal(import_bytes(shop, buf_slice(&packed), "b.example/b:1"), ERR_NONE);
    assert_names(shop, "['b.example/b:1']");
}

static void test_a_lost_blob_is_noticed_and_mended(void **state)
{
    struct shop *shop = *state;
    must_import(shop, "[\"a.example/app\"]", "one");
    ensure(shop, "a.example/app", IMAGE_PULL_NEVER);
    scoped(free_drop) char *path =
        xasprintf("%s/blobs/%s", shop->dir, digest_hex(shop->image->layers[0].digest));
    assert_int_equal(unlink(path), 0);
    assert_null(image_store_lookup(shop->store, "a.example/app", &shop->err));
    assert_int_equal(shop->err.code, ERR_NOT_FOUND);
    must_import(shop, "[\"a.example/app\"]", "one");
    assert_int_equal(ensure(shop, "a.example/app", IMAGE_PULL_NEVER), ERR_NONE);
}

static void test_a_catalog_that_cannot_be_read_loses_nothing(void **state)
{
    struct shop *shop = *state;
    must_import(shop, "[\"a.example/app\"]", "one");
    scoped(free_drop) char *path = xasprintf("%s/catalog.json", shop->dir);
    static const char *const rows[][2] = {{"{\"version\": 2}", "newer knap"}, {"{", "damaged"}};
    for (size_t i = 0; i < countof(rows); i++) {
        assert_true(file_write(AT_FDCWD, path, slice_of(rows[i][0]), 0600, &shop->err));
        reopen(shop);
        assert_null(shop->store);
        unit_assert_contains(shop->err.message, rows[i][1]);
        assert_int_equal(count_files(shop, "blobs"), 4);
    }
}

static void test_a_start_clears_what_a_crash_left(void **state)
{
    struct shop *shop = *state;
    must_import(shop, "[\"a.example/app\"]", "one");
    scoped(free_drop) char *orphan = xasprintf("blobs/%s", digest_hex(digest_of(SLICE("")).text));
    const char *leftovers[] = {"tmp/half", "catalog.json.bcdfghjk.tmp", orphan};
    scoped(fd_drop) int dir = open(shop->dir, O_RDONLY | O_DIRECTORY);
    for (size_t i = 0; i < countof(leftovers); i++)
        assert_true(file_write(dir, leftovers[i], SLICE(""), 0600, &shop->err));
    reopen(shop);
    for (size_t i = 0; i < countof(leftovers); i++)
        assert_int_equal(faccessat(dir, leftovers[i], F_OK, 0), -1);
    assert_int_equal(ensure(shop, "a.example/app", IMAGE_PULL_NEVER), ERR_NONE);
}

static void on_never(void *arg, struct image *image, const struct err *err)
{
    fail_msg("a cancelled operation called back");
}

static void test_stuck_work_blocks_nothing_and_is_cancelled(void **state)
{
    struct shop *shop = *state;
    union address address;
    assert_true(address_parse("127.0.0.1:0", &address, &shop->err));
    scoped(fd_drop) int silent = address_listen(&address, &shop->err);
    struct image_op *ops[41];
    for (size_t i = 1; i < countof(ops); i++) {
        scoped(free_drop) char *name = xasprintf("%s/app%zu", address_format(&address).text, i);
        ops[i] = image_ensure(shop->store, &shop->loop, &(struct image_request){name},
                              IMAGE_PULL_IF_NOT_PRESENT, on_never, NULL);
    }
    int fds[2];
    assert_int_equal(pipe(fds), 0);
    ops[0] = image_import(shop->store, &shop->loop, fds[0], NULL, on_changed, NULL);
    assert_int_equal(poll(&(struct pollfd){silent, POLLIN}, 1, 60000), 1);

    must_import(shop, "[\"a.example/app\"]", "one");
    assert_int_equal(ensure(shop, "a.example/app", IMAGE_PULL_IF_NOT_PRESENT), ERR_NONE);
    scoped(free_drop) char *name = xasprintf("%s/app", address_format(&address).text);
    assert_int_equal(resolve(shop, name, 50), ERR_UNAVAILABLE);
    unit_assert_contains(shop->err.message, "timed out after 50ms");

    for (size_t i = 0; i < countof(ops); i++)
        image_op_cancel(ops[i]);
    reopen(shop);
    close(fds[1]);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
    const struct CMUnitTest tests[] = {
        TEST(test_imported_image_needs_no_registry),
        TEST(test_tags_move_and_blobs_are_collected),
        TEST(test_bad_archives_add_nothing),
        TEST(test_a_lost_blob_is_noticed_and_mended),
        TEST(test_a_catalog_that_cannot_be_read_loses_nothing),
        TEST(test_a_start_clears_what_a_crash_left),
        TEST(test_stuck_work_blocks_nothing_and_is_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
