#include "cli/wiring/observer.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/watch.h"
#include "telemetry/telemetry.h"

struct observer {
    struct cluster *cluster;
    struct telemetry *telemetry;
    struct cluster_subscription *settings;
    void (*write_more)(void *arg, struct buf *out);
    void *arg;
};

static struct unready_pods count_pods(void *arg, const char *ns, const char *revision)
{
    const struct observer *o = arg;
    struct unready_pods unready = {0};
    json_auto_t *pods = cluster_list_labeled(o->cluster, KIND_POD, ns, LABEL_REVISION, revision);
    obj_each(pod, pods) {
        const char *phase = obj_str(pod, "status.phase");
        bool pending = text_eq(phase, "Pending"), running = text_eq(phase, "Running");
        bool terminating = running && obj_get(pod, "metadata.deletionTimestamp");
        /* A pod that naps is no replica. */
        bool failing = running && !condition_is_true(pod, CONDITION_READY) &&
                       !text_eq(condition_reason(pod, CONDITION_READY), "Napping");
        unready.pending += pending;
        unready.terminating += terminating;
        unready.all += pending || terminating || failing;
    }
    return unready;
}

static void write_more(void *arg, struct buf *out)
{
    const struct observer *o = arg;
    o->write_more(o->arg, out);
}

static void on_config(void *arg)
{
    const struct observer *o = arg;
    telemetry_configure(o->telemetry, cluster_config(o->cluster));
}

struct observer *observer_new(struct cluster *cluster, int metrics_fd,
                              void (*more)(void *arg, struct buf *out), void *arg, struct err *err)
{
    scoped(free_drop) struct observer *o = xcalloc(1, sizeof *o);
    const struct telemetry_options options = {
        .metrics_fd = metrics_fd,
        .hooks = {count_pods, write_more, o},
    };
    *o = (struct observer){.cluster = cluster, .write_more = more, .arg = arg};
    o->telemetry = telemetry_new(cluster_loop(cluster), &options, err);
    if (!o->telemetry)
        return NULL;
    o->settings = cluster_subscribe_config(cluster, on_config, o);
    on_config(o);
    return take(o);
}

void observer_free(struct observer *observer)
{
    if (!observer)
        return;
    cluster_unsubscribe(observer->settings);
    telemetry_free(observer->telemetry);
    free(observer);
}
