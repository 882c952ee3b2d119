/* The membership of a group, with the eager protocol: a rebalance takes every partition away, and
 * then assigns anew. librdkafka commits the offsets that partitions.c stores, each second and when
 * it gives a partition up. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "eventing/kafka/partitions.h"
#include "eventing/kafka/roles.h"

enum {
    REQUEST_MS = 5000,
    WAIT_MS = 20,
    CLOSE_MS = 20 * 1000, /* twice the session's timeout */
};

static const char *const properties[] = {
    /* clang-format off */
    "auto.commit.interval.ms", "1000",
    "auto.offset.reset", "earliest", /* when retention has passed the group, lose the least */
    "enable.auto.offset.store", "false",
    "enable.partition.eof", "true",
    "fetch.max.bytes", "8388608",
    "isolation.level", "read_committed",
    "queued.max.messages.kbytes", "2048", /* for each partition */
    "queued.min.messages", "4000",
    "session.timeout.ms", "10000", /* how long the partitions rest after a crash */
    "topic.metadata.refresh.interval.ms", "30000", /* finds new partitions */
    NULL,
    /* clang-format on */
};

struct consumer {
    struct kafka_client client;
    struct partitions *partitions;
    bool subscribed, refused;
    bool started; /* it has had partitions */
    char *claims; /* NULL while it joins */
};

static struct consumer *consumer_of(struct kafka_client *client)
{
    return container_of(client, struct consumer, client);
}

static void report_joined(struct consumer *consumer)
{
    kafka_client_report(&consumer->client, CONDITION_TRUE, NULL, "%s", consumer->claims);
}

static void subscribe(struct consumer *consumer)
{
    struct kafka_client *client = &consumer->client;
    scoped(rdkafka_partitions_drop) rd_kafka_topic_partition_list_t *topics =
        rdkafka.topic_partition_list_new(1);
    obj_each(topic, obj_get(client->settings, "topics"))
        rdkafka.topic_partition_list_add(topics, json_string_value(topic), RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rdkafka.subscribe(client->rk, topics);
    if (code)
        kafka_client_fail(client, "SubscribeFailed", rdkafka.err2str(code));
    consumer->subscribed = true;
}

static void reached(struct kafka_client *client)
{
    struct consumer *consumer = consumer_of(client);
    if (consumer->claims)
        report_joined(consumer);
    else if (!consumer->refused)
        kafka_client_report(client, CONDITION_UNKNOWN, "Joining", "It is joining its group");
    if (!consumer->subscribed)
        subscribe(consumer);
}

static bool check(rd_kafka_resp_err_t code, const rd_kafka_topic_partition_list_t *list,
                  const char *what, struct err *err)
{
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err;
    return !code || err_set(err, ERR_UNAVAILABLE, "cannot %s: %s", what, rdkafka.err2str(code));
}

/* Commits the end of the log for each partition that the group has no offset for. Were that left
 * until the first record, a restart before it would skip what came meanwhile. */
static bool start_at_end(rd_kafka_t *rk, rd_kafka_topic_partition_list_t *list, struct err *err)
{
    if (!check(rdkafka.committed(rk, list, REQUEST_MS), list, "read the group's offsets", err))
        return false;
    scoped(rdkafka_partitions_drop) rd_kafka_topic_partition_list_t *fresh =
        rdkafka.topic_partition_list_new(list->cnt);
    for (int i = 0; i < list->cnt; i++)
        if (list->elems[i].offset < 0)
            rdkafka.topic_partition_list_add(fresh, list->elems[i].topic, list->elems[i].partition)
                ->offset = RD_KAFKA_OFFSET_END;
    if (!fresh->cnt)
        return true;
    if (!check(rdkafka.offsets_for_times(rk, fresh, REQUEST_MS), fresh,
               "find the end of the topics", err) ||
        !check(rdkafka.commit(rk, fresh, false), fresh, "commit the first offsets", err))
        return false;
    for (int i = 0; i < fresh->cnt; i++)
        rdkafka.topic_partition_list_find(list, fresh->elems[i].topic, fresh->elems[i].partition)
            ->offset = fresh->elems[i].offset;
    return true;
}

static char *describe(const rd_kafka_topic_partition_list_t *list)
{
    struct buf text = {0};
    for (int i = 0; i < list->cnt; i++)
        buf_printf(&text, "%s%s[%" PRId32 "]", i ? " " : "", list->elems[i].topic,
                   list->elems[i].partition);
    return buf_take(&text);
}

/* A partition that appears later is newer than the source, so it is read from its start. */
static bool assign(struct consumer *consumer, rd_kafka_topic_partition_list_t *list,
                   struct err *err)
{
    struct kafka_client *client = &consumer->client;
    if (list->cnt && !consumer->started && obj_bool(client->settings, "latest", false) &&
        !start_at_end(client->rk, list, err))
        return false;
    partitions_take(consumer->partitions, list);
    if (!check(rdkafka.assign(client->rk, list), list, "take the partitions", err))
        return false;
    consumer->started |= list->cnt > 0;
    consumer->refused = false;
    consumer->claims = describe(list);
    report_joined(consumer);
    return true;
}

static void rebalance(struct consumer *consumer, rd_kafka_event_t *event)
{
    struct kafka_client *client = &consumer->client;
    partitions_release(consumer->partitions);
    free(take(consumer->claims));
    if (rdkafka.event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS && !client->closing) {
        scoped(err_fini) struct err err = {0};
        if (assign(consumer, rdkafka.event_topic_partition_list(event), &err))
            return;
        kafka_client_fail(client, "OffsetsUnavailable", err.message);
    }
    rdkafka.assign(client->rk, NULL);
}

static void on_event(struct kafka_client *client, rd_kafka_event_t *event)
{
    struct consumer *consumer = consumer_of(client);
    rd_kafka_resp_err_t code = rdkafka.event_error(event);
    if (rdkafka.event_type(event) == RD_KAFKA_EVENT_REBALANCE) {
        rebalance(consumer, event);
    } else if (code > 0 && code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && !consumer->claims) {
        /* A broker's refusal, such as of the group's ACL, which no probe would find. */
        consumer->refused = true;
        kafka_client_report(client, CONDITION_FALSE, "JoinFailed", "%s",
                            rdkafka.event_error_string(event));
    }
}

static void open_consumer(struct kafka_client *client)
{
    consumer_of(client)->partitions = partitions_new(client);
}

static void woken(struct kafka_client *client)
{
    partitions_pump(consumer_of(client)->partitions);
}

/* Commits and leaves the group. librdkafka gives a Kafka that is away the session's timeout, and
 * needs its events served until then. */
static void close_consumer(struct kafka_client *client)
{
    struct consumer *consumer = consumer_of(client);
    partitions_release(consumer->partitions);
    rd_kafka_error_t *error = rdkafka.consumer_close_queue(client->rk, client->queue);
    int64_t until_ms = clock_mono_ms() + CLOSE_MS;
    while (!error && !rdkafka.consumer_closed(client->rk) && clock_mono_ms() < until_ms)
        kafka_client_wait(client, WAIT_MS);
    if (error)
        rdkafka.error_destroy(error);
    partitions_free(take(consumer->partitions));
    free(consumer->claims);
}

struct update {
    struct consumer *consumer;
    json_t *source;
};

static void apply_update(void *arg)
{
    struct update *update = arg;
    if (update->consumer->partitions)
        partitions_configure(update->consumer->partitions, update->source);
    json_decref(update->source);
    free(update);
}

void consumer_update(struct kafka_client *client, const json_t *source)
{
    struct update *update = xmalloc(sizeof *update);
    *update = (struct update){consumer_of(client), json_deep_copy(source)};
    mailbox_post(client->thread.mailbox, apply_update, update);
}

const struct kafka_role consumer_role = {
    .size = sizeof(struct consumer),
    .type = RD_KAFKA_CONSUMER,
    .events = RD_KAFKA_EVENT_REBALANCE,
    .properties = properties,
    .open = open_consumer,
    .reached = reached,
    .event = on_event,
    .woken = woken,
    .close = close_consumer,
};
