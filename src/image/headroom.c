#include "image/headroom.h"

#include <sys/statvfs.h>

enum {
    STEP_BYTES = 1 << 20,
    HEADROOM_BYTES = 256 << 20,
    HEADROOM_INODES = 10000,
    HEADROOM_SHARE = 20,
};

bool headroom_check(int fd, int64_t so_far, size_t size, struct err *err)
{
    struct statvfs disk;
    if (so_far % STEP_BYTES + size < STEP_BYTES || fstatvfs(fd, &disk) < 0)
        return true;
    uint64_t kept = MIN(disk.f_blocks * disk.f_frsize / HEADROOM_SHARE, HEADROOM_BYTES);
    uint64_t kept_inodes = MIN(disk.f_files / HEADROOM_SHARE, HEADROOM_INODES);
    return (disk.f_bavail * disk.f_frsize >= kept && disk.f_favail >= kept_inodes) ||
           err_set(err, ERR_SYSTEM,
                   "the image needs more than the disk can spare (make room, for example with "
                   "`knap image rm`)");
}
