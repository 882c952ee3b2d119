/* partitions.h: the partitions that a consumer holds, and their records on the way to the sink. For
 * the client's thread.
 *
 * Each has a queue of its own in librdkafka, which is read only while the partition has room. So a
 * partition that is held up stops only its own fetching. An offset is stored, for the next commit,
 * only when every record before it is safe. */
#pragma once

#include "eventing/kafka/client.h"

struct partitions *partitions_new(struct kafka_client *client);
/* After partitions_release. */
void partitions_free(struct partitions *partitions);

/* From the KafkaSource: its sinks, delivery, ordering, key type and what follows a failure. */
void partitions_configure(struct partitions *partitions, const json_t *source);

/* Before they are assigned. */
void partitions_take(struct partitions *partitions, const rd_kafka_topic_partition_list_t *list);

/* Lets go of all. Records under way are abandoned, and their next reader sends them again. */
void partitions_release(struct partitions *partitions);

/* Sends on what has been fetched, as far as there is room. */
void partitions_pump(struct partitions *partitions);
