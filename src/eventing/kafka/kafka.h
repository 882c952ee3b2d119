/* kafka.h: KafkaSource and KafkaSink. For the control loop. Until there is one of either, it has no
 * thread and librdkafka is not loaded. */
#pragma once

#include <stdbool.h>

struct cluster;
struct plane;

struct kafka *kafka_new(struct cluster *cluster, struct plane *plane);

/* For one of several replicas. Each serves every sink. The one that leads, which at first it does
 * not, also runs the sources and writes the status of both. */
struct kafka *kafka_new_replica(struct cluster *cluster, struct plane *plane);
void kafka_lead(struct kafka *kafka, bool lead);

/* Takes NULL. Before the plane is freed. Commits offsets and leaves the groups, and so blocks: for
 * some seconds if a Kafka is away. */
void kafka_free(struct kafka *kafka);
