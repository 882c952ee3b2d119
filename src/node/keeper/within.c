#include "node/keeper/within.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

int open_within(int dir, const char *path, int flags, bool as_root)
{
    struct open_how how = {
        .flags = flags | O_CLOEXEC,
        .resolve = (as_root ? RESOLVE_IN_ROOT : RESOLVE_BENEATH) | RESOLVE_NO_MAGICLINKS,
    };
    /* A mount or a rename anywhere on the machine makes a lookup with ".." fail with EAGAIN. */
    for (int tries = 1;; tries++) {
        int fd = syscall(SYS_openat2, dir, path, &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN || tries == 100)
            return fd;
    }
}
