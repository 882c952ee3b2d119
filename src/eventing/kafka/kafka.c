#include "eventing/kafka/kafka.h"

#include "base/alloc.h"
#include "eventing/kafka/fleet.h"

struct kafka {
    struct fleet sources, sinks;
};

struct kafka *kafka_new(struct cluster *cluster, struct plane *plane)
{
    struct kafka *kafka = xmalloc(sizeof *kafka);
    fleet_init(&kafka->sources, cluster, plane, &kafka_source_controller);
    fleet_init(&kafka->sinks, cluster, plane, &kafka_sink_controller);
    return kafka;
}

void kafka_free(struct kafka *kafka)
{
    if (!kafka)
        return;
    fleet_stop(&kafka->sources);
    fleet_stop(&kafka->sinks);
    fleet_fini(&kafka->sources);
    fleet_fini(&kafka->sinks);
    free(kafka);
}
