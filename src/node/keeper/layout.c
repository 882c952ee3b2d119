#include "node/keeper/layout.h"

#include <dirent.h>
#include <errno.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "node/keeper/format.h"
#include "node/keeper/space.h"

enum {
    /* For want of a user named knap. No distribution hands out IDs between 60578 and 61183. */
    FALLBACK_ID = 60700,
    SYSTEM_UID_MAX = 999, /* as for systemd, adduser and useradd */
    SERVER_WAIT_MS = 300,
    KEEPER_WAIT_MS = 60000,
    LOCK_RETRY_MS = 5,
};

static const struct folder {
    const char *name;
    mode_t mode;
    bool transient;
} keeper_folders[] = {
    {"layers", 0710, false}, {"claims", 0700, false}, {"run", 0700, false},
    {"logs", 02750, true},   {"scratch", 0700, true}, {"trash", 0700, true},
};

static int open_folder(int dir, const char *name, struct err *err)
{
    int fd = -1;
    if (mkdirat(dir, name, 0700) == 0 || errno == EEXIST)
        fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        err_errno(err, "cannot make the folder %s", name);
    return fd;
}

static bool set_access(int fd, uid_t uid, gid_t gid, mode_t mode, struct err *err)
{
    return (fchown(fd, uid, gid) == 0 && fchmod(fd, mode) == 0) ||
           err_errno(err, "cannot set an owner in the data folder");
}

static bool make_folder(int dir, const char *name, uid_t uid, gid_t gid, mode_t mode,
                        struct err *err)
{
    scoped(fd_drop) int fd = open_folder(dir, name, err);
    return fd >= 0 && set_access(fd, uid, gid, mode, err);
}

/* Gives `fd` and all below it to another user. It follows no link, and leaves a file that has
 * several names alone, so it cannot be made to give away anything else. */
static void hand_over(int fd, uid_t uid, gid_t gid, int depth)
{
    DIR *dir = fdopendir(fd);
    if (!dir) {
        close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(dir));) {
        const char *name = entry->d_name;
        struct stat st;
        if (text_eq(name, ".") || text_eq(name, "..") ||
            fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            (!S_ISDIR(st.st_mode) && st.st_nlink > 1) ||
            fchownat(fd, name, uid, gid, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(st.st_mode) && depth > 0)
            hand_over(openat(fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), uid, gid,
                      depth - 1);
    }
    closedir(dir);
}

static bool make_server_part(const struct layout *layout, struct err *err)
{
    uid_t uid = layout->server_uid;
    gid_t gid = layout->server_gid;
    scoped(fd_drop) int server = open_folder(AT_FDCWD, layout->server_dir, err);
    struct stat st;
    if (server < 0)
        return false;
    /* The folder was restored from a copy, or the user knap has been added since. */
    if (fstat(server, &st) == 0 && st.st_uid != uid)
        hand_over(fcntl(server, F_DUPFD_CLOEXEC, 0), uid, gid, 16);
    return set_access(server, uid, gid, 0700, err) &&
           make_folder(server, "state", uid, gid, 0700, err) &&
           make_folder(server, "images", uid, gid, 0700, err);
}

static int open_lock(int dir, const char *name, struct err *err)
{
    int fd = openat(dir, name, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        err_errno(err, "cannot open %s in the data folder", name);
    return fd;
}

/* The server holds these signals back while it starts. */
static bool asked_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

static bool await_lock(int fd, int patience_ms, bool (*otherwise)(void *), void *arg)
{
    for (int waited_ms = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; waited_ms += LOCK_RETRY_MS) {
        if (otherwise && otherwise(arg))
            return true;
        if (waited_ms >= patience_ms || asked_to_stop())
            return false;
        usleep(LOCK_RETRY_MS * 1000);
    }
    return true;
}

static bool lock(struct layout *layout, int keeper, struct err *err)
{
    if ((layout->server_lock = open_lock(keeper, "server.lock", err)) < 0 ||
        (layout->keeper_lock = open_lock(keeper, "keeper.lock", err)) < 0)
        return false;
    /* A server that was just killed holds its lock until the kernel has torn it down. */
    return await_lock(layout->server_lock, SERVER_WAIT_MS, NULL, NULL) ||
           err_set(err, ERR_CONFLICT,
                   "the data folder %s is in use by another knap: stop that one, or choose "
                   "another folder with --data-dir",
                   layout->data_dir);
}

bool layout_await_keeper(struct layout *layout, bool (*joined)(void *), void *arg, struct err *err)
{
    return await_lock(layout->keeper_lock, KEEPER_WAIT_MS, joined, arg) ||
           err_set(err, ERR_CONFLICT,
                   "the data folder %s is still in use by the knap-keeper of an earlier run: wait "
                   "for it to finish, or kill it",
                   layout->data_dir);
}

/* From the folder's identity and not its contents, so that a copy is another instance. */
static uint32_t instance_of(const struct stat *st)
{
    const uint64_t golden = 0x9e3779b97f4a7c15;
    return (uint32_t)(((st->st_dev * golden) ^ st->st_ino) * golden >> 33) ?: 1;
}

/* Not through getpwnam, which would load every NSS module into the server for good. */
static bool choose_server_user(struct layout *layout, struct err *err)
{
    if (layout->rootless) {
        layout->server_uid = geteuid();
        layout->server_gid = getegid();
        return true;
    }
    layout->server_uid = layout->server_gid = FALLBACK_ID;
    FILE *users = fopen("/etc/passwd", "re");
    if (!users)
        return true;
    for (const struct passwd *user; (user = fgetpwent(users));) {
        if (text_eq(user->pw_name, "knap") && user->pw_uid != 0 && user->pw_gid != 0) {
            layout->server_uid = user->pw_uid;
            layout->server_gid = user->pw_gid;
        }
    }
    fclose(users);
    return layout->server_uid <= SYSTEM_UID_MAX || layout->server_uid == FALLBACK_ID ||
           err_set(err, ERR_FORBIDDEN,
                   "the user knap (ID %u) is not a system account, and as the server's user it "
                   "could read every Secret: rename it, or give it an ID below %d",
                   layout->server_uid, SYSTEM_UID_MAX + 1);
}

void layout_name(struct layout *layout, const char *data_dir)
{
    layout->data_dir = xstrdup(data_dir);
    layout->kubeconfig = xasprintf("%s/kubeconfig", layout->data_dir);
    layout->server_dir = xasprintf("%s/server", layout->data_dir);
    layout->state_dir = xasprintf("%s/state", layout->server_dir);
    layout->image_dir = xasprintf("%s/images", layout->server_dir);
    layout->keeper_dir = xasprintf("%s/keeper", layout->data_dir);
}

bool layout_open(struct layout *layout, const char *data_dir, struct err *err)
{
    *layout = (struct layout){.rootless = geteuid() != 0, .server_lock = -1, .keeper_lock = -1};
    if (!choose_server_user(layout, err))
        return false;
    if (!dir_make(AT_FDCWD, data_dir, 0755, err))
        return err_set(err, err->code, "%s: choose another folder with --data-dir", err->message);
    scoped(free_drop) char *absolute = realpath(data_dir, NULL);
    if (!absolute)
        return err_errno(err, "cannot find the data folder %s", data_dir);
    if (!folder_check_format(absolute, err))
        return false;
    layout_name(layout, absolute);

    scoped(fd_drop) int keeper = open_folder(AT_FDCWD, layout->keeper_dir, err);
    struct stat st;
    if (keeper < 0)
        return err_set(err, err->code, "%s: choose another folder with --data-dir", err->message);
    if (fstat(keeper, &st) < 0 || st.st_uid != geteuid())
        return err_set(err, ERR_FORBIDDEN,
                       "%s must belong to %s, since containers run from it: remove it, or choose "
                       "another folder with --data-dir",
                       layout->keeper_dir, layout->rootless ? "you" : "root");
    layout->instance = instance_of(&st);
    /* Without root the server is the owner, and its group may be that of other users too. */
    mode_t mode = layout->rootless ? 0700 : 0710;
    if (!lock(layout, keeper, err) || !set_access(keeper, geteuid(), layout->server_gid, mode, err))
        return false;
    unlink(layout->kubeconfig); /* its presence says that knap is ready */
    space_balance_reserve(keeper);
    return folder_upgrade(layout->data_dir, err) && make_server_part(layout, err);
}

void layout_close(struct layout *layout)
{
    free(layout->data_dir);
    free(layout->kubeconfig);
    free(layout->server_dir);
    free(layout->state_dir);
    free(layout->image_dir);
    free(layout->keeper_dir);
    fd_drop(&layout->server_lock);
    fd_drop(&layout->keeper_lock);
}

bool layout_sweep(const struct layout *layout, struct err *err)
{
    scoped(fd_drop) int keeper = open_folder(AT_FDCWD, layout->keeper_dir, err);
    gid_t group = layout->rootless ? getegid() : layout->server_gid;
    for (size_t i = 0; keeper >= 0 && i < countof(keeper_folders); i++) {
        const struct folder *folder = &keeper_folders[i];
        if ((folder->transient && !dir_remove(keeper, folder->name, err)) ||
            !make_folder(keeper, folder->name, geteuid(), group, folder->mode, err))
            return false;
    }
    return keeper >= 0;
}

static uint32_t id_from_environment(const char *name, uint32_t fallback)
{
    const char *text = getenv(name);
    int64_t id;
    return text && text_to_i64(text, 0, UINT32_MAX - 1, &id) ? id : fallback;
}

bool layout_write_kubeconfig(const struct layout *layout, struct slice text, struct err *err)
{
    scoped(free_drop) char *draft = xasprintf("%s/trash/kubeconfig", layout->keeper_dir);
    if (!file_write(AT_FDCWD, draft, text, 0600, err))
        return false;
    if ((!layout->rootless && chown(draft, id_from_environment("SUDO_UID", getuid()),
                                    id_from_environment("SUDO_GID", getgid())) < 0) ||
        rename(draft, layout->kubeconfig) < 0)
        return err_errno(err, "cannot write %s", layout->kubeconfig);
    return true;
}
