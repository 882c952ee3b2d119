/* knap manages cgroups itself, with crun's manager off, because moving a process into one waits for
 * an RCU grace period: most of the time that a plain `crun run` takes. Two ways in avoid the wait:
 * on v1 a thread that moves itself, and on v2 a child that is born there.
 *
 * On v1 the tree lies below the cgroup that knap was started in, whose limits thus apply. On v2 a
 * cgroup with processes cannot have limited children, so it lies at the top, or in a cgroup that is
 * delegated to knap. Without root and without such a one, there is no tree. */
#include "node/keeper/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "node/keeper/delegation.h"
#include "node/keeper/devices.h"

#define MOUNT CGROUP_MOUNT

enum {
    CPU_PERIOD_US = 100000,
    DEFAULT_PIDS = 16384,
    MAX_FILE_BYTES = 4 << 20,
    REMOVE_PATIENCE_MS = 20000,
};

static const char *const controller_names[CGROUP_CONTROLLERS] = {
    [CGROUP_CPU] = "cpu",   [CGROUP_CPUACCT] = "cpuacct", [CGROUP_MEMORY] = "memory",
    [CGROUP_PIDS] = "pids", [CGROUP_DEVICES] = "devices",
};

static bool has(const struct cgroup_tree *tree, enum keeper_lack what)
{
    return !(tree->lacks & what);
}

static int hierarchy_count(const struct cgroup_tree *tree)
{
    if (!has(tree, KEEPER_LACKS_CGROUPS))
        return 0;
    return tree->unified ? 1 : CGROUP_CONTROLLERS;
}

/* Those that may have to be removed. Go down from this, so that frozen processes are met first. */
static int root_count(const struct cgroup_tree *tree)
{
    if (!has(tree, KEEPER_LACKS_CGROUPS))
        return 0;
    return tree->unified ? 1 : CGROUP_ROOTS - !tree->roots[CGROUP_FREEZER];
}

printf_like(5, 6) static bool put(const char *root, const char *cgroup, const char *file,
                                  struct err *err, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *value = xvasprintf(fmt, args);
    va_end(args);
    scoped(free_drop) char *path = xasprintf("%s/%s/%s", root, cgroup, file);
    scoped(fd_drop) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return (fd >= 0 && fd_write_all(fd, slice_of(value))) ||
           err_errno(err, "cannot write %s to %s", value, path);
}

/* The number on the line that begins with `key`, or with no key the file's only one. */
static bool get(const char *root, const char *cgroup, const char *file, const char *key,
                int64_t *value)
{
    if (!root)
        return false;
    scoped(free_drop) char *path = xasprintf("%s/%s/%s", root, cgroup, file);
    scoped(buf_fini) struct buf text = {0};
    scoped(err_fini) struct err err = {0};
    if (!file_read(AT_FDCWD, path, MAX_FILE_BYTES, &text, &err))
        return false;
    for (struct slice rest = buf_slice(&text); rest.len;) {
        struct slice line = slice_cut(&rest, '\n');
        uint64_t number;
        if ((!key || slice_eq(slice_cut(&line, ' '), slice_of(key))) &&
            slice_to_u64(line, INT64_MAX, &number)) {
            *value = number;
            return true;
        }
    }
    return false;
}

/* The tree */

/* From /proc/self/cgroup, whose lines read "4:cpu,cpuacct:/path". */
static struct slice own_cgroup(struct slice table, const char *controller)
{
    while (table.len) {
        struct slice line = slice_cut(&table, '\n');
        slice_cut(&line, ':');
        for (struct slice names = slice_cut(&line, ':'); names.len;)
            if (slice_eq(slice_cut(&names, ','), slice_of(controller)))
                return line.len > 1 ? line : SLICE("");
    }
    return SLICE("");
}

static char *find_v1_root(struct slice table, const char *controller, const char *name)
{
    scoped(free_drop) char *own =
        xasprintf(MOUNT "/%s%.*s", controller, SLICE_ARG(own_cgroup(table, controller)));
    /* In a container, the mount may begin at that cgroup already. */
    return access(own, F_OK) == 0 ? xasprintf("%s/%s", own, name)
                                  : xasprintf(MOUNT "/%s/%s", controller, name);
}

static bool is_mounted(const char *path, long type)
{
    struct statfs fs;
    return statfs(path, &fs) == 0 && fs.f_type == type;
}

bool cgroup_tree_find(struct cgroup_tree *tree, uint32_t instance, const char *parent,
                      struct err *err)
{
    *tree = (struct cgroup_tree){.unified = is_mounted(MOUNT, CGROUP2_SUPER_MAGIC),
                                 .rootless = geteuid() != 0};
    snprintf(tree->name, sizeof tree->name, "knap-%08x", instance);
    scoped(free_drop) char *home = NULL;
    if (tree->unified && parent && !(home = delegation_named(parent, err)))
        return false;
    if (tree->unified && !parent && tree->rootless)
        home = delegation_own();
    tree->delegated = home;
    if (home) {
        tree->lacks = delegation_lacks(home);
    } else if (tree->rootless) {
        tree->lacks =
            KEEPER_LACKS_CGROUPS | KEEPER_LACKS_CPU | KEEPER_LACKS_MEMORY | KEEPER_LACKS_PIDS;
        return true;
    }
    scoped(buf_fini) struct buf table = {0};
    if (!file_read(AT_FDCWD, "/proc/self/cgroup", MAX_FILE_BYTES, &table, err))
        return false;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        scoped(free_drop) char *mount = xasprintf(MOUNT "/%s", controller_names[i]);
        if (tree->unified)
            tree->roots[i] = xasprintf("%s/%s", home ?: MOUNT, tree->name);
        else if (is_mounted(mount, CGROUP_SUPER_MAGIC))
            tree->roots[i] = find_v1_root(buf_slice(&table), controller_names[i], tree->name);
        else
            return err_set(err, ERR_UNSUPPORTED,
                           "no cgroup file system is at %s: mount cgroup2 on " MOUNT, mount);
    }
    if (tree->unified)
        return true;
    scoped(free_drop) char *granted = xasprintf("devices-%s", tree->name);
    tree->roots[CGROUP_GRANTED] = find_v1_root(buf_slice(&table), "devices", granted);
    if (is_mounted(MOUNT "/freezer", CGROUP_SUPER_MAGIC))
        tree->roots[CGROUP_FREEZER] = find_v1_root(buf_slice(&table), "freezer", tree->name);
    return true;
}

void cgroup_tree_fini(struct cgroup_tree *tree)
{
    for (int i = 0; i < CGROUP_ROOTS; i++)
        free(take(tree->roots[i]));
}

static bool make(const struct cgroup_tree *tree, const char *cgroup, struct err *err)
{
    for (int i = 0; i < hierarchy_count(tree); i++) {
        scoped(free_drop) char *path = xasprintf("%s/%s", tree->roots[i], cgroup);
        if (mkdir(path, 0755) < 0 && errno != EEXIST)
            return err_errno(err, "cannot make the cgroup %s", path);
    }
    return true;
}

static bool delegate(const struct cgroup_tree *tree, const char *cgroup, struct err *err)
{
    return put(tree->roots[0], cgroup, "cgroup.subtree_control", err, "%s %s %s",
               has(tree, KEEPER_LACKS_CPU) ? "+cpu" : "",
               has(tree, KEEPER_LACKS_MEMORY) ? "+memory" : "",
               has(tree, KEEPER_LACKS_PIDS) ? "+pids" : "");
}

/* Kubernetes' conversions: 1024 shares to a core, mapped linearly onto v2's weights. */
static bool weigh_cpu(const struct cgroup_tree *tree, const char *cgroup, int64_t shares,
                      struct err *err)
{
    const char *root = tree->roots[CGROUP_CPU];
    if (!has(tree, KEEPER_LACKS_CPU))
        return true;
    shares = MIN(MAX(shares, 2), 262144);
    if (tree->unified)
        return put(root, cgroup, "cpu.weight", err, "%" PRId64, 1 + (shares - 2) * 9999 / 262142);
    return put(root, cgroup, "cpu.shares", err, "%" PRId64, shares);
}

bool cgroup_tree_make(const struct cgroup_tree *tree, const char *record, struct err *err)
{
    scoped(buf_fini) struct buf places = {0};
    for (int i = root_count(tree); i--;)
        buf_printf(&places, "%s\n", tree->roots[i]);
    if (!file_write(AT_FDCWD, record, buf_slice(&places), 0600, err) || !make(tree, "", err))
        return false;
    if (!has(tree, KEEPER_LACKS_CGROUPS))
        return true;
    scoped(free_drop) char *above = xasprintf("%s/..", tree->roots[0]);
    if (tree->delegated && !delegation_vacate(above, err))
        return false;
    if (tree->unified && (!delegate(tree, "..", err) || !delegate(tree, ".", err)))
        return err_set(err, err->code,
                       "%s: the cgroup above must offer the cpu, memory and pids controllers, and "
                       "inside a container it must hold no process",
                       err->message);
    /* As under the kubelet, the pods together weigh as much as one process on every core. */
    return weigh_cpu(tree, ".", sysconf(_SC_NPROCESSORS_ONLN) * 1024, err) &&
           (tree->rootless || (tree->unified ? devices_restrict_v2 : devices_restrict_v1)(
                                  tree->roots[CGROUP_DEVICES], SLICE(""), err));
}

/* Removal */

static void kill_members(const char *path)
{
    scoped(err_fini) struct err ignored = {0};
    if (put(path, ".", "cgroup.kill", &ignored, "1"))
        return;
    scoped(free_drop) char *procs = xasprintf("%s/cgroup.procs", path);
    scoped(buf_fini) struct buf text = {0};
    file_read(AT_FDCWD, procs, MAX_FILE_BYTES, &text, &ignored);
    for (struct slice rest = buf_slice(&text); rest.len;) {
        uint64_t pid;
        if (slice_to_u64(slice_cut(&rest, '\n'), INT32_MAX, &pid) && pid > 0)
            kill(pid, SIGKILL);
    }
    put(path, ".", "freezer.state", &ignored, "THAWED");
}

/* One attempt, which kills what is in the way. On failure errno says why. */
static bool try_remove(const char *path)
{
    if (rmdir(path) == 0 || errno == ENOENT)
        return true;
    kill_members(path);
    DIR *dir = opendir(path);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (entry->d_type != DT_DIR || text_eq(entry->d_name, ".") || text_eq(entry->d_name, ".."))
            continue;
        scoped(free_drop) char *child = xasprintf("%s/%s", path, entry->d_name);
        try_remove(child);
    }
    if (dir)
        closedir(dir);
    return rmdir(path) == 0 || errno == ENOENT;
}

static bool remove_path(const char *path, struct err *err)
{
    for (int waited_ms = 0, pause_ms = 1; !try_remove(path); pause_ms = MIN(pause_ms * 2, 64)) {
        if (errno != EBUSY || waited_ms > REMOVE_PATIENCE_MS)
            return err_errno(err, "cannot remove the cgroup %s", path);
        usleep(pause_ms * 1000);
        waited_ms += pause_ms;
        /* The last process of a PID namespace waits until the others have been reaped. */
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    }
    return true;
}

bool cgroup_remove(const struct cgroup_tree *tree, const char *cgroup, struct err *err)
{
    for (int i = root_count(tree); i--;) {
        scoped(free_drop) char *path = xasprintf("%s/%s", tree->roots[i], cgroup);
        if (!remove_path(path, err))
            return false;
    }
    return true;
}

bool cgroup_tree_remove(const struct cgroup_tree *tree, const char *record, struct err *err)
{
    scoped(buf_fini) struct buf places = {0};
    scoped(err_fini) struct err absent = {0};
    file_read(AT_FDCWD, record, MAX_FILE_BYTES, &places, &absent);
    for (struct slice rest = buf_slice(&places); rest.len;) {
        scoped(free_drop) char *path = slice_dup(slice_cut(&rest, '\n'));
        /* The record of a copied data folder names another instance's tree. */
        if (text_has_prefix(path, MOUNT "/") && text_has_suffix(path, tree->name) &&
            !remove_path(path, err))
            return false;
    }
    unlink(record);
    return cgroup_remove(tree, "", err);
}

/* Containers */

char *cgroup_of_pod(const char *uid)
{
    return xasprintf("pod-%s", uid); /* the prefix keeps it apart from the kernel's files */
}

bool cgroup_limit_cpu(const struct cgroup_tree *tree, const char *cgroup, int64_t milli,
                      struct err *err)
{
    int64_t quota_us = MAX(milli * CPU_PERIOD_US / 1000, 1000); /* the kernel's least */
    const char *file = tree->unified ? "cpu.max" : "cpu.cfs_quota_us";
    return !milli || !has(tree, KEEPER_LACKS_CPU) ||
           put(tree->roots[CGROUP_CPU], cgroup, file, err, "%" PRId64, quota_us);
}

static bool limit_memory(const struct cgroup_tree *tree, const char *cgroup, int64_t bytes,
                         struct err *err)
{
    const char *root = tree->roots[CGROUP_MEMORY];
    if (!has(tree, KEEPER_LACKS_MEMORY))
        return true;
    if (tree->unified && !put(root, cgroup, "memory.oom.group", err, "1"))
        return false;
    if (!bytes)
        return true;
    if (!put(root, cgroup, tree->unified ? "memory.max" : "memory.limit_in_bytes", err, "%" PRId64,
             bytes))
        return false;
    /* Swap would make the limit soft. A kernel that does not account for it lacks these files. */
    scoped(err_fini) struct err absent = {0};
    cgroup_allow_swap(tree, cgroup, false);
    if (!tree->unified)
        put(root, cgroup, "memory.memsw.limit_in_bytes", &absent, "%" PRId64, bytes);
    return true;
}

static char *pod_of(const char *cgroup)
{
    return xmemdup(cgroup, strcspn(cgroup, "/"));
}

bool cgroup_make(const struct cgroup_tree *tree, const char *cgroup,
                 const struct keeper_container_spec *spec, int64_t pod_request_milli,
                 struct err *err)
{
    if (!has(tree, KEEPER_LACKS_CGROUPS))
        return true;
    scoped(free_drop) char *pod = pod_of(cgroup);
    return make(tree, pod, err) && (!tree->unified || delegate(tree, pod, err)) &&
           weigh_cpu(tree, pod, pod_request_milli * 1024 / 1000, err) && make(tree, cgroup, err) &&
           weigh_cpu(tree, cgroup, spec->cpu_request_milli * 1024 / 1000, err) &&
           cgroup_limit_cpu(tree, cgroup, spec->cpu_limit_milli, err) &&
           limit_memory(tree, cgroup, spec->memory_limit_bytes, err) &&
           (!has(tree, KEEPER_LACKS_PIDS) || put(tree->roots[CGROUP_PIDS], cgroup, "pids.max", err,
                                                 "%" PRId64, spec->pids_limit ?: DEFAULT_PIDS));
}

/* On v1 the processes are one level below the rules, where no capability lets them widen those. */
bool cgroup_grant(const struct cgroup_tree *tree, const char *cgroup, struct slice rules,
                  struct err *err)
{
    if (tree->rootless)
        return true;
    const char *root = tree->roots[tree->unified ? CGROUP_DEVICES : CGROUP_GRANTED];
    scoped(free_drop) char *path = xasprintf("%s/%s", root, cgroup);
    if (tree->unified)
        return devices_restrict_v2(path, rules, err);
    scoped(free_drop) char *inner = xasprintf("%s/inner", path);
    return dir_make(AT_FDCWD, path, 0755, err) && devices_restrict_v1(path, rules, err) &&
           dir_make(AT_FDCWD, inner, 0755, err);
}

static bool continue_in_child(const char *root, const char *cgroup, struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/%s", root, cgroup);
    scoped(fd_drop) int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct clone_args args = {.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = dir};
    pid_t child = dir < 0 ? -1 : syscall(SYS_clone3, &args, sizeof args);
    if (child <= 0)
        return child == 0 || err_errno(err, "cannot start a process in the cgroup %s", path);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

static bool enter_freezer(const char *root, const char *cgroup, struct err *err)
{
    scoped(free_drop) char *pod = pod_of(cgroup);
    scoped(free_drop) char *path = xasprintf("%s/%s", root, pod);
    return dir_make(AT_FDCWD, path, 0755, err) && put(root, pod, "tasks", err, "0");
}

bool cgroup_enter(const struct cgroup_tree *tree, const char *cgroup, struct cgroup_traits traits,
                  struct err *err)
{
    if (!has(tree, KEEPER_LACKS_CGROUPS))
        return true;
    if (tree->unified)
        return continue_in_child(tree->roots[0], cgroup, err);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        bool granted = traits.granted && i == CGROUP_DEVICES;
        if (!put(tree->roots[granted ? CGROUP_GRANTED : i], cgroup,
                 granted ? "inner/tasks" : "tasks", err, "0"))
            return false;
    }
    const char *freezer = tree->roots[CGROUP_FREEZER];
    return !traits.freezable || !freezer || enter_freezer(freezer, cgroup, err);
}

/* Napping */

bool cgroup_freeze(const struct cgroup_tree *tree, const char *pod, bool frozen, struct err *err)
{
    if (!has(tree, KEEPER_LACKS_CGROUPS))
        return err_set(err, ERR_UNSUPPORTED, "without root, freezing needs a delegated cgroup");
    if (tree->unified)
        return put(tree->roots[0], pod, "cgroup.freeze", err, "%d", frozen);
    if (!tree->roots[CGROUP_FREEZER])
        return err_set(err, ERR_UNSUPPORTED, "no cgroup file system is at " MOUNT "/freezer");
    return put(tree->roots[CGROUP_FREEZER], pod, "freezer.state", err, "%s",
               frozen ? "FROZEN" : "THAWED");
}

bool cgroup_reclaim(const struct cgroup_tree *tree, const char *pod, struct err *err)
{
    const char *root = tree->roots[CGROUP_MEMORY];
    if (!has(tree, KEEPER_LACKS_MEMORY))
        return true;
    if (!tree->unified)
        return put(root, pod, "memory.force_empty", err, "1");
    int64_t bytes = 0;
    get(root, pod, "memory.current", NULL, &bytes);
    /* The kernel's own share always stays, and EAGAIN says that it could not take all. */
    return put(root, pod, "memory.reclaim", err, "%" PRId64, bytes) || errno == EAGAIN;
}

/* On v1 the limit counts memory and swap together, so it is in nobody's way. */
void cgroup_allow_swap(const struct cgroup_tree *tree, const char *cgroup, bool allowed)
{
    scoped(err_fini) struct err absent = {0};
    if (tree->unified && has(tree, KEEPER_LACKS_MEMORY))
        put(tree->roots[0], cgroup, "memory.swap.max", &absent, "%s", allowed ? "max" : "0");
}

/* Readings */

bool cgroup_saw_oom_kill(const struct cgroup_tree *tree, const char *cgroup)
{
    const char *file = tree->unified ? "memory.events" : "memory.oom_control";
    int64_t kills;
    return get(tree->roots[CGROUP_MEMORY], cgroup, file, "oom_kill", &kills) && kills > 0;
}

bool cgroup_usage(const struct cgroup_tree *tree, const char *cgroup, struct keeper_usage *usage)
{
    const char *cpu = tree->roots[CGROUP_CPUACCT], *memory = tree->roots[CGROUP_MEMORY];
    int64_t time, used, inactive;
    bool ok = tree->unified
                  ? get(cpu, cgroup, "cpu.stat", "usage_usec", &time) &&
                        get(memory, cgroup, "memory.current", NULL, &used) &&
                        get(memory, cgroup, "memory.stat", "inactive_file", &inactive)
                  : get(cpu, cgroup, "cpuacct.usage", NULL, &time) &&
                        get(memory, cgroup, "memory.usage_in_bytes", NULL, &used) &&
                        get(memory, cgroup, "memory.stat", "total_inactive_file", &inactive);
    if (ok)
        *usage = (struct keeper_usage){tree->unified ? time : time / 1000, MAX(used - inactive, 0)};
    return ok;
}
