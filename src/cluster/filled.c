#include "cluster/filled.h"

#include "base/json.h"
#include "base/text.h"

/* By the field's name, wherever it stands. With neither value, the server chooses or derives it. */
static const struct {
    const char *field, *text;
    json_int_t number;
} defaults[] = {
    {"imagePullPolicy", .text = "IfNotPresent"},
    {"terminationMessagePath", .text = "/dev/termination-log"},
    {"terminationMessagePolicy", .text = "File"},
    {"schedulerName", .text = "default-scheduler"},
    {"failureThreshold", .number = 3},
    {"successThreshold", .number = 1},
    {"periodSeconds", .number = 10},
    {"timeoutSeconds", .number = 1},
    {"scheme", .text = "HTTP"},
    {"path", .text = "/"},
    {"service", .text = ""},
    {"defaultMode", .number = 0644},
    {"apiVersion", .text = "v1"},
    {"divisor", .text = "0"},
    {"internalTrafficPolicy", .text = "Cluster"},
    {"ipFamilyPolicy", .text = "SingleStack"},
    {.field = "ipFamilies"},
    {.field = "clusterIPs"},
};

/* Their keys are users' words, not fields. */
static const char *const maps[] = {"labels",       "annotations", "selector",
                                   "nodeSelector", "data",        NULL};

static bool is_filled(const json_t *owner, const char *field)
{
    const json_t *value = json_object_get(owner, field);
    if (json_is_null(value) || (json_is_object(value) && !json_object_size(value)))
        return true;
    if (text_eq(field, "serviceAccount"))
        return json_equal(value, json_object_get(owner, "serviceAccountName"));
    for (size_t i = 0; i < countof(defaults); i++)
        if (text_eq(field, defaults[i].field))
            return defaults[i].text
                       ? text_eq(json_string_value(value), defaults[i].text)
                       : !defaults[i].number || json_integer_value(value) == defaults[i].number;
    return false;
}

/* Most other falses and zeros are kept, and differ from an absent field. */
static bool is_dropped(const char *field, const json_t *value)
{
    return (json_is_string(value) && !json_string_length(value)) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_false(value) && text_eq(field, "readOnly"));
}

bool filled_equal(const json_t *next, const json_t *stored)
{
    if (json_is_array(next) && json_is_array(stored)) {
        obj_each(item, next)
            if (!filled_equal(item, json_array_get(stored, item_index)))
                return false;
        return json_array_size(next) == json_array_size(stored);
    }
    if (!json_is_object(next) || !json_is_object(stored))
        return json_equal(next, stored);
    obj_each_key(field, next) {
        const json_t *wanted = json_object_get(next, field),
                     *found = json_object_get(stored, field);
        if (!found
                ? !is_dropped(field, wanted)
                : !(text_in(field, maps) ? json_equal(wanted, found) : filled_equal(wanted, found)))
            return false;
    }
    obj_each_key(field, stored)
        if (!json_object_get(next, field) && !is_filled(stored, field))
            return false;
    return true;
}
