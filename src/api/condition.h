/* condition.h: status.conditions, by Knative's rules.
 *
 * Functions take the whole object. Conditions stay sorted by type, and lastTransitionTime moves
 * only when another field does, so marking the same thing twice changes nothing. A NULL or empty
 * reason or message is left out. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

#define CONDITION_READY "Ready"

enum condition_status {
    CONDITION_UNKNOWN,
    CONDITION_TRUE,
    CONDITION_FALSE,
};

/* Borrowed; NULL if absent. These take a NULL object. */
json_t *condition_get(const json_t *object, const char *type);
/* An absent condition is Unknown. */
enum condition_status condition_status(const json_t *object, const char *type);
bool condition_is_true(const json_t *object, const char *type);
bool condition_is_false(const json_t *object, const char *type);
/* "" if absent. */
const char *condition_reason(const json_t *object, const char *type);
const char *condition_message(const json_t *object, const char *type);
/* lastTransitionTime in wall-clock milliseconds; 0 if absent. */
int64_t condition_since_ms(const json_t *object, const char *type);

/* Ready is True, or False, and the status is of the current generation. */
bool obj_ready(const json_t *object);
bool obj_failed(const json_t *object);

/* An object that is being marked. Ready copies the newest False dependent, else the newest Unknown
 * one, else is True. Any other type gets severity Info and leaves Ready alone. */
struct conditions {
    json_t *object;
    const char *const *dependents; /* NULL-terminated; NULL for none */
    int64_t now_ms;                /* wall clock */
};

/* Adds Ready and each dependent that is absent: as True if Ready is, and otherwise as Unknown. */
void conditions_init(const struct conditions *set);

/* The start of a pass: conditions_init and, if the generation is new, Ready becomes
 * Unknown/NewObservedGenFailure until something is marked, and observedGeneration catches up. */
void conditions_begin(const struct conditions *set);

void conditions_mark(const struct conditions *set, const char *type, enum condition_status status,
                     const char *reason, const char *message);
void conditions_mark_true(const struct conditions *set, const char *type);
void conditions_mark_false(const struct conditions *set, const char *type, const char *reason,
                           const char *fmt, ...) printf_like(4, 5);
void conditions_mark_unknown(const struct conditions *set, const char *type, const char *reason,
                             const char *fmt, ...) printf_like(4, 5);

/* Marks `type` with the status, reason and message of the child's `child_type`. */
void conditions_propagate(const struct conditions *set, const char *type, const json_t *child,
                          const char *child_type);

/* A plain Kubernetes condition: no severity, no effect on Ready, and lastTransitionTime moves only
 * with the status. Returns the condition, borrowed. */
json_t *condition_put(json_t *object, const char *type, enum condition_status status,
                      const char *reason, const char *message, int64_t now_ms);

/* Does nothing if it is absent. Ready is left as it is. */
void condition_remove(json_t *object, const char *type);
