#include "kube/pods/shrink.h"

#include "api/condition.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "kube/pods/standing.h"

#define DELETION_COST "controller.kubernetes.io/pod-deletion-cost"

static const char *const costs[] = {
    [SHRINK_DRAINING] = "-2147483646", [SHRINK_DRAINED] = "-2147483647"};

/* A ReplicaSet takes pods that are not Ready first, whatever they cost. */
static int goes_sooner(const void *left, const void *right)
{
    const struct shrink_pod *a = left, *b = right;
    if (a->ready != b->ready)
        return a->ready ? 1 : -1;
    if (a->mark != b->mark)
        return a->mark > b->mark ? -1 : 1;
    if (a->load != b->load)
        return a->load < b->load ? -1 : 1;
    return (a->created_ms < b->created_ms) - (a->created_ms > b->created_ms);
}

static bool is_drained(const struct shrink_pod *pod)
{
    return pod->mark != SHRINK_STAYS && pod->draining_ms >= SHRINK_SETTLE_MS &&
           (pod->load == 0 || pod->draining_ms >= pod->patience_ms);
}

int32_t shrink_plan(struct shrink_pod *pods, size_t count, int32_t want)
{
    qsort(pods, count, sizeof *pods, goes_sooner);
    size_t going = count - MIN(count, (size_t)want), gone = 0;
    bool blocked = false;
    for (size_t i = 0; i < count; i++) {
        struct shrink_pod *pod = &pods[i];
        pod->mark = i >= going ? SHRINK_STAYS : is_drained(pod) ? SHRINK_DRAINED : SHRINK_DRAINING;
        gone += pod->mark == SHRINK_DRAINED && !(pod->ready && blocked);
        blocked |= pod->mark == SHRINK_DRAINING && !pod->ready;
    }
    return want + (int32_t)(going - gone);
}

static bool write_mark(struct cluster *cluster, const json_t *pod, enum shrink_mark mark,
                       struct err *err)
{
    const char *since = obj_annotation(pod, ANNOTATION_DRAINING);
    if (mark == SHRINK_STAYS ? !since
                             : since && text_eq(obj_annotation(pod, DELETION_COST), costs[mark]))
        return true;
    const struct time_text now = time_format_ns(cluster_now_ms(cluster) * 1000 * 1000);
    json_auto_t *next = json_deep_copy(pod);
    obj_set_annotation(next, ANNOTATION_DRAINING, mark == SHRINK_STAYS ? NULL : since ?: now.text);
    obj_set_annotation(next, DELETION_COST, costs[mark]);
    json_auto_t *stored = cluster_update(cluster, KIND_POD, next, NULL, err);
    return stored || err_wrap(err, "mark Pod \"%s\"", obj_name(pod));
}

bool shrink_choose(struct cluster *cluster, const json_t *pod, struct err *err)
{
    return write_mark(cluster, pod, SHRINK_DRAINING, err);
}

static struct shrink_pod read_pod(json_t *pod, int64_t now_ms)
{
    const char *since = obj_annotation(pod, ANNOTATION_DRAINING);
    int64_t since_ms = 0;
    time_parse(since, &since_ms);
    int64_t grace_s = obj_int(pod, "spec.terminationGracePeriodSeconds", 0);
    return (struct shrink_pod){
        .object = pod,
        .ready = condition_is_true(pod, CONDITION_READY),
        .created_ms = obj_created_ms(pod),
        .draining_ms = now_ms - since_ms,
        .patience_ms = 1000 * MIN(grace_s, INT32_MAX),
        .mark = since ? SHRINK_DRAINING : SHRINK_STAYS,
    };
}

bool shrink_step(struct cluster *cluster, const struct pods_hooks *hooks, const json_t *deployment,
                 int32_t *replicas, struct err *err)
{
    const char *ns = obj_namespace(deployment), *revision = obj_label(deployment, LABEL_REVISION);
    if (!revision)
        return true;
    json_auto_t *all = cluster_list_labeled(cluster, KIND_POD, ns, LABEL_REVISION, revision);
    scoped(free_drop) struct shrink_pod *pods = xcalloc(json_array_size(all) + 1, sizeof *pods);
    size_t count = 0;
    obj_each(pod, all)
        if (standing_live(pod))
            pods[count++] = read_pod(pod, cluster_now_ms(cluster));

    /* Pods beyond the present replicas are either marked and about to be deleted, or the surge of
     * a rolling update, which is no reason to drain any. */
    int32_t now = (int32_t)obj_int(deployment, "spec.replicas", 0), want = *replicas;
    size_t marked = 0;
    for (size_t i = 0; i < count; i++)
        marked += pods[i].mark != SHRINK_STAYS;
    if (want >= now)
        want = MAX(want, (int32_t)(count - marked));
    for (size_t i = 0; count > (size_t)want && i < count; i++)
        pods[i].load = hooks->load(hooks->arg, ns, revision, obj_name(pods[i].object));

    int32_t allowed = shrink_plan(pods, count, want);
    for (size_t i = 0; i < count; i++)
        if (!write_mark(cluster, pods[i].object, pods[i].mark, err))
            return false;
    if (*replicas < now)
        *replicas = MIN(allowed, now);
    return true;
}
