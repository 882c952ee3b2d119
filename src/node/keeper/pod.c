#include "node/keeper/pod.h"

#include <sched.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "node/keeper/crun.h"
#include "node/keeper/firewall.h"
#include "node/keeper/freezer.h"
#include "node/keeper/volume.h"

struct kept_pod *kept_pod_find(struct keep *keep, uint64_t id)
{
    list_foreach(pod, &keep->pods, struct kept_pod, link)
        if (pod->order.request.call == id && !pod->ending)
            return pod;
    return NULL;
}

/* Creation. All these files are in memory, so the keeper writes them itself. */

static bool write_etc_files(const struct kept_pod *pod, const union address *address,
                            struct err *err)
{
    const struct keeper_pod_spec *spec = pod->spec;
    scoped(free_drop) char *hostname = xasprintf("%s\n", spec->hostname);
    scoped(free_drop) char *hosts =
        xasprintf("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n%s\t%s\n%s",
                  address_format_ip(address).text, spec->hostname, spec->hosts ?: "");
    scoped(fd_drop) int dir = open(pod->run_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return file_write(dir, "hostname", slice_of(hostname), 0644, err) &&
           file_write(dir, "hosts", slice_of(hosts), 0644, err) &&
           file_write(dir, "resolv.conf", slice_of(spec->resolv_conf), 0644, err);
}

/* `failure` says why, if there is no sandbox. */
static void settle(struct kept_pod *pod, struct sandbox *sandbox, const struct err *failure)
{
    struct keeper_answer answer = {.call = pod->order.request.call};
    pod->sandbox = sandbox;
    if (sandbox) {
        answer.address = address_from_host_order(sandbox->ip);
        write_etc_files(pod, &answer.address, &pod->failure);
    } else {
        err_set(&pod->failure, failure->code, "%s", failure->message);
    }
    answer.error = pod->failure.code;
    answer.text = pod->failure.message;
    keep_send(pod->keep, &answer, -1);
    kept_pod_advance(pod);
}

static void on_sandbox(void *arg, struct sandbox *sandbox, const struct err *failure)
{
    struct kept_pod *pod = arg;
    pod->errands--;
    settle(pod, sandbox, failure);
}

bool kept_pod_create(struct keep *keep, struct keep_order *order, struct err *err)
{
    const char *uid = order->request.pod_spec.uid;
    list_foreach(other, &keep->pods, struct kept_pod, link)
        if (text_eq(other->spec->uid, uid))
            return err_set(err, ERR_EXISTS, "a pod with the UID %s exists already", uid);

    if (!rootless_fit_pod(keep, &order->request.pod_spec, err))
        return false;

    struct kept_pod *pod = xcalloc(1, sizeof *pod);
    pod->keep = keep;
    pod->order = keep_order_take(order);
    pod->spec = &pod->order.request.pod_spec;
    pod->run_dir = xasprintf("run/pods/%s", uid);
    pod->scratch_dir = xasprintf("scratch/%s", uid);
    pod->cgroup = cgroup_of_pod(uid);
    list_init(&pod->containers);
    list_push_front(&keep->pods, &pod->link);
    if (pod->spec->share_processes)
        kept_container_add_pause(pod);

    struct sandbox *spare = NULL;
    if (crun_find_other(pod->spec->runtime, &pod->runtime, err) &&
        dir_make(AT_FDCWD, pod->run_dir, 0700, err) && kept_volumes_write(pod, err) &&
        !(spare = sandbox_take(keep->sandboxes)) &&
        sandbox_make(keep->sandboxes, on_sandbox, pod, err))
        pod->errands++;
    else
        settle(pod, spare, err);
    return true;
}

/* Removal */

static void pod_free(struct kept_pod *pod)
{
    list_remove(&pod->link);
    sandbox_free(pod->keep->sandboxes, pod->sandbox);
    wire_fini(&pod->order.message);
    err_fini(&pod->failure);
    free(pod->run_dir);
    free(pod->scratch_dir);
    free(pod->cgroup);
    free(pod->runtime);
    free(pod);
}

static bool remove_leftovers(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct kept_pod *pod = arg;
    scoped(free_drop) char *logs = xasprintf("logs/%s", pod->spec->uid);
    if (pod->sandbox)
        sandbox_unlink(&pod->keep->bridge, pod->sandbox->ip);
    return cgroup_remove(pod->keep->cgroups, pod->cgroup, err) &&
           dir_remove(AT_FDCWD, pod->run_dir, err) && dir_remove(AT_FDCWD, logs, err) &&
           dir_remove(AT_FDCWD, pod->scratch_dir, err);
}

static void on_removed(void *arg, const struct errand_end *end)
{
    struct kept_pod *pod = arg;
    if (end->failure)
        log_warn("keeper", "pod %s: %s", pod->spec->uid, end->failure->message);
    keep_answer(pod->keep, pod->removal_call, end->failure);
    pod_free(pod);
}

static void start_removal(struct kept_pod *pod)
{
    struct errand_spec spec = {.work = remove_leftovers, .done = on_removed, .arg = pod};
    if (pod->sandbox) {
        spec.keep = pod->sandbox->fds;
        spec.keep_count = SANDBOX_FDS;
    }
    pod->errands++;
    errand_start(&pod->keep->reaper, &spec);
    for (size_t i = 0; i < spec.keep_count; i++)
        fd_drop(&pod->sandbox->fds[i]);
}

void kept_pod_end(struct kept_pod *pod)
{
    if (pod->ending)
        return;
    pod->ending = true;
    err_set(&pod->failure, ERR_NOT_FOUND, "the pod was removed");
    list_foreach(container, &pod->containers, struct kept_container, link)
        kept_container_kill(container);
    scoped(err_fini) struct err err = {0};
    if (!kept_pod_unfreeze(pod, &err))
        log_warn("keeper", "pod %s: %s", pod->spec->uid, err.message);
    kept_pod_advance(pod);
}

bool kept_pod_remove(struct keep *keep, struct keep_order *order, struct err *err)
{
    (void)err;
    struct kept_pod *pod = kept_pod_find(keep, order->request.pod);
    if (pod) {
        pod->removal_call = order->request.call;
        kept_pod_end(pod);
    } else {
        keep_answer(keep, order->request.call, NULL);
    }
    return true;
}

void kept_pod_advance(struct kept_pod *pod)
{
    list_foreach(container, &pod->containers, struct kept_container, link) {
        if (container->state != KEPT_WAITING)
            continue;
        if (pod->failure.code)
            kept_container_refuse(container, &pod->failure);
        else if (pod->sandbox &&
                 (!pod->pause || pod->pause == container || pod->pause->state == KEPT_RUNNING))
            kept_container_launch(container);
    }
    if (!pod->ending || pod->errands || pod->execs || !list_empty(&pod->containers))
        return;
    /* A keeper that stops removes all that its pods leave in one sweep. */
    if (pod->keep->stopping)
        pod_free(pod);
    else
        start_removal(pod);
}

/* The pod's network */

static bool has_sandbox(const struct kept_pod *pod, struct err *err)
{
    return pod->sandbox || err_set(err, ERR_NOT_FOUND, "the pod has no sandbox");
}

bool kept_pod_list_ports(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    scoped(buf_fini) struct buf ports = {0};
    if (!has_sandbox(pod, err) || !sandbox_list_ports(pod->sandbox, &ports, err))
        return false;
    struct keeper_answer answer = {.call = order->request.call, .data = buf_slice(&ports)};
    keep_send(pod->keep, &answer, -1);
    return true;
}

struct exposure {
    const struct kept_pod *pod;
    uint16_t port;
};

static bool expose(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct exposure *exposure = arg;
    if (setns(exposure->pod->sandbox->fds[SANDBOX_NET], CLONE_NEWNET) < 0)
        return err_errno(err, "cannot enter the pod's network");
    return firewall_expose_loopback(&exposure->pod->keep->bridge, exposure->port, err);
}

bool kept_pod_expose_loopback(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    if (!has_sandbox(pod, err))
        return false;
    struct exposure exposure = {pod, order->request.number};
    keep_delegate(pod->keep, order->request.call,
                  (struct errand_spec){.work = expose,
                                       .work_arg = &exposure,
                                       .keep = &pod->sandbox->fds[SANDBOX_NET],
                                       .keep_count = 1});
    return true;
}
