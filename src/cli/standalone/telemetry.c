#include "cli/standalone/parts.h"
#include "cli/wiring/metrics.h"
#include "cli/wiring/observer.h"
#include "eventing/plane/plane.h"
#include "node/node.h"

static void write_more(void *arg, struct buf *out)
{
    struct standalone *s = arg;
    json_auto_t *topics = plane_report(s->plane), *devices = node_report_devices(s->node);
    metrics_write_backlogs(out, topics);
    metrics_write_devices(out, devices);
}

bool standalone_start_telemetry(struct standalone *s, const struct standalone_options *options,
                                struct err *err)
{
    s->observer = observer_new(s->cluster, options->metrics.fd, write_more, s, err);
    return s->observer;
}

void standalone_free_telemetry(struct standalone *s)
{
    observer_free(s->observer);
}
