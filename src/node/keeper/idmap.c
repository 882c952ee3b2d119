#include "node/keeper/idmap.h"

#include <inttypes.h>
#include <pwd.h>
#include <sched.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "node/keeper/crun.h"
#include "node/keeper/errand.h"
#include "node/spec/strings.h"

enum {
    MAX_FILE_BYTES = 16 << 20,
    MAX_RANGES = 32,
};

/* A call of newuidmap(1) or newgidmap(1). */
struct mapping {
    struct strings args;
    uint32_t count;
};

static void mapping_fini(struct mapping *mapping)
{
    strings_fini(&mapping->args);
}

static void add_range(struct mapping *mapping, uint64_t start, uint64_t count)
{
    strings_add(&mapping->args, xasprintf("%" PRIu32, mapping->count));
    strings_add(&mapping->args, xasprintf("%" PRIu64, start));
    strings_add(&mapping->args, xasprintf("%" PRIu64, count));
    mapping->count += count;
}

/* Lines read "USER:START:COUNT", and name a user by name or by ID in both files. */
static bool plan(struct mapping *mapping, const char *program, const char *file, pid_t pid,
                 uint32_t own_id, struct err *err)
{
    const struct passwd *user = getpwuid(geteuid());
    scoped(free_drop) char *number = xasprintf("%u", geteuid());
    const char *name = user ? user->pw_name : number;
    char *path = crun_find_program(program);
    if (!path)
        return err_set(err, ERR_NOT_FOUND, "%s is not in PATH: `apt install uidmap`", program);
    strings_add(&mapping->args, path);
    strings_add(&mapping->args, xasprintf("%d", pid));
    add_range(mapping, own_id, 1);

    scoped(buf_fini) struct buf text = {0};
    scoped(err_fini) struct err absent = {0};
    file_read(AT_FDCWD, file, MAX_FILE_BYTES, &text, &absent);
    int ranges = 0;
    for (struct slice rest = buf_slice(&text); rest.len && ranges < MAX_RANGES;) {
        struct slice line = slice_trim(slice_cut(&rest, '\n')), owner = slice_cut(&line, ':');
        uint64_t start, count;
        if ((slice_eq(owner, slice_of(name)) || slice_eq(owner, slice_of(number))) &&
            slice_to_u64(slice_cut(&line, ':'), UINT32_MAX, &start) &&
            slice_to_u64(line, UINT32_MAX, &count) && count && mapping->count < INT32_MAX) {
            add_range(mapping, start, MIN(count, (uint64_t)INT32_MAX - mapping->count));
            ranges++;
        }
    }
    return ranges ||
           err_set(err, ERR_NOT_FOUND, "%s has no range for %s: see subuid(5)", file, name);
}

static bool become_mapper(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct mapping *mapping = arg;
    const char *const *args = strings_list(&mapping->args);
    execv(args[0], (char *const *)args);
    return err_errno(err, "cannot run it");
}

static bool apply(struct mapping *mapping, struct err *err)
{
    scoped(wire_fini) struct wire nothing = {0};
    return errand_run(&(struct errand_spec){.work = become_mapper, .arg = mapping}, &nothing,
                      err) ||
           err_wrap(err, "%s", strings_list(&mapping->args)[0]);
}

bool idmap_map_ranges(pid_t pid, struct id_counts *counts, struct err *err)
{
    scoped(mapping_fini) struct mapping users = {0};
    scoped(mapping_fini) struct mapping groups = {0};
    if (!plan(&users, "newuidmap", "/etc/subuid", pid, geteuid(), err) ||
        !plan(&groups, "newgidmap", "/etc/subgid", pid, getegid(), err) || !apply(&users, err) ||
        !apply(&groups, err))
        return false;
    *counts = (struct id_counts){users.count, groups.count};
    return true;
}

static bool write_map(const char *path, uint32_t inside, uint32_t outside, struct err *err)
{
    scoped(free_drop) char *line = xasprintf("%" PRIu32 " %" PRIu32 " 1", inside, outside);
    return file_write(AT_FDCWD, path, slice_of(line), 0, err);
}

bool idmap_map_own(uid_t uid, gid_t gid, bool to_root, struct err *err)
{
    return (file_write(AT_FDCWD, "/proc/self/setgroups", SLICE("deny"), 0, err) &&
            write_map("/proc/self/uid_map", to_root ? 0 : uid, uid, err) &&
            write_map("/proc/self/gid_map", to_root ? 0 : gid, gid, err)) ||
           err_wrap(err, "cannot map the IDs of a user namespace, which AppArmor may forbid");
}

uint32_t idmap_last_group(void)
{
    scoped(buf_fini) struct buf map = {0};
    scoped(err_fini) struct err no_namespaces = {0};
    if (!file_read(AT_FDCWD, "/proc/self/gid_map", MAX_FILE_BYTES, &map, &no_namespaces))
        return INT32_MAX;
    uint64_t end = 1;
    for (struct slice rest = buf_slice(&map); rest.len;) {
        struct slice line = slice_cut(&rest, '\n');
        uint64_t fields[3] = {0}; /* inside, outside, count */
        for (size_t i = 0; i < countof(fields); i++) {
            line = slice_trim(line);
            slice_to_u64(slice_cut(&line, ' '), UINT32_MAX, &fields[i]);
        }
        end = MAX(end, fields[0] + fields[2]);
    }
    return MIN(end - 1, (uint64_t)INT32_MAX);
}

bool idmap_unshare(int others, struct err *err)
{
    if (unshare(CLONE_NEWUSER | others) == 0)
        return true;
    err_errno(err, "cannot make a user namespace");
    return err_set(err, ERR_FORBIDDEN,
                   "%s: start knap serve with sudo, or allow them with the sysctls "
                   "user.max_user_namespaces and kernel.unprivileged_userns_clone",
                   err->message);
}
