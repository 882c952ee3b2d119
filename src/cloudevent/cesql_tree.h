/* cesql_tree.h: a parsed expression, and the built-in functions. Private to this folder. */
#pragma once

#include "cloudevent/cesql.h"

enum cesql_op {
    CESQL_LITERAL,
    CESQL_ATTRIBUTE,
    CESQL_EXISTS,
    CESQL_CALL,
    CESQL_NOT,
    CESQL_NEGATE,
    CESQL_LIKE,
    CESQL_IN, /* the first operand is looked for among the others */
    CESQL_AND,
    CESQL_OR,
    CESQL_XOR,
    CESQL_EQUAL,
    CESQL_NOT_EQUAL,
    CESQL_LESS,
    CESQL_LESS_EQUAL,
    CESQL_GREATER,
    CESQL_GREATER_EQUAL,
    CESQL_ADD,
    CESQL_SUBTRACT,
    CESQL_MULTIPLY,
    CESQL_DIVIDE,
    CESQL_REMAINDER,
};

struct cesql {
    enum cesql_op op;
    struct cesql_value literal;
    char *text; /* a string literal, an attribute's name, or a LIKE pattern with its escapes */
    size_t text_len;
    const struct cesql_function *function; /* NULL if it does not exist */
    struct cesql **operands;
    size_t operand_count, height;
};

struct cesql_call {
    const struct cesql_value *arguments; /* cast to the types that the function takes */
    size_t count;
    struct cesql_memory *memory;
};

struct cesql_function {
    const char *name;
    size_t min_arguments, max_arguments;
    /* A letter for each argument: string, integer, Boolean or any. The last one repeats. */
    const char *takes;
    enum ce_type returns;
    struct cesql_value (*call)(struct cesql_call call);
};

/* By its name in any case, or NULL. */
const struct cesql_function *cesql_function_find(struct slice name);

/* Section 3.7. One that fails gives the type's zero value. An earlier error is kept. */
struct cesql_value cesql_cast(struct cesql_value value, enum ce_type type,
                              struct cesql_memory *memory);

/* NULL once the evaluation has made CESQL_MAX_BUILT_BYTES. */
char *cesql_alloc(struct cesql_memory *memory, size_t size);

static inline struct cesql_value cesql_boolean(bool truth)
{
    return (struct cesql_value){.type = CE_BOOLEAN, .number = truth};
}

static inline struct cesql_value cesql_string(struct slice text)
{
    return (struct cesql_value){.type = CE_STRING, .text = text};
}

/* The type's zero value. */
static inline struct cesql_value cesql_failed(enum ce_type type, enum cesql_error error)
{
    return (struct cesql_value){.type = type, .error = error, .text = SLICE("")};
}

/* One that does not fit is an error. */
static inline struct cesql_value cesql_integer(int64_t number)
{
    if (number < INT32_MIN || number > INT32_MAX)
        return cesql_failed(CE_INTEGER, CESQL_MATH);
    return (struct cesql_value){.type = CE_INTEGER, .number = (int32_t)number};
}
