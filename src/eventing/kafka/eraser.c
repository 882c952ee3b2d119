#include "base/json.h"
#include "eventing/kafka/roles.h"

static void reached(struct kafka_client *client)
{
    rd_kafka_DeleteGroup_t *group = rdkafka.DeleteGroup_new(obj_str(client->settings, "group"));
    rdkafka.DeleteGroups(client->rk, &group, 1, NULL, client->queue);
    rdkafka.DeleteGroup_destroy(group);
}

static void on_event(struct kafka_client *client, rd_kafka_event_t *event)
{
    const rd_kafka_DeleteGroups_result_t *result = rdkafka.event_DeleteGroups_result(event);
    if (!result)
        return;
    size_t count;
    const rd_kafka_group_result_t **groups = rdkafka.DeleteGroups_result_groups(result, &count);
    const rd_kafka_error_t *error = count ? rdkafka.group_result_error(groups[0]) : NULL;
    rd_kafka_resp_err_t code = error ? rdkafka.error_code(error) : rdkafka.event_error(event);
    bool gone = !code || code == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND;
    kafka_client_report(client, CONDITION_TRUE, NULL, "%s", gone ? "" : rdkafka.err2str(code));
}

const struct kafka_role eraser_role = {
    .size = sizeof(struct kafka_client),
    .type = RD_KAFKA_PRODUCER,
    .reached = reached,
    .event = on_event,
};
