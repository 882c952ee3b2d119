#include "node/keeper/space.h"

#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

#define RESERVE "reserve"

enum {
    RESERVE_BYTES = 8 << 20,
    PLENTY_BYTES = 4 * RESERVE_BYTES,
    SCARCE_BYTES = 1 << 20,
    SCARCE_INODES = 64,
};

/* Some file systems count no blocks, and some no inodes. */
static bool has_room(const struct statvfs *disk, uint64_t bytes)
{
    return (!disk->f_blocks || disk->f_bavail * disk->f_frsize >= bytes) &&
           (!disk->f_files || disk->f_favail >= SCARCE_INODES);
}

void space_balance_reserve(int keeper_dir)
{
    struct statvfs disk;
    if (fstatvfs(keeper_dir, &disk) < 0)
        return;
    if (!has_room(&disk, SCARCE_BYTES)) {
        unlinkat(keeper_dir, RESERVE, 0);
    } else if (has_room(&disk, PLENTY_BYTES)) {
        scoped(fd_drop) int fd =
            openat(keeper_dir, RESERVE, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd >= 0)
            fallocate(fd, 0, 0, RESERVE_BYTES);
    }
}

/* It looks first, since overlayfs does not fail on a full disk: it mounts the root read-only. */
char *space_for_root(const char *scratch_dir, const char *bundle, struct err *err)
{
    struct statvfs disk;
    if (statvfs(".", &disk) < 0 || has_room(&disk, SCARCE_BYTES))
        return xstrdup(scratch_dir);
    scoped(free_drop) char *path = xasprintf("%s/scratch", bundle);
    if (!dir_make(AT_FDCWD, path, 0755, err))
        return NULL;
    if (mount("tmpfs", path, "tmpfs", 0, "size=64m,mode=755") == 0)
        return take(path);
    err_errno(err, "the disk is full, and no tmpfs can stand in for it");
    return NULL;
}
