/* The server gets a mount namespace in which everything is read-only but its own folder, and then
 * becomes a user who owns nothing else. If the way to the data folder leads through one that this
 * user may not enter, such as a home, a tmpfs covers it and the path is rebuilt on top. So paths
 * mean the same inside as outside, and nothing is hidden that the server could have reached.
 *
 * Without root it stays the user who started it, and a user namespace lets it make those mounts. */
#include "node/keeper/confine.h"

#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "node/keeper/idmap.h"

/* The first folder on the way to `path`, itself included, that others may not enter, or NULL. */
static char *first_closed_folder(const char *path)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        scoped(free_drop) char *prefix = xmemdup(path, end - path);
        struct stat st;
        if (stat(prefix, &st) == 0 && !(st.st_mode & S_IXOTH))
            return take(prefix);
    }
    return NULL;
}

static bool clear_the_way(const struct layout *layout, struct err *err)
{
    scoped(free_drop) char *closed = first_closed_folder(layout->data_dir);
    if (!closed)
        return true;
    if (mount("tmpfs", closed, "tmpfs", MS_NODEV | MS_NOEXEC, "mode=755,size=64k") < 0)
        return err_errno(err, "cannot cover %s", closed);
    return dir_make(AT_FDCWD, layout->server_dir, 0755, err) &&
           dir_make(AT_FDCWD, layout->keeper_dir, 0755, err);
}

static bool restrict_mounts(int dir, const char *path, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes | MOUNT_ATTR_NOSUID};
    return mount_setattr(dir, path, AT_RECURSIVE | AT_EMPTY_PATH, &change, sizeof change) == 0;
}

static bool attach(int tree, const char *path, uint64_t attributes)
{
    return restrict_mounts(tree, "", attributes | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC) &&
           move_mount(tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) == 0;
}

static bool confine_files(const struct layout *layout, struct err *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return err_errno(err, "cannot make a mount namespace");
    const unsigned copy = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE;
    scoped(fd_drop) int server = open_tree(AT_FDCWD, layout->server_dir, copy);
    scoped(fd_drop) int keeper = open_tree(AT_FDCWD, layout->keeper_dir, copy);
    if (server < 0 || keeper < 0)
        return err_errno(err, "cannot bind the data folder");
    if (!clear_the_way(layout, err))
        return false;
    if (!restrict_mounts(AT_FDCWD, "/", MOUNT_ATTR_RDONLY) ||
        !attach(server, layout->server_dir, 0) ||
        !attach(keeper, layout->keeper_dir, MOUNT_ATTR_RDONLY) || chdir("/") < 0)
        return err_errno(err, "cannot make the file systems read-only, which needs Linux 5.12");
    setenv("TMPDIR", layout->state_dir, 1);
    return true;
}

static bool drop_privileges(const struct layout *layout, struct err *err)
{
    uid_t uid = layout->server_uid;
    gid_t gid = layout->server_gid;
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
        if (cap_drop_bound(capability) < 0)
            return err_errno(err, "cannot drop capability %d", capability);
    if (!layout->rootless &&
        (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return err_errno(err, "cannot become user %u", uid);
    cap_t none = cap_init();
    bool dropped = none && cap_set_proc(none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
    if (!dropped)
        err_errno(err, "cannot drop capabilities");
    cap_free(none);
    return dropped;
}

/* The server shares the terminal of the shell that started it, and must not type into that. Nor may
 * it regain capabilities in a user namespace. A filter cannot read the flags of clone3, whose
 * ENOSYS makes the C library use clone. */
static bool filter_system_calls(struct err *err)
{
    const struct {
        int call;
        struct scmp_arg_cmp when;
    } refused[] = {
        {SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI)},
        {SCMP_SYS(ioctl), SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCLINUX)},
        {SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)},
        {SCMP_SYS(unshare), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)},
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int failure =
        filter ? seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) : -ENOMEM;
    for (size_t i = 0; i < countof(refused) && !failure; i++)
        failure = seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), refused[i].call, 1,
                                         &refused[i].when);
    /* Older kernels would otherwise turn on a speculation barrier that slows every request. */
    failure = failure ?: seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
    failure = failure ?: seccomp_load(filter);
    seccomp_release(filter);
    return !failure ||
           err_set(err, ERR_SYSTEM, "cannot load a seccomp filter: %s", strerror(-failure));
}

bool confine_server(const struct layout *layout, struct err *err)
{
    if (layout->rootless && (!idmap_unshare(0, err) ||
                             !idmap_map_own(layout->server_uid, layout->server_gid, false, err)))
        return false;
    mode_t mask = umask(022);
    bool confined = confine_files(layout, err);
    umask(mask);
    return (confined && drop_privileges(layout, err) && filter_system_calls(err)) ||
           err_wrap(err, "cannot confine the server");
}
