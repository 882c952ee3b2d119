/* Starting and stopping the keeper, and what the server reads without asking it. */
#include "node/keeper/keeper.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "node/keeper/client.h"
#include "node/keeper/confine.h"
#include "node/keeper/keep.h"
#include "node/keeper/logfile.h"

static bool fork_keeper(struct keeper *keeper, const struct keeper_options *options,
                        struct err *err)
{
    int control[2] = {-1, -1}, requests[2] = {-1, -1}, alive[2] = {-1, -1};
    pid_t pid = -1;
    fflush(NULL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, requests) == 0 &&
        pipe2(alive, O_CLOEXEC) == 0)
        pid = fork();
    if (pid == 0) {
        const struct keep_start start = {
            .options = options,
            .layout = &keeper->layout,
            .cgroups = &keeper->cgroups,
            .control = control[1],
            .requests = requests[1],
            .alive = alive[1],
        };
        exit(keep_main(&start));
    }
    if (pid < 0)
        err_errno(err, "cannot start the keeper");
    keeper->info.pid = pid;
    keeper->control = control[0];
    keeper->socket = requests[0];
    keeper->info.gone_fd = alive[0];
    fd_drop(&control[1]);
    fd_drop(&requests[1]);
    fd_drop(&alive[1]);
    fd_drop(&keeper->layout.keeper_lock);
    return pid > 0;
}

static bool await_greeting(struct keeper *keeper, struct err *err)
{
    struct wire *greeting = &keeper->greeting;
    struct keeper_info *info = &keeper->info;
    scoped(err_fini) struct err failure = {0};
    if (wire_receive(greeting, keeper->control) != WIRE_DONE)
        return err_set(err, ERR_SYSTEM, "the keeper died while it prepared the host");
    wire_error(greeting, &failure);
    if (failure.code)
        return err_set(err, failure.code, "%s", failure.message);
    wire_info(greeting, info);
    if (greeting->fd_count != 3)
        return err_set(err, ERR_SYSTEM, "the keeper's sockets did not arrive: raise ulimit -n");
    info->gateway_fd = greeting->fds[0];
    info->dns_udp_fd = greeting->fds[1];
    info->dns_tcp_fd = greeting->fds[2];
    info->data_dir = keeper->layout.data_dir;
    info->kubeconfig = keeper->layout.kubeconfig;
    info->state_dir = keeper->layout.state_dir;
    info->image_dir = keeper->layout.image_dir;
    return true;
}

struct keeper *keeper_start(const struct keeper_options *options, struct err *err)
{
    if (geteuid() != 0) {
        err_set(err, ERR_FORBIDDEN, "running containers needs root: start knap serve with sudo");
        return NULL;
    }
    struct keeper *keeper = xcalloc(1, sizeof *keeper);
    keeper->control = keeper->socket = keeper->info.gone_fd = -1;
    if (layout_open(&keeper->layout, options->data_dir, err) &&
        cgroup_tree_find(&keeper->cgroups, keeper->layout.instance, err) &&
        fork_keeper(keeper, options, err) && await_greeting(keeper, err))
        return keeper;
    scoped(err_fini) struct err consequence = {0};
    keeper_stop(keeper, &consequence);
    return NULL;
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
    scoped(wire_fini) struct wire out = {0};
    scoped(wire_fini) struct wire in = {0};
    wire_request(&out, &(struct keeper_request){.verb = KEEPER_PUBLISH, .data = text});
    if (wire_send(&out, keeper->control) != WIRE_DONE ||
        wire_receive(&in, keeper->control) != WIRE_DONE)
        return err_set(err, ERR_UNAVAILABLE, "the keeper is gone");
    struct keeper_answer answer = {0};
    wire_answer(&in, &answer);
    return !answer.error || err_set(err, answer.error, "%s", answer.text);
}

static bool await_exit(pid_t pid, struct err *err)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return err_errno(err, "cannot wait for the keeper");
    if (WIFSIGNALED(status))
        return err_set(err, ERR_SYSTEM,
                       "the keeper was killed by signal %d: start knap serve again, which removes "
                       "the pods that it left",
                       WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ||
           err_set(err, ERR_SYSTEM, "the keeper ended with status %d", WEXITSTATUS(status));
}

bool keeper_stop(struct keeper *keeper, struct err *err)
{
    if (!keeper)
        return true;
    wire_fini(&keeper->greeting);
    fd_drop(&keeper->control);
    fd_drop(&keeper->socket);
    fd_drop(&keeper->info.gone_fd);
    bool ok = keeper->info.pid <= 0 || await_exit(keeper->info.pid, err);
    cgroup_tree_fini(&keeper->cgroups);
    layout_close(&keeper->layout);
    free(keeper);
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
