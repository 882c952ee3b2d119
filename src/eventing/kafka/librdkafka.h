/* librdkafka.h: librdkafka, loaded on first use. `rdkafka.commit` stands for rd_kafka_commit. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/err.h"

/* clang-format off */
#define RDKAFKA_FUNCTIONS(X) \
    X(AdminOptions_destroy) X(AdminOptions_new) X(AdminOptions_set_broker) \
    X(AdminOptions_set_request_timeout) X(CreateTopics) X(CreateTopics_result_topics) \
    X(DeleteGroup_destroy) X(DeleteGroup_new) X(DeleteGroups) X(DeleteGroups_result_groups) \
    X(NewTopic_destroy) X(NewTopic_new) X(assign) X(commit) X(committed) X(conf_destroy) \
    X(conf_new) X(conf_set) X(conf_set_events) X(conf_set_log_cb) X(conf_set_resolve_cb) \
    X(conf_set_connect_cb) \
    X(consume_queue) X(consumer_close_queue) X(consumer_closed) X(destroy_flags) X(err2str) \
    X(error_code) X(error_destroy) X(event_CreateTopics_result) X(event_DeleteGroups_result) \
    X(event_destroy) X(event_error) X(event_error_is_fatal) X(event_error_string) \
    X(event_message_next) X(event_topic_partition_list) X(event_type) X(group_result_error) \
    X(header_add) X(header_get_all) X(headers_destroy) X(headers_new) X(message_destroy) \
    X(message_errstr) X(message_headers) X(message_timestamp) X(metadata) X(metadata_destroy) \
    X(name) X(new) X(offsets_for_times) X(offsets_store) X(poll_set_consumer) X(producev) \
    X(purge) X(queue_cb_event_enable) X(queue_destroy) X(queue_forward) X(queue_get_consumer) \
    X(queue_get_main) X(queue_get_partition) X(queue_poll) X(subscribe) X(topic_destroy) \
    X(topic_new) X(topic_partition_list_add) X(topic_partition_list_destroy) \
    X(topic_partition_list_find) X(topic_partition_list_new) X(topic_result_error) \
    X(topic_result_error_string)
/* clang-format on */

#define RDKAFKA_SLOT(name) __typeof__(rd_kafka_##name) *(name);

extern struct rdkafka {
    RDKAFKA_FUNCTIONS(RDKAFKA_SLOT)
} rdkafka;

/* Safe on any thread. Call before using `rdkafka`. */
bool rdkafka_load(struct err *err);

/* For scoped(). */
void rdkafka_partitions_drop(rd_kafka_topic_partition_list_t **list);

/* A configuration whose clients resolve the cluster's names, and write to knap's log. */
rd_kafka_conf_t *rdkafka_conf_new(void);

/* Takes the handle. librdkafka 2.0 can wait for ever here, for a partition that it leaked when a
 * broker went away. So after `patience_s` the handle and its threads are abandoned: false. */
bool rdkafka_destroy(rd_kafka_t *rk, int patience_s);
