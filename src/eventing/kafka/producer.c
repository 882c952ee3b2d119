/* Gateway loops put events straight into librdkafka's queue, which never blocks. The client's
 * thread gets the reports, and answers each request only once every in-sync replica has its record.
 */
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "cloudevent/binding.h"
#include "cloudevent/json_format.h"
#include "eventing/kafka/roles.h"

#define NOT_CONNECTED "it is not connected to Kafka: its conditions say why"

enum {
    FLUSH_MS = 3000,
    WAIT_MS = 50,
};

static const char *const properties[] = {
    /* clang-format off */
    "acks", "all",
    "linger.ms", "0", /* a batch gathers while the one before is under way */
    "max.in.flight", "1", /* so that a retry cannot overtake */
    "message.max.bytes", "8388608", /* the brokers' limit decides */
    "message.timeout.ms", "10000",
    "partitioner", "murmur2_random", /* as in Java's client */
    "queue.buffering.max.kbytes", "32768",
    NULL,
    /* clang-format on */
};

/* What gateway loops share with the client, and may hold for longer. */
struct intake {
    atomic_uint references;
    atomic_size_t unanswered;
    pthread_rwlock_t lock;
    struct kafka_client *client; /* while it has a handle */
    bool structured;
};

struct producer {
    struct kafka_client client;
    struct intake *intake;
    bool creating;
};

static struct producer *producer_of(struct kafka_client *client)
{
    return container_of(client, struct producer, client);
}

static void intake_unref(void *arg)
{
    struct intake *intake = arg;
    if (--intake->references)
        return;
    pthread_rwlock_destroy(&intake->lock);
    free(intake);
}

static void connect_intake(struct intake *intake, struct kafka_client *client)
{
    pthread_rwlock_wrlock(&intake->lock);
    intake->client = client;
    pthread_rwlock_unlock(&intake->lock);
}

static void finish(struct plane_receipt *receipt, rd_kafka_resp_err_t code)
{
    scoped(err_fini) struct err err = {0};
    if (code)
        err_set(&err,
                code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ? ERR_TOO_LARGE : ERR_UNAVAILABLE,
                "Kafka did not take the event: %s", rdkafka.err2str(code));
    plane_receipt_finish(receipt, code ? &err : NULL);
}

static rd_kafka_headers_t *headers_of(struct ce_event *event, bool structured)
{
    struct ce_header all[CE_MAX_HEADERS];
    size_t count = structured ? 0 : ce_write_headers(event, CE_KAFKA, all);
    if (structured) {
        all[count++] = (struct ce_header){SLICE("content-type"), SLICE(CE_JSON_TYPE)};
        for (size_t i = 0; i < event->carried_count; i++)
            all[count++] = event->carried[i];
    }
    rd_kafka_headers_t *headers = rdkafka.headers_new(count);
    for (size_t i = 0; i < count; i++)
        rdkafka.header_add(headers, all[i].name.data, (ssize_t)all[i].name.len,
                           all[i].value.data ?: "", (ssize_t)all[i].value.len);
    return headers;
}

static void produce(struct intake *intake, struct ce_event *event, struct plane_receipt *receipt)
{
    const struct kafka_client *client = intake->client;
    scoped(buf_fini) struct buf json = {0};
    if (intake->structured)
        ce_json_write(&json, event);
    struct slice value = intake->structured ? buf_slice(&json) : event->data;
    struct slice key = ce_get(event, SLICE("partitionkey")).value;
    const char *topic = json_string_value(json_array_get(obj_get(client->settings, "topics"), 0));
    rd_kafka_headers_t *headers = headers_of(event, intake->structured);

    /* As the Kafka binding has it, an event without data is a tombstone. */
    intake->unanswered++;
    rd_kafka_resp_err_t code = rdkafka.producev(
        client->rk, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(key.data, key.len),
        RD_KAFKA_V_VALUE(value.len ? (void *)value.data : NULL, value.len),
        RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(receipt), RD_KAFKA_V_END);
    if (code) {
        intake->unanswered--;
        rdkafka.headers_destroy(headers);
        finish(receipt, code);
    }
}

/* While Kafka is known to be away, a producer hears so at once. */
static void receive(void *arg, struct ce_event *event, struct plane_receipt *receipt)
{
    struct intake *intake = arg;
    scoped(err_fini) struct err err = {0};
    pthread_rwlock_rdlock(&intake->lock);
    if (!intake->client)
        err_set(&err, ERR_UNAVAILABLE, NOT_CONNECTED);
    else if (kafka_client_state(intake->client).status == CONDITION_FALSE)
        err_set(&err, ERR_UNAVAILABLE, "it cannot write to Kafka: its conditions say why");
    else
        produce(intake, event, receipt);
    pthread_rwlock_unlock(&intake->lock);
    if (err.code)
        plane_receipt_finish(receipt, &err);
}

static void refuse(void *arg, struct ce_event *event, struct plane_receipt *receipt)
{
    (void)arg, (void)event;
    scoped(err_fini) struct err err = {0};
    err_set(&err, ERR_UNAVAILABLE, NOT_CONNECTED);
    plane_receipt_finish(receipt, &err);
}

struct plane_sink producer_sink(struct kafka_client *client)
{
    if (!client)
        return (struct plane_sink){.receive = refuse};
    struct intake *intake = producer_of(client)->intake;
    intake->references++;
    return (struct plane_sink){receive, intake_unref, .arg = intake};
}

static void init(struct kafka_client *client)
{
    struct intake *intake = xcalloc(1, sizeof *intake);
    intake->references = 1;
    intake->structured = obj_bool(client->settings, "structured", false);
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&intake->lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
    producer_of(client)->intake = intake;
}

static void open_producer(struct kafka_client *client)
{
    connect_intake(producer_of(client)->intake, client);
}

static void reached(struct kafka_client *client)
{
    kafka_client_report(client, CONDITION_TRUE, NULL, "%s", "");
}

static void missing(struct kafka_client *client, const char *name)
{
    struct producer *producer = producer_of(client);
    int partitions = (int)obj_int(client->settings, "partitions", 0);
    int replicas = (int)obj_int(client->settings, "replicas", 0);
    if (!partitions || !replicas) {
        kafka_client_report(
            client, CONDITION_FALSE, "TopicNotFound", "topic \"%s\" does not exist: create it%s",
            name,
            obj_get(client->settings, "broker")
                ? ""
                : ", or make the KafkaSink with numPartitions and replicationFactor");
        return;
    }
    if (producer->creating)
        return;
    char text[256];
    rd_kafka_NewTopic_t *topic =
        rdkafka.NewTopic_new(name, partitions, replicas, text, sizeof text);
    if (!topic) {
        kafka_client_report(client, CONDITION_FALSE, "TopicNotCreated", "%s", text);
        return;
    }
    producer->creating = true;
    if (!text_eq(kafka_client_state(client).reason, "TopicNotCreated"))
        kafka_client_report(client, CONDITION_UNKNOWN, "CreatingTopic",
                            "topic \"%s\" is being created", name);
    rdkafka.CreateTopics(client->rk, &topic, 1, NULL, client->queue);
    rdkafka.NewTopic_destroy(topic);
}

/* The next probe finds the topic. */
static void on_created(struct kafka_client *client, rd_kafka_event_t *event)
{
    producer_of(client)->creating = false;
    rd_kafka_resp_err_t code = rdkafka.event_error(event);
    const char *text = rdkafka.event_error_string(event);
    size_t count = 0;
    const rd_kafka_topic_result_t **topics =
        rdkafka.CreateTopics_result_topics(rdkafka.event_CreateTopics_result(event), &count);
    if (!code && count) {
        code = rdkafka.topic_result_error(topics[0]);
        text = rdkafka.topic_result_error_string(topics[0]);
    }
    if (code && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS && !client->reachable)
        kafka_client_report(client, CONDITION_FALSE, "TopicNotCreated",
                            "the topic cannot be created: %s", text ?: rdkafka.err2str(code));
}

static void on_event(struct kafka_client *client, rd_kafka_event_t *event)
{
    if (rdkafka.event_type(event) == RD_KAFKA_EVENT_CREATETOPICS_RESULT)
        on_created(client, event);
    if (rdkafka.event_type(event) != RD_KAFKA_EVENT_DR)
        return;
    for (const rd_kafka_message_t *message; (message = rdkafka.event_message_next(event));) {
        producer_of(client)->intake->unanswered--;
        finish(message->_private, message->err);
        if (message->err && message->err != RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
            kafka_client_doubt(client);
    }
}

/* Every receipt gets its answer: what is not written in time is purged, which reports it too. */
static void close_producer(struct kafka_client *client)
{
    struct intake *intake = producer_of(client)->intake;
    connect_intake(intake, NULL);
    for (int64_t end_ms = clock_mono_ms() + FLUSH_MS; intake->unanswered;) {
        if (clock_mono_ms() >= end_ms)
            rdkafka.purge(client->rk, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
        kafka_client_wait(client, WAIT_MS);
    }
}

static void fini(struct kafka_client *client)
{
    intake_unref(producer_of(client)->intake);
}

const struct kafka_role producer_role = {
    .size = sizeof(struct producer),
    .type = RD_KAFKA_PRODUCER,
    .events = RD_KAFKA_EVENT_DR,
    .properties = properties,
    .init = init,
    .open = open_producer,
    .missing = missing,
    .reached = reached,
    .event = on_event,
    .close = close_producer,
    .fini = fini,
};
