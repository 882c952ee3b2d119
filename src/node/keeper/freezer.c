#include "node/keeper/freezer.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/file.h"

enum {
    MAX_STATUS_BYTES = 64 << 10
};

bool kept_pod_freeze(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    if (!pod->spec->freezable)
        return err_set(err, ERR_INVALID, "the pod was not made to be frozen");
    if (!cgroup_freeze(pod->keep->cgroups, pod->cgroup, true, err))
        return false;
    pod->frozen = true;
    keep_answer(pod->keep, order->request.call, NULL);
    return true;
}

static void allow_swap(const struct kept_pod *pod, bool allowed)
{
    list_foreach(container, &pod->containers, struct kept_container, link)
        if (container->spec->memory_limit_bytes)
            cgroup_allow_swap(pod->keep->cgroups, container->cgroup, allowed);
}

static bool reclaim(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct kept_pod *pod = arg;
    return cgroup_reclaim(pod->keep->cgroups, pod->cgroup, err);
}

static void on_reclaimed(void *arg, const struct errand_end *end)
{
    struct kept_pod *pod = arg;
    pod->reclaimer = NULL;
    pod->errands--;
    allow_swap(pod, false);
    keep_answer(pod->keep, pod->reclaim_call, end->failure);
    kept_pod_advance(pod);
}

bool kept_pod_reclaim(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    if (!pod->frozen || pod->reclaimer)
        return err_set(err, ERR_CONFLICT, "the pod is not frozen, or is being paged out already");
    allow_swap(pod, true);
    pod->errands++;
    pod->reclaim_call = order->request.call;
    pod->reclaimer =
        errand_start(&pod->keep->reaper,
                     &(struct errand_spec){.work = reclaim, .done = on_reclaimed, .arg = pod});
    return true;
}

bool kept_pod_unfreeze(struct kept_pod *pod, struct err *err)
{
    if (pod->reclaimer)
        errand_kill(pod->reclaimer);
    if (pod->frozen && !cgroup_freeze(pod->keep->cgroups, pod->cgroup, false, err))
        return false;
    pod->frozen = false;
    return true;
}

/* Whether the process was killed while it was frozen, and so dies as soon as it is thawed. */
static bool is_doomed(pid_t pid)
{
    scoped(free_drop) char *path = xasprintf("/proc/%d/status", pid);
    scoped(buf_fini) struct buf status = {0};
    scoped(err_fini) struct err gone = {0};
    if (!file_read(AT_FDCWD, path, MAX_STATUS_BYTES, &status, &gone))
        return true;
    const char *pending = strstr(buf_slice(&status).data, "\nShdPnd:");
    return pending && strtoull(pending + strlen("\nShdPnd:"), NULL, 16) >> (SIGKILL - 1) & 1;
}

bool kept_pod_thaw(struct kept_pod *pod, struct keep_order *order, struct err *err)
{
    const char *killed = NULL;
    list_foreach(container, &pod->containers, struct kept_container, link)
        if (container->process.pid && is_doomed(container->process.pid))
            killed = container->spec->name ?: "pause";
    if (!kept_pod_unfreeze(pod, err))
        return false;
    if (killed)
        return err_set(err, ERR_UNAVAILABLE, "container %s was killed while it was frozen", killed);
    keep_answer(pod->keep, order->request.call, NULL);
    return true;
}
