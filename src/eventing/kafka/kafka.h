/* kafka.h: KafkaSource and KafkaSink. For the control loop. Until there is one of either, it has no
 * thread and librdkafka is not loaded. */
#pragma once

struct cluster;
struct plane;

struct kafka *kafka_new(struct cluster *cluster, struct plane *plane);

/* Takes NULL. Before the plane is freed. Commits offsets and leaves the groups, and so blocks: for
 * some seconds if a Kafka is away. */
void kafka_free(struct kafka *kafka);
