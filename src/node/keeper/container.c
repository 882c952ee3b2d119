/* A container's life: an errand prepares it and becomes `crun run --detach`; when crun has gone,
 * the keeper is the parent of the container's first process; when that ends, another errand removes
 * what is left. One that is prepared gets `crun create` instead, and waits for its start. */
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "node/keeper/crun.h"
#include "node/keeper/launch.h"
#include "node/keeper/pod.h"

enum {
    MAX_CONTAINERS = 256,
    MAX_TERMINATION_MESSAGE = 4096,
};

static struct kept_container *container_new(struct kept_pod *pod)
{
    struct kept_container *container = xcalloc(1, sizeof *container);
    uint64_t serial = ++pod->keep->last_serial;
    container->pod = pod;
    container->spec = &container->order.request.container;
    container->bundle = xasprintf("%s/%" PRIu64, pod->run_dir, serial);
    container->scratch_dir = xasprintf("%s/%" PRIu64, pod->scratch_dir, serial);
    container->cgroup = xasprintf("%s/%" PRIu64, pod->cgroup, serial);
    list_push_back(&pod->containers, &container->link);
    return container;
}

static void container_free(struct kept_container *container)
{
    list_remove(&container->link);
    if (container->pod->pause == container)
        container->pod->pause = NULL;
    wire_fini(&container->order.message);
    free(container->bundle);
    free(container->scratch_dir);
    free(container->cgroup);
    free(container);
}

struct kept_container *kept_container_find(struct kept_pod *pod, const char *name)
{
    list_foreach(container, &pod->containers, struct kept_container, link)
        if (container->state != KEPT_ENDED && text_eq(container->spec->name, name))
            return container;
    return NULL;
}

/* Its end */

static bool remove_leftovers(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct kept_container *container = arg;
    if (!cgroup_remove(container->pod->keep->cgroups, container->cgroup, err))
        return false;
    if (kept_container_has_devices(container))
        crun_delete(container->pod->runtime, container->bundle);
    return dir_remove(AT_FDCWD, container->bundle, err) &&
           dir_remove(AT_FDCWD, container->scratch_dir, err);
}

static void on_removed(void *arg, const struct errand_end *end)
{
    struct kept_container *container = arg;
    struct kept_pod *pod = container->pod;
    if (end->failure)
        log_warn("keeper", "pod %s: %s", pod->spec->uid, end->failure->message);
    container_free(container);
    kept_pod_advance(pod);
}

/* `cause` is why the pod cannot go on, should this be its pause container. */
static void retire(struct kept_container *container, const char *cause)
{
    struct kept_pod *pod = container->pod;
    if (container == pod->pause && !pod->failure.code)
        err_set(&pod->failure, ERR_SYSTEM, "the pod cannot share a process namespace: %s", cause);
    container->state = KEPT_ENDED;
    if (pod->ending && !kept_container_has_devices(container)) {
        container_free(container); /* the pod's removal takes its leftovers along */
    } else {
        const struct errand_spec spec = {
            .work = remove_leftovers, .done = on_removed, .arg = container};
        errand_start(&pod->keep->reaper, &spec);
    }
    kept_pod_advance(pod);
}

static char *termination_message(const struct kept_container *container)
{
    scoped(free_drop) char *path = xasprintf("%s/" LAUNCH_TERMINATION_FILE, container->bundle);
    scoped(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[MAX_TERMINATION_MESSAGE];
    ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof text);
    return text_from_bytes((struct slice){text, MAX(size, 0)});
}

static void on_ended(struct reaper_watch *watch, int status)
{
    struct kept_container *container = container_of(watch, struct kept_container, process);
    struct kept_pod *pod = container->pod;
    logfile_close(take(container->log));
    scoped(free_drop) char *message = termination_message(container);
    struct keeper_answer answer = {
        .call = pod->order.request.call,
        .exited = container->spec->name,
        .number = crun_exit_code(status),
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
        .killed = status && cgroup_saw_oom_kill(pod->keep->cgroups, container->cgroup),
        .text = message,
    };
    if (container != pod->pause && !kept_container_is_ahead(container))
        keep_send(pod->keep, &answer, -1);
    retire(container, "its first process ended");
}

void kept_container_kill(struct kept_container *container)
{
    container->pending_signal = SIGKILL;
    if (container->launcher)
        errand_kill(container->launcher);
    else if (container->process.pid)
        kill(container->process.pid, SIGKILL);
}

/* Its start */

static void fail_to_start(struct kept_container *container, struct err *err)
{
    struct keep *keep = container->pod->keep;
    logfile_close(take(container->log));
    if (cgroup_saw_oom_kill(keep->cgroups, container->cgroup))
        err_set(err, ERR_INVALID,
                "the container ran out of memory before its command could start: raise "
                "resources.limits.memory");
    keep_answer(keep, container->order.request.call, err);
    retire(container, err->message);
}

static void announce(struct kept_container *container, pid_t pid)
{
    struct keeper_answer answer = {.call = container->order.request.call, .number = pid};
    container->state = KEPT_RUNNING;
    keep_send(container->pod->keep, &answer, -1);
}

static void on_launched(void *arg, const struct errand_end *end)
{
    struct kept_container *container = arg;
    struct keep *keep = container->pod->keep;
    scoped(err_fini) struct err err = {0};
    container->launcher = NULL;
    pid_t pid = crun_outcome(container->bundle, end, &err);
    if (!pid) {
        fail_to_start(container, &err);
        return;
    }
    if (kept_container_is_ahead(container))
        container->state = KEPT_CREATED;
    else
        announce(container, pid);
    int status;
    if (errand_saw_exit(end, pid, &status)) {
        on_ended(&container->process, status);
        return;
    }
    reaper_watch(&keep->reaper, &container->process, pid, on_ended);
    if (container->pending_signal)
        kill(pid, container->pending_signal);
    /* crun ran in the container's cgroup, and the app should not be throttled for that. */
    cgroup_limit_cpu(keep->cgroups, container->cgroup, container->spec->cpu_limit_milli, &err);
    kept_pod_advance(container->pod);
}

void kept_container_launch(struct kept_container *container)
{
    struct kept_pod *pod = container->pod;
    struct launch launch = {.container = container};
    int keep[SANDBOX_FDS + LOGFILE_STREAMS];
    scoped(err_fini) struct err err = {0};
    if (!(container->log = logfile_new(&pod->keep->loop, launch.output, &err))) {
        kept_container_refuse(container, &err);
        return;
    }
    memcpy(keep, pod->sandbox->fds, sizeof pod->sandbox->fds);
    memcpy(keep + SANDBOX_FDS, launch.output, sizeof launch.output);
    const struct errand_spec spec = {.work = launch_container,
                                     .work_arg = &launch,
                                     .done = on_launched,
                                     .arg = container,
                                     .keep = keep,
                                     .keep_count = countof(keep),
                                     .leaves_orphan = true};
    container->state = KEPT_LAUNCHING;
    container->launcher = errand_start(&pod->keep->reaper, &spec);
    for (int i = 0; i < LOGFILE_STREAMS; i++)
        close(launch.output[i]);
    if (container != pod->pause)
        logfile_begin(container->log, pod->spec->uid, container->spec->name, container->spec->run);
}

void kept_container_refuse(struct kept_container *container, const struct err *failure)
{
    struct kept_pod *pod = container->pod;
    if (container == pod->pause && !pod->failure.code)
        err_set(&pod->failure, failure->code, "%s", failure->message);
    keep_answer(pod->keep, container->order.request.call, failure);
    container_free(container);
}

void kept_container_add_pause(struct kept_pod *pod)
{
    static const char *const nothing[] = {NULL};
    static const char *const all[] = {"ALL", NULL};
    pod->pause = container_new(pod);
    pod->pause->order.request.container = (struct keeper_container_spec){
        .layers = nothing,
        .args = launch_pause_args,
        .user = "65535",
        .group = "65535",
        .cap_drop = all,
        .no_new_privileges = true,
        .read_only_root = true,
    };
}

static bool add_container(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    const char *name = order->request.container.name;
    size_t count = 0;
    list_foreach(other, &pod->containers, struct kept_container, link)
        count++;
    if (kept_container_find(pod, name))
        return err_set(err, ERR_CONFLICT, "container %s is still running", name);
    if (count >= MAX_CONTAINERS)
        return err_set(err, ERR_TOO_LARGE, "a pod has at most %d containers", MAX_CONTAINERS);
    container_new(pod)->order = keep_order_take(order);
    kept_pod_advance(pod);
    return true;
}

/* The request has been answered already, so nobody hears of a failure. A start meets it again. */
bool kept_container_prepare(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    if (pod->runtime || *order->request.container.devices)
        return err_set(err, ERR_UNSUPPORTED, "only crun creates ahead, and only without devices");
    keep_answer(pod->keep, order->request.call, NULL);
    order->request.call = 0;
    return add_container(pod, order, err);
}

/* Takes the order if the container is the very one that it asks for, and could be set going. */
static bool start_prepared(struct kept_container *container, struct keep_order *order)
{
    if (container->state != KEPT_CREATED ||
        !keeper_containers_equal(container->spec, &order->request.container) ||
        !crun_start(container->bundle))
        return false;
    wire_fini(&container->order.message);
    container->order = keep_order_take(order);
    announce(container, container->process.pid);
    return true;
}

/* It gives up its name and its share of the pod's weight at once, and the rest when it has died. */
static void discard_prepared(struct kept_container *container)
{
    container->order.request.container.name = NULL;
    container->order.request.container.cpu_request_milli = 0;
    if (container->state == KEPT_WAITING)
        container_free(container);
    else
        kept_container_kill(container);
}

bool kept_container_start(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    struct kept_container *prepared = kept_container_find(pod, order->request.container.name);
    if (prepared && kept_container_is_ahead(prepared)) {
        if (start_prepared(prepared, order))
            return true;
        discard_prepared(prepared);
    }
    return add_container(pod, order, err);
}

bool kept_container_signal(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    (void)err;
    struct kept_container *container = kept_container_find(pod, order->request.name);
    if (container && container->process.pid)
        kill(container->process.pid, order->request.number);
    else if (container && container->pending_signal != SIGKILL)
        container->pending_signal = order->request.number;
    keep_answer(pod->keep, order->request.call, NULL);
    return true;
}
