#include "telemetry/telemetry.h"

#include "api/condition.h"
#include "api/keys.h"
#include "api/object.h"
#include "base/text.h"
#include "cli/standalone/metrics.h"
#include "cli/standalone/parts.h"
#include "cluster/watch.h"
#include "eventing/plane/plane.h"
#include "node/node.h"

static struct unready_pods count_pods(void *arg, const char *ns, const char *revision)
{
    struct standalone *s = arg;
    struct unready_pods unready = {0};
    json_auto_t *pods = cluster_list_labeled(s->cluster, KIND_POD, ns, LABEL_REVISION, revision);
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
    struct standalone *s = arg;
    json_auto_t *topics = plane_report(s->plane), *devices = node_report_devices(s->node);
    metrics_write_backlogs(out, topics);
    metrics_write_devices(out, devices);
}

static void on_config(void *arg)
{
    struct standalone *s = arg;
    telemetry_configure(s->telemetry, cluster_config(s->cluster));
}

bool standalone_start_telemetry(struct standalone *s, const struct standalone_options *options,
                                struct err *err)
{
    const struct telemetry_options telemetry = {
        .metrics_fd = options->metrics.fd,
        .hooks = {count_pods, write_more, s},
    };
    s->telemetry = telemetry_new(cluster_loop(s->cluster), &telemetry, err);
    if (!s->telemetry)
        return false;
    s->telemetry_settings = cluster_subscribe_config(s->cluster, on_config, s);
    on_config(s);
    return true;
}

void standalone_free_telemetry(struct standalone *s)
{
    cluster_unsubscribe(s->telemetry_settings);
    telemetry_free(s->telemetry);
}
