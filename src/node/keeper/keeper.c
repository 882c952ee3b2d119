/* Starting and stopping the keeper, and what the server reads without asking it. */
#include "node/keeper/keeper.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/socket_feed.h"
#include "base/text.h"
#include "node/keeper/bridge.h"
#include "node/keeper/client.h"
#include "node/keeper/confine.h"
#include "node/keeper/door.h"
#include "node/keeper/logfile.h"

enum {
    HELLO_PATIENCE_S = 10,
    GREETING_FDS = 5, /* besides the listeners and the feed */
};

static struct keeper *keeper_new(void)
{
    struct keeper *keeper = xcalloc(1, sizeof *keeper);
    keeper->control = keeper->socket = keeper->info.gone_fd = -1;
    keeper->layout.server_lock = keeper->layout.keeper_lock = -1;
    keeper->survivors = json_array();
    return keeper;
}

/* Reads the verdict that each message on the control socket begins with. */
static bool hear(struct keeper *keeper, struct wire *in, struct err *err)
{
    scoped(err_fini) struct err failure = {0};
    if (wire_receive(in, keeper->control) != WIRE_DONE)
        return err_set(err, ERR_UNAVAILABLE, "the keeper is gone");
    wire_error(in, &failure);
    return !failure.code || err_set(err, failure.code, "%s", failure.message);
}

static bool ask(struct keeper *keeper, struct keeper_request request, struct wire *in,
                struct err *err)
{
    scoped(wire_fini) struct wire out = {0};
    wire_request(&out, &request);
    return wire_send(&out, keeper->control) == WIRE_DONE
               ? hear(keeper, in, err)
               : err_set(err, ERR_UNAVAILABLE, "the keeper is gone");
}

static bool fork_keeper(struct keeper *keeper, const struct keeper_options *options,
                        const char *settings, const int *listeners, struct err *err)
{
    int control[2] = {-1, -1};
    pid_t pid = -1;
    fflush(NULL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) == 0)
        pid = fork();
    if (pid == 0) {
        const struct keep_start start = {
            .options = options,
            .layout = &keeper->layout,
            .cgroups = &keeper->cgroups,
            .settings = settings,
            .listeners = listeners,
            .control = control[1],
        };
        exit(keep_main(&start));
    }
    if (pid < 0)
        err_errno(err, "cannot start the keeper");
    keeper->info.pid = pid;
    keeper->control = control[0];
    fd_drop(&control[1]);
    scoped(wire_fini) struct wire verdict = {0};
    return pid > 0 && hear(keeper, &verdict, err);
}

static bool start_anew(struct keeper *keeper, const struct keeper_options *options,
                       const char *settings, struct err *err)
{
    int listeners[KEEPER_LISTENERS];
    for (size_t i = 0; i < KEEPER_LISTENERS; i++)
        listeners[i] = -1;
    bool ok = (!options->listen || options->listen(options->arg, listeners, err)) &&
              cgroup_tree_find(&keeper->cgroups, keeper->layout.instance, options->cgroup, err) &&
              fork_keeper(keeper, options, settings, listeners, err);
    for (size_t i = 0; i < KEEPER_LISTENERS; i++)
        fd_drop(&listeners[i]);
    return ok;
}

/* What can be told of the options while an earlier keeper still has its addresses and subnet. */
static bool check_options(const struct keeper_options *options, uint32_t instance, struct err *err)
{
    for (size_t i = 0; i < options->cdi_dir_count; i++)
        if (access(options->cdi_dirs[i], F_OK) < 0)
            return err_errno(err, "--cdi-dir %s", options->cdi_dirs[i]);
    scoped(cgroup_tree_fini) struct cgroup_tree cgroups = {0};
    return (!options->check || options->check(options->arg, err)) &&
           (!options->pod_cidr || subnet_parse(options->pod_cidr, &(struct subnet){0}, err)) &&
           cgroup_tree_find(&cgroups, instance, options->cgroup, err);
}

struct search {
    struct keeper *keeper;
    const struct keeper_options *options;
    const char *settings;
    bool dismissed;
    bool refused; /* the options are wrong, as `err` says, so the earlier keeper stays */
    struct err *err;
};

/* Through the folder's descriptor, since its path may be too long for a socket's address. */
static int knock(const struct layout *layout)
{
    scoped(fd_drop) int dir = open(layout->keeper_dir, O_PATH | O_CLOEXEC);
    scoped(fd_drop) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" DOOR_SOCKET, dir);
    return connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? take_fd(fd) : -1;
}

/* True ends the search. */
static bool join(void *arg)
{
    struct search *search = arg;
    scoped(fd_drop) int fd = search->dismissed ? -1 : knock(&search->keeper->layout);
    scoped(wire_fini) struct wire message = {0};
    struct ucred peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 1000 * HELLO_PATIENCE_S) <= 0) {
        search->dismissed = true; /* it hangs, and the wait for its lock will say so */
        return false;
    }
    if (wire_receive(&message, fd) != WIRE_DONE)
        return false;
    struct keeper_hello hello = {0};
    wire_hello(&message, &hello);
    if (hello.protocol == KEEPER_PROTOCOL && text_eq(hello.settings, search->settings)) {
        search->keeper->control = take_fd(fd);
        search->keeper->info.pid = peer.pid;
        return search->keeper->info.inherited = true;
    }
    if (!check_options(search->options, search->keeper->layout.instance, search->err))
        return search->refused = true;
    log_warn("serve", "the pods of the last run are stopped, since %s",
             hello.protocol == KEEPER_PROTOCOL
                 ? "it had other addresses, or another --pod-cidr, --cgroup or --cdi-dir"
                 : "its keeper speaks another protocol than this knap");
    if (peer.pid > 0) /* else it is in another PID namespace, and ends when it has waited */
        kill(peer.pid, SIGTERM);
    search->dismissed = true;
    return false;
}

static bool read_survey(struct keeper *keeper, struct err *err)
{
    static const char *const names[] = {[KEEPER_NOTE_PLAN] = "plan", [KEEPER_NOTE_STATE] = "state"};
    for (;;) {
        scoped(wire_fini) struct wire message = {0};
        struct keeper_survey survey = {0};
        if (wire_receive(&message, keeper->socket) != WIRE_DONE)
            return err_set(err, ERR_UNAVAILABLE, "the keeper is gone");
        wire_survey(&message, &survey);
        keeper->last_call = survey.last_call;
        if (!survey.facts.len)
            return true;
        json_t *survivor = json_loadb(survey.facts.data, survey.facts.len, JSON_ALLOW_NUL, NULL);
        for (size_t i = 0; i < KEEPER_NOTES; i++)
            json_object_set_new(
                survivor, names[i],
                json_loadb(survey.notes[i].data, survey.notes[i].len, JSON_ALLOW_NUL, NULL));
        json_array_append_new(keeper->survivors, survivor);
    }
}

static bool attach(struct keeper *keeper, const char *binary, struct err *err)
{
    struct wire *greeting = &keeper->greeting;
    struct keeper_info *info = &keeper->info;
    if (!ask(keeper, (struct keeper_request){.verb = KEEPER_ATTACH, .name = binary}, greeting, err))
        return false;
    cgroup_tree_fini(&keeper->cgroups);
    keeper->cgroups = (struct cgroup_tree){0};
    wire_info(greeting, info, &keeper->cgroups);
    size_t count = GREETING_FDS;
    for (size_t i = 0; i < KEEPER_LISTENERS; i++)
        if (info->listeners[i] >= 0)
            info->listeners[i] = greeting->fds[count++];
    if (greeting->fd_count != count + info->fed)
        return err_set(err, ERR_SYSTEM, "the keeper's sockets did not arrive: raise ulimit -n");
    keeper->socket = take_fd(greeting->fds[0]);
    info->gone_fd = take_fd(greeting->fds[1]);
    info->gateway_fd = greeting->fds[2];
    info->dns_udp_fd = greeting->fds[3];
    info->dns_tcp_fd = greeting->fds[4];
    if (info->fed) /* for good: a remnant still connects to pods when the keeper has been left */
        socket_feed_use(take_fd(greeting->fds[count]), info->service_network,
                        info->service_prefix - 1);
    if (!keeper->layout.data_dir)
        layout_name(&keeper->layout, info->data_dir);
    info->kubeconfig = keeper->layout.kubeconfig;
    info->state_dir = keeper->layout.state_dir;
    info->image_dir = keeper->layout.image_dir;
    return read_survey(keeper, err);
}

static char *describe_settings(const struct keeper_options *options)
{
    scoped(buf_fini) struct buf text = {0};
    buf_printf(&text, "%s\n%s\n%s", options->addresses ?: "", options->pod_cidr ?: "",
               options->cgroup ?: "");
    for (size_t i = 0; i < options->cdi_dir_count; i++)
        buf_printf(&text, "\n%s", options->cdi_dirs[i]);
    return slice_dup(buf_slice(&text));
}

void keeper_ties_close(struct keeper_ties *ties)
{
    fd_drop(&ties->control);
    fd_drop(&ties->lock);
}

void keeper_give_up(struct keeper *keeper)
{
    scoped(err_fini) struct err consequence = {0};
    if (keeper->info.inherited) {
        struct keeper_ties ties = keeper_leave(keeper);
        keeper_ties_close(&ties);
    } else {
        keeper_stop(keeper, &consequence);
    }
}

struct keeper *keeper_start(const struct keeper_options *options, struct err *err)
{
    struct keeper *keeper = keeper_new();
    scoped(free_drop) char *settings = describe_settings(options);
    struct search search = {.keeper = keeper, .options = options, .settings = settings, .err = err};
    bool ok = layout_open(&keeper->layout, options->data_dir, err) &&
              layout_await_keeper(&keeper->layout, join, &search, err) && !search.refused &&
              (keeper->info.inherited || start_anew(keeper, options, settings, err));
    fd_drop(&keeper->layout.keeper_lock);
    if (ok && attach(keeper, options->binary, err))
        return keeper;
    keeper_give_up(keeper);
    return NULL;
}

struct keeper *keeper_resume(struct keeper_ties ties, struct err *err)
{
    struct keeper *keeper = keeper_new();
    keeper->control = ties.control;
    keeper->layout.server_lock = ties.lock;
    keeper->info.inherited = true;
    if (attach(keeper, NULL, err))
        return keeper;
    keeper_leave(keeper);
    return NULL;
}

uint32_t keeper_protocol(void)
{
    return KEEPER_PROTOCOL;
}

json_t *keeper_take_survivors(struct keeper *keeper)
{
    return take(keeper->survivors);
}

bool keeper_confine(struct keeper *keeper, struct err *err)
{
    return confine_server(&keeper->layout, err);
}

const struct keeper_info *keeper_info(const struct keeper *keeper)
{
    return &keeper->info;
}

bool keeper_publish_kubeconfig(struct keeper *keeper, struct slice text, struct err *err)
{
    scoped(wire_fini) struct wire in = {0};
    return ask(keeper, (struct keeper_request){.verb = KEEPER_PUBLISH, .data = text}, &in, err);
}

int keeper_open_binary(struct keeper *keeper, struct err *err)
{
    scoped(wire_fini) struct wire in = {0};
    if (!ask(keeper, (struct keeper_request){.verb = KEEPER_OPEN_BINARY}, &in, err))
        return -1;
    if (in.fd_count)
        return take_fd(in.fds[0]);
    err_set(err, ERR_UNAVAILABLE, "too many files are open: raise ulimit -n");
    return -1;
}

struct keeper_ties keeper_leave(struct keeper *keeper)
{
    const struct keeper_ties ties = {keeper->control, take_fd(keeper->layout.server_lock)};
    wire_fini(&keeper->greeting);
    fd_drop(&keeper->socket);
    fd_drop(&keeper->info.gone_fd);
    json_decref(keeper->survivors);
    cgroup_tree_fini(&keeper->cgroups);
    layout_close(&keeper->layout);
    free(keeper);
    return ties;
}

/* An inherited keeper may be another's child, of which all that is known is whether it answered. */
static bool await_exit(const struct keeper_info *info, bool answered, struct err *err)
{
    static const char advice[] = "start knap serve again, which removes the pods that it left";
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(info->pid, &status, 0)) < 0) {
        struct pollfd gone = {.fd = info->gone_fd, .events = POLLIN};
        if (info->gone_fd >= 0)
            TEMP_FAILURE_RETRY(poll(&gone, 1, -1));
        return answered || err_set(err, ERR_SYSTEM, "the keeper has died: %s", advice);
    }
    if (WIFSIGNALED(status))
        return err_set(err, ERR_SYSTEM, "the keeper was killed by signal %d: %s", WTERMSIG(status),
                       advice);
    return WEXITSTATUS(status) == 0 ||
           err_set(err, ERR_SYSTEM, "the keeper ended with status %d", WEXITSTATUS(status));
}

bool keeper_stop(struct keeper *keeper, struct err *err)
{
    if (!keeper)
        return true;
    scoped(wire_fini) struct wire in = {0};
    scoped(err_fini) struct err gone = {0};
    bool answered = ask(keeper, (struct keeper_request){.verb = KEEPER_STOP}, &in, &gone);
    wire_fini(&keeper->greeting);
    bool ok = keeper->info.pid <= 0 || await_exit(&keeper->info, answered, err);
    struct keeper_ties ties = keeper_leave(keeper);
    keeper_ties_close(&ties);
    return ok;
}

bool keeper_layer_present(const struct keeper *keeper, const char *diff_id)
{
    const char *name = keeper_layer_name(diff_id);
    if (!name)
        return false;
    scoped(free_drop) char *path = xasprintf("%s/layers/%s", keeper->layout.keeper_dir, name);
    return access(path, F_OK) == 0;
}

char *keeper_log_path(const struct keeper *keeper, const char *pod_uid, const char *container,
                      uint32_t run)
{
    scoped(free_drop) char *path = logfile_path(pod_uid, container, run);
    return xasprintf("%s/%s", keeper->layout.keeper_dir, path);
}

bool keeper_pod_usage(const struct keeper *keeper, const char *pod_uid, struct keeper_usage *usage)
{
    scoped(free_drop) char *cgroup = cgroup_of_pod(pod_uid);
    return cgroup_usage(&keeper->cgroups, cgroup, usage);
}
