#include "eventing/kafka/partitions.h"

#include <inttypes.h>

#include "api/object.h"
#include "api/source_keys.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cloudevent/filter.h"
#include "eventing/kafka/ledger.h"
#include "eventing/kafka/record.h"
#include "eventing/plane/message.h"
#include "eventing/source/outbox.h"

enum {
    UNORDERED_WINDOW = 100, /* for each partition */
    TURNS_MAX = 10000,
    UNDER_WAY_MAX = 1000,
    UNDER_WAY_BYTES_MAX = 32 << 20,
};

struct partition {
    struct list link;
    rd_kafka_topic_partition_list_t *position; /* names it, and holds the offset last stored */
    rd_kafka_queue_t *queue;
    char *event_source;
    struct ledger ledger;
};

struct flight {
    struct ledger_entry entry;
    struct partition *partition;
    int64_t offset;
};

struct partitions {
    struct kafka_client *client;
    struct outbox *outbox;
    struct list all; /* the one that has waited longest for its turn is first */
    size_t window;
    char *key_type;
    const char *broker;       /* if it reads for a Trigger */
    struct ce_filter *filter; /* of that Trigger */
    bool skips_failures;
    const void *troubled; /* the flight or the partition that the client's trouble is about */
    struct log_budget complaints;
};

static rd_kafka_topic_partition_t *name_of(const struct partition *partition)
{
    return &partition->position->elems[0];
}

static void store_offset(const struct partitions *partitions, struct partition *partition)
{
    if (partition->ledger.safe < 0 || partition->ledger.safe == name_of(partition)->offset)
        return;
    name_of(partition)->offset = partition->ledger.safe;
    /* It fails only for a partition that is being taken away. */
    rdkafka.offsets_store(partitions->client->rk, partition->position);
}

static void end_trouble(struct partitions *partitions, const void *cause)
{
    if (cause && partitions->troubled == cause) {
        partitions->troubled = NULL;
        kafka_client_set_trouble(partitions->client, "");
    }
}

/* The first cause is the one that is shown, until it ends. */
static void show_trouble(struct partitions *partitions, const void *cause, const char *text)
{
    if (partitions->troubled && partitions->troubled != cause)
        return;
    partitions->troubled = cause;
    kafka_client_set_trouble(partitions->client, text);
}

/* Returns whether the record counts as finished all the same. */
static bool on_failure(struct partitions *partitions, const struct flight *flight, const char *why)
{
    const rd_kafka_topic_partition_t *name = name_of(flight->partition);
    scoped(free_drop) char *text =
        xasprintf("the record at offset %" PRId64 " of %s[%" PRId32 "] is %s: %s", flight->offset,
                  name->topic, name->partition,
                  partitions->skips_failures ? "skipped" : "held, and tried again", why);
    uint64_t unsaid;
    if (!partitions->skips_failures)
        show_trouble(partitions, flight, text);
    else if (log_budget_take(&partitions->complaints, clock_mono_ms(), &unsaid))
        log_warn("kafka", "%s %s/%s: %s%s", partitions->broker ? "Trigger" : "KafkaSource",
                 partitions->client->ns, partitions->client->name, text,
                 unsaid ? " (like others since the last line)" : "");
    return partitions->skips_failures;
}

static bool settle(void *arg, void *tag, const struct plane_outcome *outcome)
{
    struct partitions *partitions = arg;
    struct flight *flight = tag;
    if (outcome->result == PLANE_FAILED && !on_failure(partitions, flight, outcome->message))
        return false;
    ledger_finish(&flight->partition->ledger, &flight->entry);
    store_offset(partitions, flight->partition);
    end_trouble(partitions, flight);
    free(flight);
    kafka_client_wake(partitions->client);
    return true;
}

static size_t read_headers(const rd_kafka_message_t *message, struct ce_header *headers, size_t max)
{
    rd_kafka_headers_t *all;
    if (rdkafka.message_headers(message, &all))
        return 0;
    size_t count = 0, size;
    const char *name;
    const void *value;
    while (count < max && !rdkafka.header_get_all(all, count, &name, &value, &size))
        headers[count++] = (struct ce_header){slice_of(name), {value ?: "", size}};
    return count;
}

static void carry_ttl(const struct kafka_record *record, struct ce_event *event)
{
    for (size_t i = 0; i < record->header_count; i++)
        if (slice_eq(record->headers[i].name, CARRIED_TTL) &&
            ce_value_valid(record->headers[i].value))
            ce_carry(event, CARRIED_TTL, record->headers[i].value);
}

static void send_record(struct partitions *partitions, struct partition *partition,
                        const rd_kafka_message_t *message)
{
    struct ce_header headers[2 * CE_EXTENSION_SLOTS];
    const struct kafka_record record = {
        .partition = message->partition,
        .offset = message->offset,
        .time_ms = rdkafka.message_timestamp(message, NULL),
        .key = {message->key ?: "", message->key_len},
        .value = {message->payload ?: "", message->len},
        .headers = headers,
        .header_count = read_headers(message, headers, countof(headers)),
    };
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    kafka_record_to_event(&record, partition->event_source, partitions->key_type, &event);
    if (partitions->broker) {
        if (!partitions->filter || !ce_filter_passes(partitions->filter, &event)) {
            ledger_skip_to(&partition->ledger, message->offset + 1);
            store_offset(partitions, partition);
            return;
        }
        carry_ttl(&record, &event);
    }

    struct flight *flight = xmalloc(sizeof *flight);
    *flight = (struct flight){.partition = partition, .offset = message->offset};
    ledger_open(&partition->ledger, &flight->entry, message->offset);
    outbox_add(partitions->outbox, &event, flight);
}

static void take_message(struct partitions *partitions, struct partition *partition,
                         const rd_kafka_message_t *message)
{
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        scoped(free_drop) char *text =
            xasprintf("%s[%" PRId32 "] cannot be read: %s", name_of(partition)->topic,
                      name_of(partition)->partition, rdkafka.message_errstr(message));
        show_trouble(partitions, partition, text);
        return;
    }
    end_trouble(partitions, partition);
    if (message->err) {
        /* A log may end in a gap, such as the marker of a transaction. */
        ledger_skip_to(&partition->ledger, message->offset);
        store_offset(partitions, partition);
    } else {
        send_record(partitions, partition, message);
    }
}

/* One message from each in turn, so that they share the outbox's room. */
void partitions_pump(struct partitions *partitions)
{
    struct list idle;
    list_init(&idle);
    for (size_t turns = 0;
         partitions->window && !list_empty(&partitions->all) && outbox_has_room(partitions->outbox);
         turns++) {
        /* Records that a filter passes over take no room, and may come without end. */
        if (turns == TURNS_MAX) {
            kafka_client_wake(partitions->client);
            break;
        }
        struct partition *partition = list_first(&partitions->all, struct partition, link);
        rd_kafka_message_t *message = partition->ledger.open_count < partitions->window
                                          ? rdkafka.consume_queue(partition->queue, 0)
                                          : NULL;
        list_remove(&partition->link);
        list_push_back(message ? &partitions->all : &idle, &partition->link);
        if (message) {
            take_message(partitions, partition, message);
            rdkafka.message_destroy(message);
        }
    }
    list_foreach(partition, &idle, struct partition, link) {
        list_remove(&partition->link);
        list_push_back(&partitions->all, &partition->link);
    }
}

void partitions_take(struct partitions *partitions, const rd_kafka_topic_partition_list_t *list)
{
    struct kafka_client *client = partitions->client;
    for (int i = 0; i < list->cnt; i++) {
        const rd_kafka_topic_partition_t *name = &list->elems[i];
        struct partition *partition = xcalloc(1, sizeof *partition);
        partition->position = rdkafka.topic_partition_list_new(1);
        rdkafka.topic_partition_list_add(partition->position, name->topic, name->partition);
        partition->event_source = kafka_record_source(client->ns, client->name, name->topic);
        ledger_init(&partition->ledger);
        partition->queue = rdkafka.queue_get_partition(client->rk, name->topic, name->partition);
        rdkafka.queue_forward(partition->queue, NULL);
        kafka_client_watch(client, partition->queue, true);
        list_push_back(&partitions->all, &partition->link);
    }
    kafka_client_wake(client);
}

void partitions_release(struct partitions *partitions)
{
    outbox_clear(partitions->outbox);
    end_trouble(partitions, partitions->troubled);
    list_foreach(partition, &partitions->all, struct partition, link) {
        list_foreach(entry, &partition->ledger.open, struct ledger_entry, link)
            free(container_of(entry, struct flight, entry));
        kafka_client_watch(partitions->client, partition->queue, false);
        rdkafka.queue_destroy(partition->queue);
        rdkafka.topic_partition_list_destroy(partition->position);
        free(partition->event_source);
        free(partition);
    }
    list_init(&partitions->all);
}

void partitions_configure(struct partitions *partitions, const json_t *source)
{
    partitions->window =
        text_eq(obj_str(source, "spec.ordering"), "unordered") ? UNORDERED_WINDOW : 1;
    partitions->skips_failures = text_eq(obj_annotation(source, ANNOTATION_ON_FAILURE), "skip");
    free(partitions->key_type);
    partitions->key_type = xstrdup(obj_label(source, LABEL_KAFKA_KEY_TYPE));
    if (partitions->broker) {
        scoped(err_fini) struct err admitted = {0};
        ce_filter_unref(partitions->filter);
        partitions->filter = ce_filter_new(obj_get(source, "spec"), &admitted);
    }
    outbox_aim(partitions->outbox, source);
    kafka_client_wake(partitions->client);
}

struct partitions *partitions_new(struct kafka_client *client)
{
    struct partitions *partitions = xcalloc(1, sizeof *partitions);
    partitions->client = client;
    partitions->broker = obj_str(client->settings, "broker");
    list_init(&partitions->all);
    partitions->outbox = outbox_new(&(struct outbox_options){
        .plane = client->plane,
        .loop = &client->thread.loop,
        .kind = partitions->broker ? METER_TRIGGER : METER_KAFKA_SOURCE,
        .broker = partitions->broker,
        .ns = client->ns,
        .name = client->name,
        .window = UNDER_WAY_MAX,
        .max_count = UNDER_WAY_MAX,
        .max_bytes = UNDER_WAY_BYTES_MAX,
        .settle = settle,
        .arg = partitions,
    });
    return partitions;
}

void partitions_free(struct partitions *partitions)
{
    outbox_free(partitions->outbox);
    ce_filter_unref(partitions->filter);
    free(partitions->key_type);
    free(partitions);
}
