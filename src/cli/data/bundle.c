#include "cli/data/bundle.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/data/formats.h"
#include "image/digest.h"
#include "node/keeper/within.h"

#define MANIFEST "backup.json"

enum {
    FORMAT_VERSION = 1,
    MANIFEST_BYTES_MAX = 64 << 20,
};

static const char *const folders[] = {DATA_IMAGES "/blobs", DATA_IMAGES, DATA_STATE, DATA_SERVER};

bool bundle_begin(struct bundle *bundle, const char *path, struct err *err)
{
    if (mkdir(path, 0700) < 0)
        return errno == EEXIST ? err_set(err, ERR_EXISTS, "%s exists; name a new folder", path)
                               : err_errno(err, "cannot make the folder %s", path);
    *bundle = (struct bundle){xstrdup(path), open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                              json_object()};
    bool ok = bundle->dir >= 0 || err_errno(err, "cannot open %s", path);
    for (size_t i = 0; ok && i < countof(folders); i++)
        ok = dir_make(bundle->dir, folders[i], 0700, err);
    return ok;
}

void bundle_fini(struct bundle *bundle)
{
    scoped(err_fini) struct err ignored = {0};
    if (!bundle->files)
        return;
    if (bundle->path)
        dir_remove(AT_FDCWD, bundle->path, &ignored);
    fd_drop(&bundle->dir);
    json_decref(bundle->files);
    free(bundle->path);
}

/* Reads `from` to its end, into `to` unless that is the same, and lists what `to` then holds. */
static bool pour(struct bundle *bundle, int from, int to, const char *name, const char *expected,
                 struct err *err)
{
    scoped(hasher_fini) struct hasher hasher = {0};
    char piece[128 << 10];
    json_int_t size = 0;
    for (ssize_t got; (got = read(from, piece, sizeof piece)); size += got) {
        if (got < 0)
            return err_errno(err, "cannot read %s", name);
        if (to != from && !fd_write_all(to, (struct slice){piece, got}))
            return err_errno(err, "cannot write %s/%s", bundle->path, name);
        hasher_add(&hasher, (struct slice){piece, got});
    }
    struct digest digest = hasher_finish(&hasher);
    if (expected && !text_eq(digest.text, expected))
        return err_set(err, ERR_MALFORMED, "%s is damaged: it fails its checksum", name);
    if (fsync(to) < 0)
        return err_errno(err, "cannot write %s/%s", bundle->path, name);
    json_object_set_new(bundle->files, name,
                        json_pack("{s:I, s:s}", "size", size, "digest", digest.text));
    return true;
}

/* The server owns the source, and root reads it: a link must not lead to anything else. */
static int open_plain(int dir, const char *name, struct err *err)
{
    scoped(fd_drop) int server =
        openat(dir, DATA_SERVER, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    scoped(fd_drop) int fd =
        server < 0 ? -1
                   : open_within(server, name + sizeof DATA_SERVER, O_RDONLY | O_NONBLOCK, false);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        err_errno(err, "cannot open %s", name);
    else if (!S_ISREG(status.st_mode))
        err_set(err, ERR_INVALID, "%s is not a plain file", name);
    else
        return take_fd(fd);
    return -1;
}

bool bundle_copy(struct bundle *bundle, int from, const char *name, const char *digest,
                 struct err *err)
{
    scoped(fd_drop) int source = open_plain(from, name, err);
    if (source < 0)
        return false;
    scoped(fd_drop) int copy =
        openat(bundle->dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return copy >= 0 ? pour(bundle, source, copy, name, digest, err)
                     : err_errno(err, "cannot write %s/%s", bundle->path, name);
}

bool bundle_adopt(struct bundle *bundle, const char *name, struct err *err)
{
    scoped(fd_drop) int fd = open_plain(bundle->dir, name, err);
    return fd >= 0 && pour(bundle, fd, fd, name, NULL, err);
}

static bool sync_folder(const struct bundle *bundle, const char *name, struct err *err)
{
    scoped(fd_drop) int fd = openat(bundle->dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && fsync(fd) == 0) || err_errno(err, "cannot sync %s/%s", bundle->path, name);
}

bool bundle_sync(struct bundle *bundle, struct err *err)
{
    for (size_t i = 0; i < countof(folders); i++)
        if (!sync_folder(bundle, folders[i], err))
            return false;
    return true;
}

json_t *bundle_seal(struct bundle *bundle, int64_t taken_ms, struct err *err)
{
    json_auto_t *manifest =
        json_pack("{s:i, s:s, s:s, s:O}", "format", FORMAT_VERSION, "knap", KNAP_VERSION, "taken",
                  time_format(taken_ms).text, "files", bundle->files);
    scoped(free_drop) char *text = obj_dump(manifest);
    if (!bundle_sync(bundle, err) ||
        !file_replace(bundle->dir, MANIFEST, slice_of(text), 0600, err) ||
        !sync_folder(bundle, "..", err))
        return NULL;
    free(take(bundle->path));
    return take(manifest);
}

static bool lists_own_files(const json_t *files)
{
    obj_each_key(name, files)
        if (!text_has_prefix(name, DATA_SERVER "/") || strstr(name, "..") ||
            !digest_valid(obj_str(json_object_get(files, name), "digest")))
            return false;
    return json_object_get(files, DATA_OBJECTS);
}

json_t *bundle_read_manifest(const char *path, struct err *err)
{
    scoped(free_drop) char *file = xasprintf("%s/" MANIFEST, path);
    scoped(buf_fini) struct buf text = {0};
    if (!file_read(AT_FDCWD, file, MANIFEST_BYTES_MAX, &text, err)) {
        if (err->code == ERR_NOT_FOUND)
            err_wrap(err, "%s is no backup, or an unfinished one", path);
        return NULL;
    }
    json_auto_t *manifest = obj_parse(buf_slice(&text), err);
    long long version = obj_int(manifest, "format", 0);
    if (version > FORMAT_VERSION)
        err_set(err, ERR_UNSUPPORTED,
                "%s has format %lld, but this knap reads up to %d; run a newer knap", path, version,
                FORMAT_VERSION);
    else if (version < 1 || !lists_own_files(obj_get(manifest, "files")))
        err_set(err, ERR_MALFORMED, "%s is damaged", file);
    else
        return take(manifest);
    return NULL;
}
