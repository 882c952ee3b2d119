/* Ready is a function of the dependents as they are stored, not of the order in which a pass marks
 * them. Marking the same things again therefore changes nothing, and nothing is written. */
#include "api/condition.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

static const char *const status_names[] = {
    [CONDITION_UNKNOWN] = "Unknown",
    [CONDITION_TRUE] = "True",
    [CONDITION_FALSE] = "False",
};

json_t *condition_get(const json_t *object, const char *type)
{
    return obj_find(obj_get(object, "status.conditions"), "type", type);
}

enum condition_status condition_status(const json_t *object, const char *type)
{
    const char *status = obj_str(condition_get(object, type), "status");
    if (text_eq(status, status_names[CONDITION_TRUE]))
        return CONDITION_TRUE;
    return text_eq(status, status_names[CONDITION_FALSE]) ? CONDITION_FALSE : CONDITION_UNKNOWN;
}

bool condition_is_true(const json_t *object, const char *type)
{
    return condition_status(object, type) == CONDITION_TRUE;
}

bool condition_is_false(const json_t *object, const char *type)
{
    return condition_status(object, type) == CONDITION_FALSE;
}

const char *condition_reason(const json_t *object, const char *type)
{
    return obj_str(condition_get(object, type), "reason") ?: "";
}

const char *condition_message(const json_t *object, const char *type)
{
    return obj_str(condition_get(object, type), "message") ?: "";
}

int64_t condition_since_ms(const json_t *object, const char *type)
{
    int64_t ms;
    return time_parse(obj_str(condition_get(object, type), "lastTransitionTime"), &ms) ? ms : 0;
}

bool obj_ready(const json_t *object)
{
    return obj_observed(object) && condition_is_true(object, CONDITION_READY);
}

bool obj_failed(const json_t *object)
{
    return obj_observed(object) && condition_is_false(object, CONDITION_READY);
}

static json_t *ensure(json_t *object, const char *type)
{
    json_t *condition = condition_get(object, type);
    if (condition)
        return condition;
    json_t *list = obj_ensure_array(object, "status.conditions");
    size_t at = 0;
    while (at < json_array_size(list) &&
           strcmp(obj_str(json_array_get(list, at), "type") ?: "", type) < 0)
        at++;
    condition = json_pack("{s:s}", "type", type);
    json_array_insert_new(list, at, condition);
    return condition;
}

/* Returns whether that changed it. */
static bool set_text(json_t *condition, const char *key, const char *text)
{
    json_auto_t *value = text_empty(text) ? NULL : obj_text(text);
    if (obj_equal(value, json_object_get(condition, key)))
        return false;
    obj_set(condition, key, take(value));
    return true;
}

static void stamp(json_t *condition, int64_t now_ms)
{
    obj_set_str(condition, "lastTransitionTime", time_format(now_ms).text);
}

json_t *condition_put(json_t *object, const char *type, enum condition_status status,
                      const char *reason, const char *message, int64_t now_ms)
{
    json_t *condition = ensure(object, type);
    if (set_text(condition, "status", status_names[status]))
        stamp(condition, now_ms);
    set_text(condition, "reason", reason);
    set_text(condition, "message", message);
    return condition;
}

void condition_remove(json_t *object, const char *type)
{
    json_t *list = obj_get(object, "status.conditions");
    for (size_t i = json_array_size(list); i-- > 0;)
        if (text_eq(obj_str(json_array_get(list, i), "type"), type))
            json_array_remove(list, i);
}

static bool is_dependent(const struct conditions *set, const char *type)
{
    return set->dependents && text_in(type, set->dependents);
}

static void put(const struct conditions *set, const char *type, enum condition_status status,
                const char *reason, const char *message)
{
    bool counts = is_dependent(set, type) || text_eq(type, CONDITION_READY);
    json_t *condition = ensure(set->object, type);
    bool changed = set_text(condition, "status", status_names[status]);
    changed |= set_text(condition, "reason", reason);
    changed |= set_text(condition, "message", message);
    changed |= set_text(condition, "severity", counts ? NULL : "Info");
    if (changed)
        stamp(condition, set->now_ms);
}

/* How much a dependent has to say about why the object is not ready. */
static int weight(const json_t *object, const char *type)
{
    switch (condition_status(object, type)) {
    case CONDITION_TRUE:
        return 0;
    case CONDITION_FALSE:
        return 3;
    default:
        return *condition_reason(object, type) ? 2 : 1;
    }
}

static void update_ready(const struct conditions *set)
{
    const json_t *object = set->object;
    const char *worst = *set->dependents;
    for (const char *const *type = set->dependents + 1; *type; type++) {
        int lead = weight(object, *type) - weight(object, worst);
        if (lead > 0 ||
            (lead == 0 && condition_since_ms(object, *type) > condition_since_ms(object, worst)))
            worst = *type;
    }
    if (condition_is_true(object, worst))
        put(set, CONDITION_READY, CONDITION_TRUE, NULL, NULL);
    else
        put(set, CONDITION_READY, condition_status(object, worst), condition_reason(object, worst),
            condition_message(object, worst));
}

void conditions_init(const struct conditions *set)
{
    if (!condition_get(set->object, CONDITION_READY))
        put(set, CONDITION_READY, CONDITION_UNKNOWN, NULL, NULL);
    bool ready = condition_is_true(set->object, CONDITION_READY);
    for (const char *const *type = set->dependents; type && *type; type++)
        if (!condition_get(set->object, *type))
            put(set, *type, ready ? CONDITION_TRUE : CONDITION_UNKNOWN, NULL, NULL);
}

void conditions_begin(const struct conditions *set)
{
    conditions_init(set);
    if (obj_observed(set->object))
        return;
    put(set, CONDITION_READY, CONDITION_UNKNOWN, "NewObservedGenFailure",
        "unsuccessfully observed a new generation");
    obj_set(set->object, "status.observedGeneration", json_integer(obj_generation(set->object)));
}

void conditions_mark(const struct conditions *set, const char *type, enum condition_status status,
                     const char *reason, const char *message)
{
    put(set, type, status, reason, message);
    if (is_dependent(set, type))
        update_ready(set);
}

void conditions_mark_true(const struct conditions *set, const char *type)
{
    conditions_mark(set, type, CONDITION_TRUE, NULL, NULL);
}

void conditions_mark_false(const struct conditions *set, const char *type, const char *reason,
                           const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    conditions_mark(set, type, CONDITION_FALSE, reason, message);
}

void conditions_mark_unknown(const struct conditions *set, const char *type, const char *reason,
                             const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    conditions_mark(set, type, CONDITION_UNKNOWN, reason, message);
}

void conditions_propagate(const struct conditions *set, const char *type, const json_t *child,
                          const char *child_type)
{
    conditions_mark(set, type, condition_status(child, child_type),
                    condition_reason(child, child_type), condition_message(child, child_type));
}
