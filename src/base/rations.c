#include "base/rations.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

size_t ration_descriptors(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? MIN(limit.rlim_cur, INT32_MAX) : 1024;
}

void ration_raise_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

bool ration_descriptors_exhausted(void)
{
    scoped(fd_drop) int fd = eventfd(0, EFD_CLOEXEC);
    return fd < 0;
}

/* A container sees its own cgroup at the mount's root, whatever its path says, so a folder that is
 * absent is passed over. */
static uint64_t lowest_limit(const char *mount, struct slice cgroup, const char *file)
{
    uint64_t lowest = UINT64_MAX;
    for (;;) {
        scoped(free_drop) char *path = xasprintf("%s%.*s/%s", mount, SLICE_ARG(cgroup), file);
        scoped(buf_fini) struct buf text = {0};
        scoped(err_fini) struct err absent = {0};
        uint64_t limit;
        if (file_read(AT_FDCWD, path, 64, &text, &absent)) {
            struct slice lines = buf_slice(&text);
            if (slice_to_u64(slice_cut(&lines, '\n'), lowest, &limit))
                lowest = limit;
        }
        const char *slash = cgroup.len ? memrchr(cgroup.data, '/', cgroup.len) : NULL;
        if (!slash)
            return lowest;
        cgroup.len = (size_t)(slash - cgroup.data);
    }
}

uint64_t ration_memory_bytes(void)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    scoped(buf_fini) struct buf text = {0};
    scoped(err_fini) struct err absent = {0};
    if (!file_read(AT_FDCWD, "/proc/self/cgroup", 1 << 16, &text, &absent))
        return bytes;
    for (struct slice lines = buf_slice(&text); lines.len;) { /* ID:CONTROLLERS:PATH */
        struct slice line = slice_cut(&lines, '\n');
        slice_cut(&line, ':');
        struct slice controllers = slice_cut(&line, ':');
        uint64_t limit = UINT64_MAX;
        if (controllers.len == 0)
            limit = lowest_limit("/sys/fs/cgroup", line, "memory.max");
        else if (slice_eq(controllers, SLICE("memory")))
            limit = lowest_limit("/sys/fs/cgroup/memory", line, "memory.limit_in_bytes");
        bytes = MIN(bytes, limit);
    }
    return bytes;
}
