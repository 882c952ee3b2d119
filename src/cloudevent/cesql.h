/* cesql.h: CloudEvents SQL 1.0. A parsed expression is immutable, so any thread may evaluate it.
 *
 * AND, OR and XOR have one precedence and group from the right, as in the specification's grammar
 * and in Knative: `a AND b OR c` is `a AND (b OR c)`. */
#pragma once

#include "cloudevent/event.h"

enum {
    CESQL_MAX_BYTES = 16 * 1024,
    CESQL_MAX_DEPTH = 256,
    CESQL_MAX_PATTERN_BYTES = 1024,
    CESQL_MAX_BUILT_BYTES = 1024 * 1024, /* of all the strings that one evaluation makes */
};

enum cesql_error {
    CESQL_OK,
    CESQL_MATH,
    CESQL_CAST,
    CESQL_MISSING_ATTRIBUTE,
    CESQL_MISSING_FUNCTION,
    CESQL_FUNCTION_EVALUATION,
};

/* Every expression has a value, with or without an error. */
struct cesql_value {
    enum ce_type type;
    enum cesql_error error; /* the first */
    int32_t number;         /* of an integer; 0 or 1 for a Boolean */
    struct slice text;      /* of a string */
};

/* The strings that evaluations made. Start from {0}. */
struct cesql_memory {
    struct cesql_string *strings;
    size_t bytes;
};

struct cesql;

/* The error's message starts with the position, in characters from 1. */
struct cesql *cesql_parse(const char *text, struct err *err);
/* The same for a filter: a call to a function that does not exist is refused too, where the
 * language would make it an error of each evaluation. */
struct cesql *cesql_parse_filter(const char *text, struct err *err);

void cesql_free(struct cesql *expression);
/* For scoped(). */
void cesql_drop(struct cesql **expression);

/* The value's text may point into any of the three. */
struct cesql_value cesql_evaluate(const struct cesql *expression, const struct ce_event *event,
                                  struct cesql_memory *memory);
void cesql_memory_fini(struct cesql_memory *memory);

/* Whether the value is the Boolean true, with no error. */
bool cesql_passes(const struct cesql *expression, const struct ce_event *event);
