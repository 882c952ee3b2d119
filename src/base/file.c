#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/text.h"

enum {
    READ_SIZE = 16 * 1024,
    OPEN_FOLDERS_MAX = 32
};

void fd_drop(int *fd)
{
    int number = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = number;
}

bool fd_write_all(int fd, struct slice data)
{
    while (data.len) {
        ssize_t written = write(fd, data.data, data.len);
        if (written < 0 && errno != EINTR)
            return false;
        data = slice_skip(data, (size_t)MAX(written, 0));
    }
    return true;
}

bool fd_read_all(int fd, size_t max, struct buf *out, struct err *err)
{
    for (size_t start = out->len; out->len - start <= max;) {
        ssize_t got = read(fd, buf_reserve(out, READ_SIZE), READ_SIZE);
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return err_errno(err, "cannot read");
        buf_commit(out, (size_t)MAX(got, 0));
    }
    return err_set(err, ERR_TOO_LARGE, "larger than the limit of %zu bytes", max);
}

bool file_read(int dir, const char *path, size_t max, struct buf *out, struct err *err)
{
    scoped(fd_drop) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return err_errno(err, "cannot open %s", path);
    return fd_read_all(fd, max, out, err) || err_wrap(err, "%s", path);
}

bool file_write(int dir, const char *path, struct slice data, mode_t mode, struct err *err)
{
    scoped(fd_drop) int fd =
        openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    return (fd >= 0 && fd_write_all(fd, data)) || err_errno(err, "cannot write %s", path);
}

bool file_replace(int dir, const char *path, struct slice data, mode_t mode, struct err *err)
{
    char suffix[9];
    random_name(suffix, sizeof suffix - 1);
    scoped(free_drop) char *draft = xasprintf("%s.%s.tmp", path, suffix);
    scoped(fd_drop) int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return err_errno(err, "cannot write %s", path);
    if (!fd_write_all(fd, data) || fsync(fd) < 0 || renameat(dir, draft, dir, path) < 0) {
        err_errno(err, "cannot write %s", path);
        unlinkat(dir, draft, 0);
        return false;
    }
    scoped(fd_drop) int folder = openat(dir, dirname(draft), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (folder >= 0 && fsync(folder) == 0) ||
           err_errno(err, "cannot sync the folder of %s", path);
}

bool dir_make(int dir, const char *path, mode_t mode, struct err *err)
{
    struct stat info;
    if (fstatat(dir, path, &info, 0) == 0)
        return S_ISDIR(info.st_mode) ||
               err_set(err, ERR_EXISTS, "%s exists and is not a folder", path);
    scoped(free_drop) char *copy = xstrdup(path);
    const char *parent = dirname(copy);
    if (errno == ENOENT && !text_eq(parent, path) && !dir_make(dir, parent, mode, err))
        return false;
    return mkdirat(dir, path, mode) == 0 || errno == EEXIST ||
           err_errno(err, "cannot make the folder %s", path);
}

/* A container chooses how deep its folders go. Those below OPEN_FOLDERS_MAX are moved up to the
 * top, where a later round removes them, so descriptors and stack stay bounded. */
struct removal {
    int top;
    dev_t device;
    bool moved;
};

static bool remove_entry(struct removal *removal, int dir, const char *name, int depth);

static bool remove_contents(struct removal *removal, int dir, int depth)
{
    int copy = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = copy < 0 ? NULL : fdopendir(copy);
    if (!listing) {
        fd_drop(&copy);
        return false;
    }
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(listing));)
        if (!text_eq(entry->d_name, ".") && !text_eq(entry->d_name, ".."))
            ok = remove_entry(removal, dir, entry->d_name, depth + 1);
    int number = errno;
    closedir(listing);
    errno = number;
    return ok;
}

static bool remove_entry(struct removal *removal, int dir, const char *name, int depth)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;
    /* Also finds a mount point, by EBUSY, before anything below it is touched. */
    if (unlinkat(dir, name, AT_REMOVEDIR) == 0)
        return true;
    if (errno != ENOTEMPTY && errno != EEXIST)
        return false;
    if (depth > OPEN_FOLDERS_MAX) {
        char fresh[33];
        random_name(fresh, sizeof fresh - 1);
        removal->moved = true;
        return renameat(dir, name, removal->top, fresh) == 0;
    }
    scoped(fd_drop) int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return false;
    if (depth == 0)
        *removal = (struct removal){.top = fd, .device = info.st_dev};
    if (info.st_dev != removal->device) {
        errno = EXDEV;
        return false;
    }
    do {
        if (depth == 0)
            removal->moved = false;
        if (!remove_contents(removal, fd, depth))
            return false;
    } while (depth == 0 && removal->moved);
    return unlinkat(dir, name, AT_REMOVEDIR) == 0;
}

bool dir_remove(int dir, const char *path, struct err *err)
{
    struct removal removal = {0};
    return remove_entry(&removal, dir, path, 0) || err_errno(err, "cannot remove %s", path);
}
