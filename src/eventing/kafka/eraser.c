/* Only the group's coordinator can delete it. Left to find that broker itself, librdkafka 2.0
 * aborts the process if the broker lacks the request, or connects too late. So the request is
 * addressed to one broker after the other, which takes another path through the library. */
#include "base/json.h"
#include "eventing/kafka/roles.h"

enum {
    REQUEST_MS = 3000
};

struct eraser {
    struct kafka_client client;
    const struct rd_kafka_metadata *metadata;
    int asked; /* how many of its brokers */
    bool waiting;
};

static struct eraser *eraser_of(struct kafka_client *client)
{
    return container_of(client, struct eraser, client);
}

static void finish(struct kafka_client *client, rd_kafka_resp_err_t code)
{
    bool gone = !code || code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND;
    kafka_client_report(client, CONDITION_TRUE, NULL, "%s", gone ? "" : rdkafka.err2str(code));
}

/* `last` is the outcome if no broker is left. */
static void ask_next(struct eraser *eraser, rd_kafka_resp_err_t last)
{
    struct kafka_client *client = &eraser->client;
    if (eraser->asked == eraser->metadata->broker_cnt || client->closing) {
        finish(client, last);
        return;
    }
    char text[128];
    int32_t broker = eraser->metadata->brokers[eraser->asked++].id;
    rd_kafka_AdminOptions_t *options =
        rdkafka.AdminOptions_new(client->rk, RD_KAFKA_ADMIN_OP_DELETEGROUPS);
    rdkafka.AdminOptions_set_request_timeout(options, REQUEST_MS, text, sizeof text);
    rd_kafka_resp_err_t code = rdkafka.AdminOptions_set_broker(options, broker, text, sizeof text);
    if (code) {
        finish(client, code);
    } else {
        rd_kafka_DeleteGroup_t *group = rdkafka.DeleteGroup_new(obj_str(client->settings, "group"));
        rdkafka.DeleteGroups(client->rk, &group, 1, options, client->queue);
        rdkafka.DeleteGroup_destroy(group);
        eraser->waiting = true;
    }
    rdkafka.AdminOptions_destroy(options);
}

static void reached(struct kafka_client *client)
{
    struct eraser *eraser = eraser_of(client);
    if (eraser->metadata)
        return;
    rd_kafka_resp_err_t code =
        rdkafka.metadata(client->rk, false, NULL, &eraser->metadata, REQUEST_MS);
    if (code)
        finish(client, code);
    else
        ask_next(eraser, RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE);
}

static void on_event(struct kafka_client *client, rd_kafka_event_t *event)
{
    const rd_kafka_DeleteGroups_result_t *result = rdkafka.event_DeleteGroups_result(event);
    if (!result)
        return;
    eraser_of(client)->waiting = false;
    size_t count;
    const rd_kafka_group_result_t **groups = rdkafka.DeleteGroups_result_groups(result, &count);
    const rd_kafka_error_t *error = count ? rdkafka.group_result_error(groups[0]) : NULL;
    rd_kafka_resp_err_t code = error ? rdkafka.error_code(error) : rdkafka.event_error(event);
    /* A negative code is the library's own: that broker gave no answer. */
    if (code < 0 || code == RD_KAFKA_RESP_ERR_NOT_COORDINATOR)
        ask_next(eraser_of(client), code);
    else
        finish(client, code);
}

static void close_eraser(struct kafka_client *client)
{
    struct eraser *eraser = eraser_of(client);
    while (eraser->waiting)
        kafka_client_wait(client, REQUEST_MS);
    if (eraser->metadata)
        rdkafka.metadata_destroy(eraser->metadata);
}

const struct kafka_role eraser_role = {
    .size = sizeof(struct eraser),
    .type = RD_KAFKA_PRODUCER,
    .reached = reached,
    .event = on_event,
    .close = close_eraser,
};
