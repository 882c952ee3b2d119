/* Each layer is unpacked into DIR/root, beside DIR/outside, which must stay as it is. */
#include "image/layer.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "image/digest.h"
#include "image/tarball.h"
#include "unit.h"

#define ENTRIES(...) ((struct tarball_entry[]){__VA_ARGS__, {0}})

/* Version 2, effective, with CAP_NET_BIND_SERVICE permitted. */
#define CAPABILITY "\1\0\0\2\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0"

struct site {
    char *dir;
    int top, root;
    struct err err;
};

static struct site site_make(void)
{
    struct site site = {.dir = unit_dir_new()};
    site.top = open(site.dir, O_RDONLY | O_DIRECTORY);
    assert_true(dir_make(site.top, "root", 0755, &site.err) &&
                dir_make(site.top, "outside", 0755, &site.err) &&
                file_write(site.top, "outside/file", SLICE("intact"), 0600, &site.err));
    site.root = openat(site.top, "root", O_PATH | O_DIRECTORY);
    return site;
}

static void site_fini(struct site *site)
{
    close(site->top);
    close(site->root);
    err_fini(&site->err);
    unit_dir_drop(&site->dir);
}

static bool unpack_bytes(struct site *site, struct slice blob, const char *diff_id,
                         const struct layer_limits *limits)
{
    scoped(fd_drop) int fd = tarball_fd(blob);
    return layer_unpack(fd, site->root, diff_id, limits, &site->err);
}

static bool unpack(struct site *site, const struct tarball_entry *entries,
                   const struct layer_limits *limits)
{
    scoped(buf_fini) struct buf tar = tarball_make(entries);
    return unpack_bytes(site, buf_slice(&tar), digest_of(buf_slice(&tar)).text, limits);
}

static void must_unpack(struct site *site, const struct tarball_entry *entries)
{
    if (!unpack(site, entries, NULL))
        fail_msg("%s", site->err.message);
}

/* All zero if it is absent. */
static struct stat stat_of(int dir, const char *path)
{
    struct stat st = {0};
    fstatat(dir, path, &st, AT_SYMLINK_NOFOLLOW);
    return st;
}

static void assert_file(int dir, const char *path, const char *text)
{
    scoped(buf_fini) struct buf got = {0};
    scoped(err_fini) struct err err = {0};
    if (!file_read(dir, path, 100, &got, &err))
        fail_msg("%s", err.message);
    assert_string_equal(got.data, text);
}

static bool has_attribute(const struct site *site, const char *path, const char *name,
                          struct slice value)
{
    scoped(free_drop) char *whole = xasprintf("%s/root/%s", site->dir, path);
    char got[64];
    ssize_t size = lgetxattr(whole, name, got, sizeof got);
    return size >= 0 && slice_eq((struct slice){got, (size_t)size}, value);
}

static bool is_opaque(const struct site *site, const char *path)
{
    return has_attribute(site, path, "trusted.overlay.opaque", SLICE("y"));
}

static int count_names(int dir, const char *path)
{
    DIR *listing = fdopendir(openat(dir, path, O_RDONLY | O_DIRECTORY));
    assert_non_null(listing);
    int count = -2;
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

static void test_keeps_what_a_container_needs(void **state)
{
    scoped(site_fini) struct site site = site_make();
    mode_t before = umask(077);
    must_unpack(&site,
                ENTRIES({"./", 'd', .mode = 0777, .owner = 5}, {"tmp", 'd', .mode = 01777},
                        {"home/app", 'd', .mode = 0500, .owner = 1000},
                        {"home/app/gr\xc3\xbc\xc3\x9f", 'f', "hi", .mode = 0640, .owner = 1000},
                        {"/bin/su", 'f', "su", .mode = 06755, .owner = 7},
                        {"bin/ping", 'f', "ping", .owner = 7, .attribute = "security.capability",
                         .value = SLICE(CAPABILITY)},
                        {"bin/ping6", 'h', "./bin/ping"}, {"bin/sh", 'l', "/bin/dash", .owner = 9},
                        {"pipe", 'p', .mode = 0620}));
    umask(before);

    static const struct {
        const char *path;
        mode_t mode;
        uid_t owner;
    } rows[] = {
        {"tmp", S_IFDIR | 01777, 0},    {"home/app", S_IFDIR | 0500, 1000},
        {"bin/su", S_IFREG | 06755, 7}, {"bin/sh", S_IFLNK | 0777, 9},
        {"pipe", S_IFIFO | 0620, 0},    {"home/app/gr\xc3\xbc\xc3\x9f", S_IFREG | 0640, 1000},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        struct stat st = stat_of(site.root, rows[i].path);
        if (st.st_mode != rows[i].mode || st.st_uid != rows[i].owner ||
            st.st_gid != (rows[i].owner ? rows[i].owner + 1 : 0) || st.st_mtime != TARBALL_MTIME)
            fail_msg("%s: mode %o, owner %u:%u", rows[i].path, st.st_mode, st.st_uid, st.st_gid);
    }
    assert_int_equal(stat_of(site.root, "home").st_mode, S_IFDIR | 0755);
    assert_int_equal(stat_of(site.top, "root").st_mode, S_IFDIR | 0755);
    assert_int_equal(stat_of(site.root, "bin/ping").st_ino, stat_of(site.root, "bin/ping6").st_ino);
    assert_true(has_attribute(&site, "bin/ping", "security.capability", SLICE(CAPABILITY)));
    assert_file(site.root, "bin/ping6", "ping");
}

static void test_whiteouts(void **state)
{
    scoped(site_fini) struct site site = site_make();
    must_unpack(&site, ENTRIES({"a/.wh.gone", 'f'}, {"b/kept", 'f', "x"}, {"b/.wh..wh..opq", 'f'},
                               {"own", 'f', "mine"}, {".wh.own", 'f'}, {".wh.again", 'f'},
                               {"again", 'd'}, {".wh.implied", 'f'}, {"implied/x", 'f'},
                               {"first", 'd'}, {".wh.first", 'f'}, {".wh..wh.aufs", 'f'}));
    struct stat gone = stat_of(site.root, "a/gone");
    assert_true(S_ISCHR(gone.st_mode) && gone.st_rdev == 0);
    assert_false(is_opaque(&site, "a"));
    assert_true(is_opaque(&site, "b") && is_opaque(&site, "again") && is_opaque(&site, "implied") &&
                is_opaque(&site, "first"));
    assert_file(site.root, "b/kept", "x");
    assert_file(site.root, "own", "mine");
    assert_int_equal(count_names(site.root, "."), 6);
    assert_int_equal(count_names(site.root, "a") + count_names(site.root, "b"), 2);
}

static void test_leaves_out_devices_and_overlay_attributes(void **state)
{
    scoped(site_fini) struct site site = site_make();
    must_unpack(&site, ENTRIES({"dev/null", 'c'}, {"dev/disk", 'b'},
                               {"a", 'd', .attribute = "trusted.overlay.redirect", SLICE("/x")},
                               {"b", 'd', .attribute = "user.overlay.opaque", SLICE("y")},
                               {"c", 'f', .attribute = "user.note", SLICE("kept")}));
    assert_int_equal(count_names(site.root, "dev"), 0);
    assert_false(has_attribute(&site, "a", "trusted.overlay.redirect", SLICE("/x")));
    assert_false(has_attribute(&site, "b", "user.overlay.opaque", SLICE("y")));
    assert_true(has_attribute(&site, "c", "user.note", SLICE("kept")));
}

static void test_later_entries_win_and_links_work_within(void **state)
{
    scoped(site_fini) struct site site = site_make();
    must_unpack(&site, ENTRIES({"a/b/c", 'f'}, {"a", 'f', "file"}, {"d", 'f'}, {"d", 'd'},
                               {"usr/lib", 'd'}, {"lib", 'l', "/usr/lib"}, {"lib/one", 'f', "1"},
                               {"up", 'l', "../../.."}, {"up/usr/two", 'f', "2"}));
    assert_file(site.root, "a", "file");
    assert_true(S_ISDIR(stat_of(site.root, "d").st_mode));
    assert_file(site.root, "usr/lib/one", "1");
    assert_file(site.root, "usr/two", "2");
}

static void assert_outside_intact(const struct site *site, const char *row)
{
    struct stat file = stat_of(site->top, "outside/file"), folder = stat_of(site->top, "outside");
    if (count_names(site->top, ".") != 2 || count_names(site->top, "outside") != 1 ||
        file.st_mode != (S_IFREG | 0600) || file.st_nlink != 1 || file.st_uid != 0 ||
        file.st_mtime == TARBALL_MTIME || folder.st_mode != (S_IFDIR | 0755) ||
        folder.st_uid != 0 || is_opaque(site, "../outside") || is_opaque(site, ".."))
        fail_msg("%s: something outside the root has changed", row);
    assert_file(site->top, "outside/file", "intact");
}

static void test_nothing_leaves_the_root(void **state)
{
    /* A text of "@" stands for the absolute path of DIR/outside. */
    static const struct {
        const char *name, *refusal;
        struct tarball_entry entries[5];
    } rows[] = {
        {"dots", "leads out", {{"../outside/new", 'f'}}},
        {"dots further on", "leads out", {{"a/../../outside/file", 'f', "x"}}},
        {"the parent itself", "leads out", {{"..", 'd', .mode = 0777}}},
        {"relative link", "not a folder", {{"l", 'l', "../outside"}, {"l/new", 'f'}}},
        {"absolute link", "not a folder", {{"l", 'l', "@"}, {"l/file", 'f', "x"}}},
        {"link to the parent", NULL, {{"l", 'l', ".."}, {"l/outside/file", 'f', "x"}}},
        {"chain", NULL, {{"a/b", 'l', ".."}, {"c", 'l', "a/b/.."}, {"c/outside/new", 'f'}}},
        {"file over a link", NULL, {{"l", 'l', "../outside/file"}, {"l", 'f', "x", .owner = 5}}},
        {"pipe over a link", NULL, {{"l", 'l', "../outside/file"}, {"l", 'p', .mode = 0666}}},
        {"folder over a link", NULL, {{"l", 'l', "@"}, {"l", 'd', .mode = 0777, .owner = 5}}},
        {"a link's owner", NULL, {{"l", 'l', "../outside/file", .owner = 5}}},
        {"folder swapped", "not a folder", {{"d/x", 'f'}, {"d", 'l', "@"}, {"d/file", 'f', "x"}}},
        {"removal through a link", NULL, {{"d/l", 'l', "@"}, {"d", 'f'}}},
        {"hard link", "outside the layer", {{"h", 'h', "../outside/file"}}},
        {"hard link through a link", "no file of", {{"l", 'l', "@"}, {"h", 'h', "l/file"}}},
        {"hard link to a link", NULL, {{"l", 'l', "../outside/file"}, {"h", 'h', "l", .owner = 5}}},
        {"whiteout of the parent", "no file", {{".wh...", 'f'}}},
        {"whiteout through a link", "not a folder", {{"l", 'l', "@"}, {"l/.wh.file", 'f'}}},
        {"whiteout of a link", NULL, {{"l", 'l', "@"}, {".wh.l", 'f'}}},
        {"opaque through a link", "not a folder", {{"l", 'l', "@"}, {"l/.wh..wh..opq", 'f'}}},
        {"loop", "too many", {{"l", 'l', "l"}, {"l/x", 'f'}}},
        {"owner -1", "out of range", {{"f", 'f', .mode = 04755, .owner = UINT32_MAX}}},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(site_fini) struct site site = site_make();
        scoped(free_drop) char *outside = xasprintf("%s/outside", site.dir);
        struct tarball_entry entries[countof(rows[i].entries)];
        for (size_t e = 0; e < countof(entries); e++) {
            entries[e] = rows[i].entries[e];
            entries[e].text = text_eq(entries[e].text, "@") ? outside : entries[e].text;
        }
        bool ok = unpack(&site, entries, NULL);
        assert_outside_intact(&site, rows[i].name);
        if (ok != !rows[i].refusal || (!ok && !strstr(site.err.message, rows[i].refusal)))
            fail_msg("%s: %s", rows[i].name, site.err.message ?: "accepted");
    }
}

static void test_compression_and_diff_id(void **state)
{
    scoped(buf_fini) struct buf tar = tarball_make(ENTRIES({"f", 'f', "text"}));
    for (int kind = TARBALL_PLAIN; kind <= TARBALL_ZSTD; kind++) {
        scoped(buf_fini) struct buf blob = tarball_compress(buf_slice(&tar), kind);
        scoped(site_fini) struct site good = site_make(), wrong = site_make(), cut = site_make();
        struct digest diff_id = digest_of(buf_slice(&tar));
        assert_true(unpack_bytes(&good, buf_slice(&blob), diff_id.text, NULL));
        assert_file(good.root, "f", "text");
        assert_false(unpack_bytes(&wrong, buf_slice(&blob), digest_of(SLICE("")).text, NULL));
        unit_assert_contains(wrong.err.message, diff_id.text);
        assert_false(
            unpack_bytes(&cut, (struct slice){blob.data, blob.len / 2}, diff_id.text, NULL));
    }
}

static void test_empty_layers_and_garbage(void **state)
{
    static const char zeros[1024];
    static const struct {
        struct slice blob;
        bool ok;
    } rows[] = {{{zeros, 0}, true}, {{zeros, sizeof zeros}, true}, {SLICE_INIT("<html>"), false}};
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(site_fini) struct site site = site_make();
        if (unpack_bytes(&site, rows[i].blob, digest_of(rows[i].blob).text, NULL) != rows[i].ok)
            fail_msg("row %zu: %s", i, site.err.message ?: "accepted");
    }
}

static void test_limits(void **state)
{
    scoped(free_drop) char *zeros = xcalloc(1 << 20, 1);
    const struct tarball_entry *entries = ENTRIES({"a/b/c/big", 'f', zeros, 1 << 20});
    static const struct {
        struct layer_limits limits;
        bool ok;
    } rows[] = {{{2 << 20, 4}, true}, {{2 << 20, 3}, false}, {{1 << 20, 4}, false}};
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(site_fini) struct site site = site_make();
        assert_int_equal(unpack(&site, entries, &rows[i].limits), rows[i].ok);
        assert_int_equal(site.err.code, rows[i].ok ? ERR_NONE : ERR_TOO_LARGE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_keeps_what_a_container_needs),
        cmocka_unit_test(test_whiteouts),
        cmocka_unit_test(test_leaves_out_devices_and_overlay_attributes),
        cmocka_unit_test(test_later_entries_win_and_links_work_within),
        cmocka_unit_test(test_nothing_leaves_the_root),
        cmocka_unit_test(test_compression_and_diff_id),
        cmocka_unit_test(test_empty_layers_and_garbage),
        cmocka_unit_test(test_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
