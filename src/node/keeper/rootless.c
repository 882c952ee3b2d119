#include "node/keeper/rootless.h"

#include <dirent.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/socket_feed.h"
#include "base/text.h"
#include "node/keeper/keep.h"
#include "node/keeper/netlink.h"
#include "node/keeper/uplink.h"

enum {
    SWEEP_PAUSE_MS = 10,
    SWEEP_TRIES = 1000,
    TTY_GROUP = 5,
};

/* The outpost. The keeper sends a byte before each step, and gets its verdict. */

static bool await_turn(int keeper)
{
    char turn;
    return read(keeper, &turn, 1) == 1;
}

static void report(int keeper, struct id_counts ids, struct err *verdict)
{
    scoped(wire_fini) struct wire message = {0};
    wire_error(&message, verdict);
    wire_value(&message, &ids);
    wire_send(&message, keeper);
    err_fini(verdict);
}

/* Whether a process was in the user namespace, other than `spared`. A zombie is in no network. */
static bool kill_residents(const struct stat *users, pid_t spared)
{
    DIR *processes = opendir("/proc");
    bool found = false;
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        scoped(free_drop) char *own = xasprintf("/proc/%s/ns/user", entry->d_name);
        scoped(free_drop) char *network = xasprintf("/proc/%s/ns/net", entry->d_name);
        struct stat st;
        int64_t pid;
        if (text_to_i64(entry->d_name, 2, INT32_MAX, &pid) && pid != spared &&
            stat(own, &st) == 0 && st.st_dev == users->st_dev && st.st_ino == users->st_ino &&
            stat(network, &st) == 0)
            found = kill(pid, SIGKILL) == 0 || found;
    }
    if (processes)
        closedir(processes);
    return found;
}

static void be_outpost(int keeper, pid_t pid)
{
    struct id_counts ids = {0};
    struct err verdict = {0};
    struct uplink uplink = {.target = pid, .output = -1};
    if (!await_turn(keeper))
        return;
    /* Held open, so that no other namespace gets its number. */
    scoped(free_drop) char *path = xasprintf("/proc/%d/ns/user", pid);
    scoped(fd_drop) int users = open(path, O_RDONLY | O_CLOEXEC);
    idmap_map_ranges(pid, &ids, &verdict);
    report(keeper, ids, &verdict);
    if (!await_turn(keeper))
        return;
    uplink_start(&uplink, &verdict);
    report(keeper, ids, &verdict);
    uplink_maintain(&uplink, keeper);
    struct stat st;
    for (int i = 0; i < SWEEP_TRIES && fstat(users, &st) == 0 && kill_residents(&st, pid); i++)
        usleep(SWEEP_PAUSE_MS * 1000);
}

/* The keeper */

static void be_feed(int feed, pid_t keeper)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == keeper)
        socket_feed_fill(feed);
}

/* Returns the keeper's end of a socket to it, or -1. It also holds `lock`, unless that is -1. */
static int start_companion(const char *name, void (*be)(int socket, pid_t keeper), int type,
                           int lock, pid_t *pid, struct err *err)
{
    pid_t keeper = getpid();
    int pair[2] = {-1, -1};
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) < 0 || (*pid = fork()) < 0) {
        err_errno(err, "cannot start %s", name);
        fd_drop(&pair[0]);
    } else if (*pid == 0) {
        prctl(PR_SET_NAME, name);
        close_other_fds((const int[]){pair[1], lock}, 2);
        be(pair[1], keeper);
        _exit(EXIT_SUCCESS);
    }
    fd_drop(&pair[1]);
    return pair[0];
}

static void end_companion(int *socket, pid_t pid)
{
    if (*socket < 0)
        return;
    shutdown(*socket, SHUT_RDWR);
    fd_drop(socket);
    waitpid(pid, NULL, 0);
}

/* If the outpost's next step fails, that is remarked on after `effect`. */
static bool take_step(struct rootless *rootless, const char *effect, struct id_counts *ids)
{
    scoped(wire_fini) struct wire message = {0};
    scoped(err_fini) struct err verdict = {0};
    if (write(rootless->outpost, "", 1) == 1 &&
        wire_receive(&message, rootless->outpost) == WIRE_DONE) {
        wire_error(&message, &verdict);
        wire_value(&message, ids);
    } else {
        err_set(&verdict, ERR_SYSTEM, "knap-outpost died");
    }
    if (verdict.code)
        buf_printf(&rootless->remarks, "; %s (%s)", effect, verdict.message);
    return !verdict.code;
}

static bool map_ids(struct rootless *rootless, uid_t uid, gid_t gid, struct err *err)
{
    if (take_step(rootless, "every container runs as ID 0, which is you on the host",
                  &rootless->ids))
        return true;
    rootless->ids = (struct id_counts){1, 1};
    return idmap_map_own(uid, gid, true, err);
}

bool rootless_enter(struct keep *keep, const char *pod_cidr, struct err *err)
{
    struct rootless *rootless = &keep->rootless;
    if (!keep->layout->rootless)
        return true;
    *rootless = (struct rootless){.active = true, .feed = -1, .outpost = -1};
    uid_t uid = geteuid();
    gid_t gid = getegid();
    /* The pods' subnet hides one of the host's from the server, so it is chosen out here. */
    if (!bridge_choose_subnet(&keep->bridge, pod_cidr, err))
        return false;
    rootless->outpost = start_companion("knap-outpost", be_outpost, SOCK_STREAM,
                                        keep->layout->keeper_lock, &rootless->outpost_pid, err);
    if (rootless->outpost < 0 || !idmap_unshare(CLONE_NEWNET, err) ||
        !map_ids(rootless, uid, gid, err))
        return false;
    scoped(fd_drop) int netlink = netlink_open(NETLINK_ROUTE);
    if (!netlink_set_up(netlink, netlink_link_index(netlink, "lo")))
        return err_errno(err, "cannot bring up the loopback link of the pods' network");
    take_step(rootless, "pods cannot reach the outside", &(struct id_counts){0});
    rootless->feed =
        start_companion("knap-feed", be_feed, SOCK_SEQPACKET, -1, &rootless->feed_pid, err);
    return rootless->feed >= 0;
}

void rootless_leave(struct keep *keep)
{
    struct rootless *rootless = &keep->rootless;
    if (!rootless->active)
        return;
    end_companion(&rootless->feed, rootless->feed_pid);
    end_companion(&rootless->outpost, rootless->outpost_pid);
    buf_fini(&rootless->remarks);
}

/* What is missing */

uint32_t rootless_lacks(const struct keep *keep)
{
    return keep->cgroups->lacks | (keep->rootless.ids.users == 1 ? KEEPER_LACKS_USERS : 0);
}

char *rootless_describe(const struct keep *keep)
{
    static const struct {
        enum keeper_lack lack;
        const char *text;
    } rows[] = {
        {KEEPER_LACKS_CPU, "CPU limits"},
        {KEEPER_LACKS_MEMORY, "memory limits"},
        {KEEPER_LACKS_PIDS, "the limit on processes"},
        {KEEPER_LACKS_CGROUPS, "freezing"},
    };
    if (!keep->rootless.active)
        return NULL;
    scoped(buf_fini) struct buf text = {0};
    buf_add_text(&text, "without root, these are not enforced: the list of allowed devices");
    for (size_t i = 0; i < countof(rows); i++)
        if (keep->cgroups->lacks & rows[i].lack)
            buf_printf(&text, ", %s", rows[i].text);
    if (keep->cgroups->lacks)
        buf_add_text(&text, " (limits need cgroup v2, with controllers delegated as by "
                            "`systemd-run --user --scope -p Delegate=yes knap serve`)");
    buf_add_slice(&text, buf_slice(&keep->rootless.remarks));
    return buf_take(&text);
}

/* Pods */

static bool check_id(int64_t id, uint32_t count, const char *file, struct err *err)
{
    return id < count || err_set(err, ERR_INVALID,
                                 "knap runs without root, where IDs end at %" PRIu32
                                 ": use a lower one than %" PRId64 ", or widen your range in %s",
                                 count - 1, id, file);
}

bool rootless_fit_pod(const struct keep *keep, struct keeper_pod_spec *pod, struct err *err)
{
    const struct rootless *rootless = &keep->rootless;
    if (rootless->ids.groups == 1)
        pod->has_fs_group = false;
    return !rootless->active || !pod->has_fs_group ||
           check_id(pod->fs_group, rootless->ids.groups, "/etc/subgid", err);
}

static void remove_text(json_t *array, const char *text)
{
    for (size_t i = json_array_size(array); i--;)
        if (text_eq(json_string_value(json_array_get(array, i)), text))
            json_array_remove(array, i);
}

static void fit_mounts(const struct keep *keep, json_t *mounts)
{
    for (size_t i = json_array_size(mounts); i--;) {
        const json_t *mount = json_array_get(mounts, i);
        if (keep->rootless.ids.groups <= TTY_GROUP)
            remove_text(obj_get(mount, "options"), "gid=5");
        if (keep->cgroups->lacks & KEEPER_LACKS_CGROUPS &&
            text_eq(obj_str(mount, "type"), "cgroup"))
            json_array_remove(mounts, i);
    }
}

bool rootless_fit_container(const struct keep *keep, json_t *config, struct err *err)
{
    const struct id_counts ids = keep->rootless.ids;
    if (!keep->rootless.active)
        return true;
    fit_mounts(keep, obj_get(config, "mounts"));
    int64_t uid = obj_int(config, "process.user.uid", 0);
    if (ids.users == 1) {
        /* As near to another user as ID 0 can come. */
        if (uid != 0)
            obj_set(config, "process.capabilities", json_pack("{s:[]}", "bounding"));
        obj_set(config, "process.user", json_pack("{s:i, s:i}", "uid", 0, "gid", 0));
        return true;
    }
    obj_each(group, obj_get(config, "process.user.additionalGids"))
        if (!check_id(json_integer_value(group), ids.groups, "/etc/subgid", err))
            return false;
    return check_id(uid, ids.users, "/etc/subuid", err);
}
