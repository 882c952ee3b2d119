#include "api/backlog.h"

#include <string.h>

#include "api/keys.h"
#include "api/names.h"
#include "api/setting.h"
#include "base/quantity.h"

enum {
    TYPO_DISTANCE_MAX = 2,
    KIB = 1024,
};

#define TOPIC(key, type, member) \
    PREFIX_KNAP key, SETTING_##type, .offset = offsetof(struct topic_settings, member)
#define SUBSCRIBER(key, type, member) \
    PREFIX_KNAP key, SETTING_##type, .offset = offsetof(struct subscriber_settings, member)

/* A quantity is stored as a count of bytes, within the row's bounds. */
static const struct setting topic_rows[] = {
    {TOPIC("retention", DURATION, retention_ms), .min = 1},
    {TOPIC("quota", QUANTITY, quota_bytes), .min = 64 * KIB, .max = 0x1p50},
    {TOPIC("max-event-size", QUANTITY, max_event_bytes), .min = KIB,
     .max = BACKLOG_EVENT_BYTES_MAX},
    {0},
};

static const struct setting subscriber_rows[] = {
    {SUBSCRIBER("max-in-flight", INT, max_in_flight), .min = 1, .max = BACKLOG_IN_FLIGHT_MAX},
    {SUBSCRIBER("ordering", ENUM, ordered), SETTING_WORDS("unordered", "ordered")},
    {SUBSCRIBER("max-backlog", INT, max_backlog), .min = 1},
    {SUBSCRIBER("max-backlog-size", QUANTITY, max_backlog_bytes), .min = KIB, .max = 0x1p50},
    {SUBSCRIBER("overflow", ENUM, reject), SETTING_WORDS("drop-oldest", "reject")},
    {0},
};

static void read_bytes(const struct setting *row, const json_t *annotations, void *settings,
                       struct err *err)
{
    const char *text = json_string_value(json_object_get(annotations, row->key));
    scoped(err_fini) struct err unsaid = {0};
    int64_t milli = 0;
    if (!text)
        return;
    int64_t bytes = quantity_parse(text, &milli, &unsaid) ? milli / 1000 : 0;
    if (bytes >= (int64_t)row->min && bytes <= (int64_t)row->max)
        memcpy((char *)settings + row->offset, &bytes, sizeof bytes);
    else if (err)
        err_add_cause(err, row->key, "invalid value \"%s\": must be a size from %.0fKi to %s", text,
                      row->min / KIB, row->max == BACKLOG_EVENT_BYTES_MAX ? "64Mi" : "1Pi");
}

static void read_rows(const struct setting *rows, const json_t *annotations, void *settings,
                      struct err *err)
{
    for (const struct setting *row = rows; row->key; row++) {
        if (row->type == SETTING_QUANTITY)
            read_bytes(row, annotations, settings, err);
        else
            setting_read(row, annotations, settings, err);
    }
}

void topic_settings_read(const json_t *annotations, struct topic_settings *settings,
                         struct err *err)
{
    read_rows(topic_rows, annotations, settings, err);
}

void subscriber_settings_read(const json_t *annotations, struct subscriber_settings *settings,
                              struct err *err)
{
    read_rows(subscriber_rows, annotations, settings, err);
}

static const char *nearest(const struct setting *rows, const char *key)
{
    for (const struct setting *row = rows; row->key; row++)
        if (name_distance(row->key, key) <= TYPO_DISTANCE_MAX)
            return row->key;
    return NULL;
}

const char *topic_settings_nearest(const char *key)
{
    return nearest(topic_rows, key);
}

const char *subscriber_settings_nearest(const char *key)
{
    return nearest(subscriber_rows, key);
}
