#include "cluster/clock_step.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/clock_watch.h"
#include "base/log.h"
#include "cluster/backend.h"

static void on_stepped(void *arg, int64_t by_ms)
{
    struct cluster *cluster = arg;
    if (cluster->set_clock_ms)
        return;
    log_warn("cluster", "the clock has jumped %s by %s", by_ms > 0 ? "forward" : "back",
             duration_format_age(llabs(by_ms)).text);
    cluster->stepped_ms = clock_wall_ms();
    alarms_set_off(cluster);
}

void cluster_watch_clock(struct cluster *cluster)
{
    cluster->clock_watch = clock_watch_new(cluster->loop, on_stepped, cluster);
}

int64_t cluster_clock_stepped_ms(struct cluster *cluster)
{
    clock_watch_look(cluster->clock_watch);
    return cluster->stepped_ms;
}
