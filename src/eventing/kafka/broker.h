/* broker.h: Brokers of class Kafka. For the control loop.
 *
 * A Broker is a producer to one topic, and each Trigger a consumer group of which every replica is
 * a member. So Kafka shares out the partitions, and gives those of a lost replica to the others. */
#pragma once

#include "eventing/control/broker_class.h"

struct plane;

struct broker_class *kafka_class_new(struct plane *plane);
/* The replica is going: it gives its partitions to the others, and still takes events. */
void kafka_class_leave(struct broker_class *class);
/* Takes NULL. Before the plane is freed, and with no pass after it. Blocks as kafka_free does. */
void kafka_class_free(struct broker_class *class);
