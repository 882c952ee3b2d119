/* settings.h: from an object and its Secrets to what a client is started with:
 *
 *     {uid, topics: [NAME], properties: {librdkafka's key: value}}
 *
 * Each returns a new object, or NULL with a message fit for a condition. The pass runs again when
 * one of the Secrets changes. */
#pragma once

#include "cluster/controller.h"

json_t *kafka_source_settings(struct pass *pass, const json_t *source, struct err *err);
json_t *kafka_sink_settings(struct pass *pass, const json_t *sink, struct err *err);
/* From the ConfigMap of a Broker of class Kafka. Adds `broker`, and unless the topic is external,
 * `partitions` and `replicas`. */
json_t *kafka_broker_settings(struct pass *pass, const json_t *broker, struct err *err);

/* Property names hold dots, which obj_set would take for a path. */
void kafka_settings_put(json_t *settings, const char *property, const char *value);
