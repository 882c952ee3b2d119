/* roles.h: what a Kafka client can be. Each reads members of its settings beyond settings.h. */
#pragma once

#include "api/source_keys.h"
#include "eventing/kafka/client.h"
#include "eventing/plane/sink.h"

/* A member of the group in the property group.id. Settings: `latest`, for where a new group starts;
 * and `broker`, if it reads for a Trigger of that Broker.
 * It is True once it has its partitions and each has an offset, and its message then lists them. */
extern const struct kafka_role consumer_role;

/* What to tell of a record that holds up its partition. */
#define CONSUMER_WAY_OUT                                             \
    "To get past a record, set spec.delivery.deadLetterSink or the " \
    "annotation " ANNOTATION_ON_FAILURE ": skip"

/* For the control loop: gives it the KafkaSource as it is now, for its sinks and how to send. */
void consumer_update(struct kafka_client *client, const json_t *source);

/* Settings: `structured`; and `partitions` with `replicas`, to create the topic. */
extern const struct kafka_role producer_role;

/* For the control loop. The sink may outlive the client, and then refuses events. So does
 * that of a NULL client. */
struct plane_sink producer_sink(struct kafka_client *client);

/* Deletes the group in the settings' `group`. It is True once that has been tried, with a message
 * if it failed. */
extern const struct kafka_role eraser_role;
