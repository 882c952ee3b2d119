#include "node/keeper/delegation.h"

#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "node/keeper/keeper.h"

#define LEAF "/knap-processes"

enum {
    MAX_FILE_BYTES = 1 << 20
};

static struct slice read_file(const char *folder, const char *name, struct buf *text)
{
    scoped(free_drop) char *path = xasprintf("%s/%s", folder, name);
    scoped(err_fini) struct err absent = {0};
    file_read(AT_FDCWD, path, MAX_FILE_BYTES, text, &absent);
    return slice_trim(buf_slice(text));
}

static bool is_ours(const char *folder)
{
    scoped(free_drop) char *control = xasprintf("%s/cgroup.subtree_control", folder);
    return access(control, W_OK) == 0 && access(folder, W_OK) == 0;
}

char *delegation_named(const char *name, struct err *err)
{
    scoped(free_drop) char *clean = path_clean(name);
    scoped(free_drop) char *folder = xasprintf(CGROUP_MOUNT "%s", clean);
    if (text_eq(clean, "/"))
        err_set(err, ERR_INVALID, "--cgroup %s is the top cgroup: name one below it", name);
    else if (!is_ours(folder))
        err_errno(err, "--cgroup %s: cannot write to %s", name, folder);
    else
        return take(folder);
    return NULL;
}

char *delegation_own(void)
{
    scoped(buf_fini) struct buf table = {0};
    scoped(buf_fini) struct buf members = {0};
    struct slice line = SLICE("");
    for (struct slice rest = read_file("/proc/self", "cgroup", &table);
         !slice_has_prefix(line, SLICE("0::")); line = slice_cut(&rest, '\n'))
        if (!rest.len)
            return NULL;
    line = slice_skip(line, strlen("0::"));
    scoped(free_drop) char *folder = xasprintf(CGROUP_MOUNT "%.*s", SLICE_ARG(line));
    /* A terminal's cgroup belongs to the user too, but is not knap's to rearrange. */
    uint64_t only;
    bool alone = slice_to_u64(read_file(folder, "cgroup.procs", &members), INT32_MAX, &only);
    return alone && is_ours(folder) ? take(folder) : NULL;
}

uint32_t delegation_lacks(const char *folder)
{
    scoped(buf_fini) struct buf text = {0};
    uint32_t lacks = KEEPER_LACKS_CPU | KEEPER_LACKS_MEMORY | KEEPER_LACKS_PIDS;
    for (struct slice rest = read_file(folder, "cgroup.controllers", &text); rest.len;) {
        struct slice name = slice_cut(&rest, ' ');
        lacks &= ~(slice_eq(name, SLICE("cpu"))      ? KEEPER_LACKS_CPU
                   : slice_eq(name, SLICE("memory")) ? KEEPER_LACKS_MEMORY
                   : slice_eq(name, SLICE("pids"))   ? KEEPER_LACKS_PIDS
                                                     : 0);
    }
    return lacks;
}

bool delegation_vacate(const char *folder, struct err *err)
{
    scoped(free_drop) char *leaf = xasprintf("%s" LEAF, folder);
    scoped(free_drop) char *door = xasprintf("%s/cgroup.procs", leaf);
    scoped(buf_fini) struct buf members = {0};
    if (!dir_make(AT_FDCWD, leaf, 0755, err) || !file_write(AT_FDCWD, door, SLICE("0"), 0, err))
        return false;
    for (struct slice rest = read_file(folder, "cgroup.procs", &members); rest.len;) {
        scoped(err_fini) struct err failure = {0};
        if (!file_write(AT_FDCWD, door, slice_cut(&rest, '\n'), 0, &failure) && errno != ESRCH)
            return err_set(err, failure.code, "%s", failure.message);
    }
    return true;
}
