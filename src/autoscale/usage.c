#include "autoscale/usage.h"

#include "api/condition.h"
#include "api/object.h"
#include "autoscale/count.h"
#include "autoscale/hpa.h"
#include "base/alloc.h"
#include "base/quantity.h"
#include "base/text.h"

struct reading {
    struct autoscale_usage totals;
    int64_t at_us;
    double millicores; /* negative until there are two readings */
};

/* One item of spec.metrics. Amounts are in thousandths of a core or a byte, so that round figures
 * stay exact. */
struct goal {
    const char *resource;
    bool cpu;
    double percent, average; /* one of them is positive */
};

void usage_fini(struct usage *usage)
{
    map_clear(&usage->readings, free);
}

void usage_read(struct usage *usage, const struct autoscale_hooks *hooks, const json_t *pods,
                int64_t now_us)
{
    scoped(usage_fini) struct usage previous = *usage;
    *usage = (struct usage){0};
    obj_each(pod, pods) {
        struct autoscale_usage totals;
        if (!hooks->usage(hooks->arg, obj_namespace(pod), obj_name(pod), &totals))
            continue;
        struct reading *reading = xmalloc(sizeof *reading);
        *reading = (struct reading){totals, now_us, -1};
        const struct reading *last = map_get(&previous.readings, obj_uid(pod));
        if (last && now_us > last->at_us)
            reading->millicores = 1000 * (double)(totals.cpu_us - last->totals.cpu_us) /
                                  (double)(now_us - last->at_us);
        map_put(&usage->readings, obj_uid(pod), reading);
    }
}

/* 0 if it is absent. */
static double amount_of(const json_t *quantity)
{
    scoped(err_fini) struct err err = {0};
    int64_t milli = 0;
    return quantity && quantity_from_json(quantity, &milli, &err) ? (double)milli : 0;
}

static bool parse_goal(const json_t *metric, struct goal *goal, struct err *err)
{
    const char *resource = obj_str(metric, "resource.name") ?: "";
    *goal = (struct goal){
        .resource = resource,
        .cpu = text_eq(resource, "cpu"),
        .percent = (double)obj_int(metric, "resource.target.averageUtilization", 0),
        .average = amount_of(obj_get(metric, "resource.target.averageValue")),
    };
    if (!goal->cpu && !text_eq(resource, "memory"))
        return err_set(err, ERR_UNSUPPORTED,
                       "only the cpu and memory of whole pods are measured; use one of those");
    if (goal->average > 0)
        goal->percent = 0;
    return goal->percent > 0 || goal->average > 0 ||
           err_set(err, ERR_INVALID, "the target for %s must be above zero", resource);
}

static bool sum_requests(const json_t *pod, const struct goal *goal, double *sum, struct err *err)
{
    const json_t *containers = obj_get(pod, "spec.containers");
    obj_each(container, containers) {
        double request =
            amount_of(json_object_get(obj_get(container, "resources.requests"), goal->resource));
        if (request <= 0)
            return err_set(err, ERR_INVALID,
                           "missing request for %s in container %s: a utilization target is a "
                           "share of resources.requests.%s",
                           goal->resource, obj_str(container, "name"), goal->resource);
        *sum += request;
    }
    return true;
}

static struct hpa_pod view_pod(const struct usage *usage, const json_t *pod,
                               const struct goal *goal, double request)
{
    struct hpa_pod view = {
        .state = HPA_POD_MEASURED,
        .target = goal->average > 0 ? goal->average : request * goal->percent / 100,
    };
    view.unseen = fmax(view.target, request);
    const struct reading *reading = map_get(&usage->readings, obj_uid(pod));
    /* What a pod burns while it starts says nothing about the load. */
    if (!text_eq(obj_str(pod, "status.phase"), "Running") ||
        (goal->cpu && !condition_is_true(pod, CONDITION_READY)))
        view.state = HPA_POD_UNREADY;
    else if (!reading || (goal->cpu && reading->millicores < 0))
        view.state = HPA_POD_MISSING;
    else
        view.usage = goal->cpu ? reading->millicores : 1000 * (double)reading->totals.memory_bytes;
    return view;
}

static json_t *current_metric(const struct goal *goal, double used, double requested, size_t pods)
{
    double average = used / (double)pods;
    json_t *current = json_pack("{s:o}", "averageValue",
                                goal->cpu ? json_sprintf("%.0fm", ceil(average))
                                          : json_sprintf("%.0f", average / 1000));
    if (requested > 0)
        obj_set(current, "averageUtilization", json_integer(count_floor(100 * used / requested)));
    return json_pack("{s:s, s:{s:s, s:o}}", "type", "Resource", "resource", "name", goal->resource,
                     "current", current);
}

static json_t *weigh(const struct usage *usage, const json_t *pods, const struct goal *goal,
                     struct hpa_pod *views, struct err *err)
{
    double used = 0, requested = 0;
    size_t measured = 0;
    obj_each(pod, pods) {
        double request = 0;
        if (goal->percent > 0 && !sum_requests(pod, goal, &request, err))
            return NULL;
        views[pod_index] = view_pod(usage, pod, goal, request);
        if (views[pod_index].state == HPA_POD_MEASURED) {
            used += views[pod_index].usage;
            requested += request;
            measured++;
        }
    }
    if (measured)
        return current_metric(goal, used, requested, measured);
    err_set(err, ERR_UNAVAILABLE, "no ready pod has a %s reading yet", goal->resource);
    return NULL;
}

json_t *usage_recommend(const struct usage *usage, const json_t *pods, const json_t *metric,
                        int32_t replicas, int32_t *recommended, struct err *err)
{
    struct goal goal;
    if (!parse_goal(metric, &goal, err))
        return NULL;
    scoped(free_drop) struct hpa_pod *views = xcalloc(json_array_size(pods) + 1, sizeof *views);
    json_t *current = weigh(usage, pods, &goal, views, err);
    if (current)
        *recommended = hpa_recommend(views, json_array_size(pods), replicas);
    return current;
}
