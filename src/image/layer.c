/* This runs as root on an archive that anyone may have made, so libarchive only parses it. Each
 * entry is made by one name in a folder that the kernel resolved with the layer as its root
 * (openat2's RESOLVE_IN_ROOT), and no call follows a symbolic link at that name. Links that are
 * absolute or full of ".." thus work as they do in the container, and lead nowhere else.
 *
 * Whiteouts are those of the OCI image spec's layer.md, and their overlayfs form is in the kernel's
 * Documentation/filesystems/overlayfs.rst. */
#include "image/layer.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "image/headroom.h"
#include "image/tar.h"

#define WHITEOUT_PREFIX ".wh."
#define RESERVED_PREFIX ".wh..wh."
#define OPAQUE_MARK ".wh..wh..opq"

enum {
    /* Up to here entries are synced one by one. Past it the whole file system is, which is quicker
     * for a large layer but also waits for what others have written. */
    FEW_ENTRIES = 64,
    RESOLVE_TRIES = 100,
    MAX_DEPTH = 256,
    ENTRY_BYTES = 4096, /* what even the smallest file or folder may take of the disk */
};

static const struct layer_limits default_limits = {
    .max_bytes = INT64_C(256) << 30,
    .max_entries = 4000000,
};

struct unpack {
    int root;
    struct tar *tar;
    const struct layer_limits *limits;
    int64_t bytes, written, entries;

    /* The folder that is being filled. Leaving it puts its time back. */
    int folder;
    char *folder_path;
    struct timespec folder_mtime;
};

static void unpack_fini(struct unpack *u)
{
    tar_drop(&u->tar);
    fd_drop(&u->folder);
    free(u->folder_path);
}

static int open_in_root(const struct unpack *u, struct slice path)
{
    scoped(free_drop) char *text = path.len ? slice_dup(path) : xstrdup(".");
    struct open_how how = {
        .flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV,
    };
    /* EAGAIN: a rename or mount anywhere on the machine fell into the resolving of a "..". */
    long fd = -1;
    for (int i = 0; i < RESOLVE_TRIES; i++) {
        fd = syscall(SYS_openat2, u->root, text, &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN)
            break;
    }
    return (int)fd;
}

/* Splits a clean path into its folder, which is returned, and its last name. */
static struct slice split_path(const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    return (struct slice){path, slash ? (size_t)(slash - path) : 0};
}

static bool count_written(struct unpack *u, size_t size, struct err *err)
{
    int64_t so_far = u->written;
    u->written += (int64_t)size;
    return headroom_check(u->root, so_far, size, err);
}

static bool count_entry(struct unpack *u, struct err *err)
{
    if (++u->entries > u->limits->max_entries)
        return err_set(err, ERR_TOO_LARGE, "the layer has more than %" PRId64 " entries",
                       u->limits->max_entries);
    return count_written(u, ENTRY_BYTES, err);
}

static bool settle(const struct unpack *u, int fd, struct err *err)
{
    return u->entries > FEW_ENTRIES || fsync(fd) == 0 || err_errno(err, "cannot sync");
}

static bool set_opaque(int folder, struct err *err)
{
    /* A user namespace may set only the second, which overlayfs reads with "userxattr". */
    return fsetxattr(folder, "trusted.overlay.opaque", "y", 1, 0) == 0 ||
           (errno == EPERM && fsetxattr(folder, "user.overlay.opaque", "y", 1, 0) == 0) ||
           err_errno(err, "cannot mark a folder as opaque (the data folder needs a file system "
                          "with extended attributes, such as ext4, XFS or Btrfs)");
}

static int open_child_folder(int parent, const char *name, struct err *err)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        err_errno(err, "cannot open the folder %s", name);
    return fd;
}

/* A later entry replaces an earlier one of the same name. */
static bool clear_name(int parent, const char *name, struct err *err)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return true;
    return errno == EISDIR ? dir_remove(parent, name, err) : err_errno(err, "cannot replace it");
}

/* Opens the folder `name`, made if need be. One that takes a whiteout's place hides what the
 * whiteout hid. A folder that is only `implied` by a path takes the place of nothing else. */
static int make_folder(int parent, const char *name, bool implied, struct err *err)
{
    struct stat st;
    bool exists = fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && S_ISDIR(st.st_mode))
        return open_child_folder(parent, name, err);
    bool whiteout = exists && S_ISCHR(st.st_mode);
    if (exists && implied && !whiteout) {
        err_set(err, ERR_INVALID, "%s is not a folder of this layer", name);
        return -1;
    }
    if (!clear_name(parent, name, err))
        return -1;
    if (mkdirat(parent, name, 0700) < 0) {
        err_errno(err, "cannot make the folder %s", name);
        return -1;
    }
    scoped(fd_drop) int fd = open_child_folder(parent, name, err);
    if (fd < 0 || (whiteout && !set_opaque(fd, err)))
        return -1;
    if (fchown(fd, 0, 0) < 0 || fchmod(fd, 0755) < 0) {
        err_errno(err, "cannot set the owner and mode of %s", name);
        return -1;
    }
    return take_fd(fd);
}

/* Like mkdir -p, since an archive need not list the folders that hold its entries. */
static int open_or_make_folder(struct unpack *u, struct slice path, int depth, struct err *err)
{
    int fd = open_in_root(u, path);
    if (fd >= 0)
        return fd;
    if (errno == ELOOP || depth == MAX_DEPTH) {
        err_set(err, ERR_INVALID, "its path has too many folders or symbolic links");
        return -1;
    }
    if (!path.len || (errno != ENOENT && errno != ENOTDIR)) {
        err_errno(err, "cannot open its folder");
        return -1;
    }
    scoped(free_drop) char *text = slice_dup(path);
    const char *name = NULL;
    scoped(fd_drop) int parent = open_or_make_folder(u, split_path(text, &name), depth + 1, err);
    if (parent < 0 || !count_entry(u, err))
        return -1;
    scoped(fd_drop) int made = make_folder(parent, name, true, err);
    return made >= 0 && settle(u, parent, err) ? take_fd(made) : -1;
}

static bool leave_folder(struct unpack *u, struct err *err)
{
    scoped(fd_drop) int folder = take_fd(u->folder);
    if (folder < 0)
        return true;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, u->folder_mtime};
    if (futimens(folder, times) < 0)
        return err_errno(err, "cannot set the time of the folder %s", u->folder_path);
    return settle(u, folder, err);
}

static bool enter_folder(struct unpack *u, struct slice path, struct err *err)
{
    if (u->folder >= 0 && slice_eq(path, slice_of(u->folder_path)))
        return true;
    if (!leave_folder(u, err))
        return false;
    free(u->folder_path);
    u->folder_path = slice_dup(path);
    u->folder = open_or_make_folder(u, path, 0, err);
    if (u->folder < 0)
        return false;
    struct stat st;
    if (fstat(u->folder, &st) < 0)
        return err_errno(err, "cannot examine its folder");
    u->folder_mtime = st.st_mtim;
    return true;
}

/* Any other attribute could steer overlayfs, the host's security modules or its access lists. */
static bool attribute_allowed(const char *name)
{
    return text_eq(name, "security.capability") ||
           (text_has_prefix(name, "user.") && !text_has_prefix(name, "user.overlay."));
}

static bool set_attributes(int fd, struct archive_entry *entry, struct err *err)
{
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    libarchive.entry_xattr_reset(entry);
    while (libarchive.entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
        if (!attribute_allowed(name) || fsetxattr(fd, name, value, size, 0) == 0)
            continue;
        if (errno != ENOTSUP || !text_has_prefix(name, "user."))
            return err_errno(err, "cannot set the attribute %s", name);
    }
    return true;
}

/* `name` was made for `entry` a moment ago, so it is a symbolic link only if the entry is one. The
 * owner comes first, since a change of owner clears set-id bits and capabilities. */
static bool set_metadata(int folder, const char *name, struct archive_entry *entry, struct err *err)
{
    int64_t uid = libarchive.entry_uid(entry), gid = libarchive.entry_gid(entry);
    if (uid < 0 || gid < 0 || uid >= UINT32_MAX || gid >= UINT32_MAX)
        return err_set(err, ERR_INVALID, "the owner %" PRId64 ":%" PRId64 " is out of range", uid,
                       gid);
    mode_t mode = libarchive.entry_perm(entry);
    if (fchownat(folder, name, (uid_t)uid, (gid_t)gid, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno != EINVAL)
            return err_errno(err, "cannot set its owner to %" PRId64 ":%" PRId64, uid, gid);
        /* This user namespace has no such ID. The entry stays root's, and must not grant that. */
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
    }
    if (libarchive.entry_filetype(entry) != AE_IFLNK && fchmodat(folder, name, mode, 0) < 0)
        return err_errno(err, "cannot set its mode");
    struct timespec mtime = {libarchive.entry_mtime(entry), libarchive.entry_mtime_nsec(entry)};
    struct timespec times[] = {mtime, mtime};
    return utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW) == 0 ||
           err_errno(err, "cannot set its time");
}

static bool write_contents(struct unpack *u, int fd, int64_t size, struct err *err)
{
    int64_t end = 0;
    for (;;) {
        struct slice piece;
        int64_t offset = 0;
        if (!tar_read(u->tar, &piece, &offset, err))
            return false;
        if (!piece.len)
            break;
        if (offset < 0 || offset > size - (int64_t)piece.len)
            return err_set(err, ERR_MALFORMED, "it has data beyond its size");
        if (!count_written(u, piece.len, err))
            return false;
        if ((offset != end && lseek(fd, offset, SEEK_SET) < 0) || !fd_write_all(fd, piece))
            return err_errno(err, "cannot write it");
        end = offset + (int64_t)piece.len;
    }
    return end == size || ftruncate(fd, size) == 0 || err_errno(err, "cannot set its size");
}

static bool add_file(struct unpack *u, const char *name, struct archive_entry *entry,
                     struct err *err)
{
    int64_t size = libarchive.entry_size(entry);
    if (size < 0 || size > u->limits->max_bytes - u->bytes)
        return err_set(err, ERR_TOO_LARGE,
                       "the layer's files exceed the limit of %" PRId64 " bytes",
                       u->limits->max_bytes);
    u->bytes += size;
    scoped(fd_drop) int fd = openat(u->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_errno(err, "cannot create it");
    return write_contents(u, fd, size, err) && set_metadata(u->folder, name, entry, err) &&
           set_attributes(fd, entry, err) && settle(u, fd, err);
}

static bool add_folder(struct unpack *u, const char *name, struct archive_entry *entry,
                       struct err *err)
{
    scoped(fd_drop) int fd = make_folder(u->folder, name, false, err);
    return fd >= 0 && set_metadata(u->folder, name, entry, err) && set_attributes(fd, entry, err) &&
           settle(u, fd, err);
}

static bool add_hard_link(struct unpack *u, const char *name, const char *target, struct err *err)
{
    scoped(free_drop) char *path = tar_clean_path(target);
    if (!path)
        return err_set(err, ERR_INVALID, "it is a hard link to %s, outside the layer", target);
    const char *target_name = NULL;
    scoped(fd_drop) int target_folder = open_in_root(u, split_path(path, &target_name));
    if (target_folder >= 0 && linkat(target_folder, target_name, u->folder, name, 0) == 0)
        return true;
    if (errno == ENOENT || errno == ENOTDIR || errno == EPERM)
        return err_set(err, ERR_INVALID, "it is a hard link to %s, which is no file of this layer",
                       target);
    return err_errno(err, "cannot link it to %s", target);
}

/* A whiteout is about the layers below: it never removes an entry of its own layer. */
static bool add_whiteout(struct unpack *u, const char *mark, struct err *err)
{
    if (text_eq(mark, OPAQUE_MARK))
        return set_opaque(u->folder, err);
    if (text_has_prefix(mark, RESERVED_PREFIX))
        return true;
    const char *name = mark + strlen(WHITEOUT_PREFIX);
    if (!*name || text_eq(name, ".") || text_eq(name, ".."))
        return err_set(err, ERR_INVALID, "it is a whiteout of no file");

    struct stat st;
    if (fstatat(u->folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return mknodat(u->folder, name, S_IFCHR, 0) == 0 ||
               err_errno(err, "cannot make a whiteout");
    if (!S_ISDIR(st.st_mode))
        return true;
    scoped(fd_drop) int fd = open_child_folder(u->folder, name, err);
    return fd >= 0 && set_opaque(fd, err) && settle(u, fd, err);
}

static bool add_named(struct unpack *u, const char *name, struct archive_entry *entry,
                      struct err *err)
{
    if (text_has_prefix(name, WHITEOUT_PREFIX))
        return add_whiteout(u, name, err);
    const char *hard_link = libarchive.entry_hardlink(entry);
    mode_t type = libarchive.entry_filetype(entry);
    if (type == AE_IFDIR && !hard_link)
        return add_folder(u, name, entry, err);
    if (!clear_name(u->folder, name, err))
        return false;
    if (hard_link)
        return add_hard_link(u, name, hard_link, err);

    switch (type) {
    case AE_IFREG:
        return add_file(u, name, entry, err);
    case AE_IFLNK:
        if (text_empty(libarchive.entry_symlink(entry)))
            return err_set(err, ERR_MALFORMED, "it is a symbolic link to nothing");
        if (symlinkat(libarchive.entry_symlink(entry), u->folder, name) < 0)
            return err_errno(err, "cannot make the symbolic link");
        return set_metadata(u->folder, name, entry, err);
    case AE_IFIFO:
        if (mkfifoat(u->folder, name, 0600) < 0)
            return err_errno(err, "cannot make the pipe");
        return set_metadata(u->folder, name, entry, err);
    default:
        return true; /* a device node: the runtime gives a container the ones it may have */
    }
}

static bool add_entry(struct unpack *u, struct archive_entry *entry, struct err *err)
{
    scoped(free_drop) char *path = tar_clean_path(libarchive.entry_pathname(entry));
    if (!path)
        return err_set(err, ERR_INVALID, "its path leads out of the layer");
    if (strlen(path) >= PATH_MAX)
        return err_set(err, ERR_INVALID, "its path is too long");
    if (!count_entry(u, err))
        return false;
    if (!*path)
        return true; /* the root's owner and mode are the caller's */
    const char *name = NULL;
    return enter_folder(u, split_path(path, &name), err) && add_named(u, name, entry, err);
}

static bool sync_rest(struct unpack *u, struct err *err)
{
    if (!leave_folder(u, err))
        return false;
    if (u->entries <= FEW_ENTRIES)
        return true;
    scoped(fd_drop) int root = open_in_root(u, SLICE(""));
    return (root >= 0 && syncfs(root) == 0) || err_errno(err, "cannot sync the layer");
}

bool layer_unpack(int blob, int root, const char *diff_id, const struct layer_limits *limits,
                  struct err *err)
{
    scoped(unpack_fini) struct unpack u = {
        .root = root,
        .limits = limits ?: &default_limits,
        .folder = -1,
    };
    struct tar_source source = {
        .fd = blob,
        .stop_fd = -1,
        .stall_ms = -1,
        .max_bytes = u.limits->max_bytes,
        .hash = true,
    };
    u.tar = tar_open(&source, err);
    if (!u.tar)
        return false;

    for (;;) {
        struct archive_entry *entry = NULL;
        if (!tar_next(u.tar, &entry, err))
            return false;
        if (!entry)
            break;
        if (!add_entry(&u, entry, err))
            return err_wrap(err, "entry %.200s", libarchive.entry_pathname(entry));
    }

    struct digest digest;
    if (!tar_finish(u.tar, &digest, err))
        return false;
    if (!text_eq(digest.text, diff_id))
        return err_set(err, ERR_INVALID,
                       "the layer's contents have the digest %s, but the image's config says %s; "
                       "build the image again",
                       digest.text, diff_id);
    return sync_rest(&u, err);
}
