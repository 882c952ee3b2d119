#include "eventing/kafka/kafka.h"

#include "base/alloc.h"
#include "eventing/kafka/fleet.h"

struct kafka {
    struct fleet sources, sinks;
};

struct kafka *kafka_new_replica(struct cluster *cluster, struct plane *plane)
{
    struct kafka *kafka = xmalloc(sizeof *kafka);
    *kafka = (struct kafka){{.plane = plane}, {.plane = plane}};
    kafka->sources.controller = controller_new(cluster, &kafka_source_controller, &kafka->sources);
    kafka->sinks.controller = controller_new(cluster, &kafka_sink_controller, &kafka->sinks);
    kafka_lead(kafka, false);
    return kafka;
}

void kafka_lead(struct kafka *kafka, bool lead)
{
    controller_mute(kafka->sources.controller, !lead);
    controller_mute(kafka->sinks.controller, !lead);
    controller_enqueue_all(kafka->sources.controller, NULL);
}

struct kafka *kafka_new(struct cluster *cluster, struct plane *plane)
{
    struct kafka *kafka = kafka_new_replica(cluster, plane);
    kafka_lead(kafka, true);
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
    controller_free(kafka->sources.controller);
    controller_free(kafka->sinks.controller);
    free(kafka);
}
