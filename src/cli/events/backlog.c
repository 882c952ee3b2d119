/* knap events backlog. */
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/events/topics.h"
#include "cli/output.h"

static const struct column {
    const char *heading, *key;
} counts[] = {
    {"WAITING", "backlog"},     {"IN-FLIGHT", "inFlight"},         {"FAILED", "failed"},
    {"DELIVERED", "delivered"}, {"DEAD-LETTERED", "deadLettered"}, {"DROPPED", "dropped"},
};

static json_t *heading_row(void)
{
    json_t *row = json_pack("[ss]", "NAME", "OF");
    for (size_t i = 0; i < countof(counts); i++)
        json_array_append_new(row, json_string(counts[i].heading));
    json_array_append_new(row, json_string("ROOM"));
    json_array_append_new(row, json_string("PROBLEM"));
    return row;
}

static json_t *subscriber_row(const json_t *topic, const json_t *subscriber)
{
    json_t *row = json_pack("[oo]", topic_subscriber_label(topic, obj_str(subscriber, "name")),
                            topic_label(topic));
    for (size_t i = 0; i < countof(counts); i++)
        json_array_append_new(row, json_integer(obj_int(subscriber, counts[i].key, 0)));
    const char *problem = obj_bool(subscriber, "paused", false)
                              ? "paused: a destination does not resolve"
                              : obj_str(topic, "problem") ?: obj_str(subscriber, "problem");
    json_array_append_new(row, json_string(obj_str(subscriber, "pressure") ?: ""));
    json_array_append_new(row, json_string(problem ?: ""));
    return row;
}

bool events_backlog(struct events *events, struct err *err)
{
    json_auto_t *topics = topics_describe(events, err);
    if (!topics)
        return false;
    json_auto_t *rows = json_pack("[o]", heading_row());
    const char *only = topics_subscriber(events);
    obj_each(topic, topics) {
        obj_each(subscriber, obj_get(topic, "subscribers")) {
            if (only && !text_eq(obj_str(subscriber, "name"), only))
                continue;
            json_array_append_new(rows, subscriber_row(topic, subscriber));
            if (events->json) {
                obj_set(subscriber, "in", topic_label(topic));
                scoped(free_drop) char *line = obj_dump(subscriber);
                puts(line);
            }
        }
    }
    if (json_array_size(rows) == 1)
        output_note("No Triggers or Subscriptions found.");
    else if (!events->json)
        output_rows(&(struct output_table){0}, rows);
    return true;
}
