/* An operator whose operand has an error gives its own type's zero value, with that error (CESQL
 * 1.0, sections 3.2 and 3.3). Nothing is allocated unless a string has to be made. */
#include "base/alloc.h"
#include "base/utf8.h"
#include "cloudevent/cesql_tree.h"
#include "cloudevent/value.h"

struct cesql_string {
    struct cesql_string *next;
    char bytes[];
};

struct scope {
    const struct ce_event *event;
    struct cesql_memory *memory;
};

static char *alloc_unbounded(struct cesql_memory *memory, size_t size)
{
    struct cesql_string *string = xmalloc(sizeof *string + size);
    string->next = memory->strings;
    memory->strings = string;
    memory->bytes += size;
    return string->bytes;
}

char *cesql_alloc(struct cesql_memory *memory, size_t size)
{
    return memory->bytes + size > CESQL_MAX_BUILT_BYTES ? NULL : alloc_unbounded(memory, size);
}

void cesql_memory_fini(struct cesql_memory *memory)
{
    for (struct cesql_string *string = memory->strings, *next; string; string = next) {
        next = string->next;
        free(string);
    }
    *memory = (struct cesql_memory){0};
}

static struct cesql_value cast_string(struct slice text, enum ce_type type)
{
    int32_t number;
    if (type == CE_INTEGER && ce_integer_parse(text, &number))
        return cesql_integer(number);
    bool truth = slice_eq_nocase(text, SLICE("true"));
    if (type == CE_BOOLEAN && (truth || slice_eq_nocase(text, SLICE("false"))))
        return cesql_boolean(truth);
    return cesql_failed(type, CESQL_CAST);
}

struct cesql_value cesql_cast(struct cesql_value value, enum ce_type type,
                              struct cesql_memory *memory)
{
    if (value.error)
        return cesql_failed(type, value.error);
    if (value.type == type)
        return value;
    if (value.type == CE_STRING)
        return cast_string(value.text, type);
    if (type != CE_STRING)
        return type == CE_BOOLEAN ? cesql_boolean(value.number) : cesql_integer(value.number);
    if (value.type == CE_BOOLEAN)
        return cesql_string(value.number ? SLICE("true") : SLICE("false"));
    return cesql_string(ce_integer_format(alloc_unbounded(memory, CE_INTEGER_BYTES), value.number));
}

static struct cesql_value evaluate(const struct cesql *node, const struct scope *scope);

static struct cesql_value operand_as(const struct cesql *node, size_t index, enum ce_type type,
                                     const struct scope *scope)
{
    return cesql_cast(evaluate(node->operands[index], scope), type, scope->memory);
}

static struct ce_attribute attribute_of(const struct cesql *node, const struct scope *scope)
{
    return ce_get(scope->event, (struct slice){node->text, node->text_len});
}

static struct cesql_value evaluate_attribute(const struct cesql *node, const struct scope *scope)
{
    struct ce_attribute attribute = attribute_of(node, scope);
    if (!attribute.value.data)
        return cesql_failed(CE_BOOLEAN, CESQL_MISSING_ATTRIBUTE);
    return cesql_cast(cesql_string(attribute.value), attribute.type, scope->memory);
}

static struct cesql_value evaluate_call(const struct cesql *node, const struct scope *scope)
{
    const struct cesql_function *function = node->function;
    if (!function)
        return cesql_failed(CE_BOOLEAN, CESQL_MISSING_FUNCTION);
    size_t count = node->operand_count;
    struct cesql_value few[4];
    scoped(free_drop) struct cesql_value *many =
        count > countof(few) ? xcalloc(count, sizeof *many) : NULL;
    struct cesql_value *arguments = many ?: few;
    const char *takes = function->takes;
    for (size_t i = 0; i < count; i++, takes += takes[1] != '\0') {
        enum ce_type type = *takes == 's' ? CE_STRING : *takes == 'i' ? CE_INTEGER : CE_BOOLEAN;
        arguments[i] =
            *takes == 'a' ? evaluate(node->operands[i], scope) : operand_as(node, i, type, scope);
        if (arguments[i].error)
            return cesql_failed(function->returns, arguments[i].error);
    }
    return function->call((struct cesql_call){arguments, count, scope->memory});
}

static struct cesql_value evaluate_not(const struct cesql *node, const struct scope *scope)
{
    struct cesql_value operand = evaluate(node->operands[0], scope);
    if (operand.error)
        return cesql_failed(CE_BOOLEAN, operand.error);
    /* Section 3.7 would cast an integer, but the test kit has `NOT 10` fail to. */
    struct cesql_value value = operand.type == CE_INTEGER
                                   ? cesql_failed(CE_BOOLEAN, CESQL_CAST)
                                   : cesql_cast(operand, CE_BOOLEAN, scope->memory);
    value.number = !value.number;
    return value;
}

/* On a mismatch only the latest % takes one more character, so the time is at most the product of
 * the lengths. */
static bool like(struct slice text, const char *pattern)
{
    const char *retry_pattern = NULL;
    struct slice retry_text = {0};
    while (text.len) {
        bool escape = *pattern == '\\' && (pattern[1] == '%' || pattern[1] == '_');
        if (*pattern == '%') {
            retry_pattern = ++pattern;
            retry_text = text;
            if (!*pattern)
                return true;
        } else if (*pattern == '_') {
            pattern++;
            utf8_next(&text);
        } else if (*pattern && pattern[escape] == *text.data) {
            pattern += escape + 1;
            text = slice_skip(text, 1);
        } else if (retry_pattern) {
            utf8_next(&retry_text);
            text = retry_text;
            pattern = retry_pattern;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "%")];
}

static struct cesql_value evaluate_like(const struct cesql *node, const struct scope *scope)
{
    struct cesql_value value = operand_as(node, 0, CE_STRING, scope);
    return value.error ? cesql_failed(CE_BOOLEAN, value.error)
                       : cesql_boolean(like(value.text, node->text));
}

/* Of two values of one type. */
static bool equal(struct cesql_value a, struct cesql_value b)
{
    return a.type == CE_STRING ? slice_eq(a.text, b.text) : a.number == b.number;
}

static struct cesql_value evaluate_in(const struct cesql *node, const struct scope *scope)
{
    struct cesql_value wanted = evaluate(node->operands[0], scope);
    if (wanted.error)
        return cesql_failed(CE_BOOLEAN, wanted.error);
    for (size_t i = 1; i < node->operand_count; i++) {
        struct cesql_value item = operand_as(node, i, wanted.type, scope);
        if (item.error)
            return cesql_failed(CE_BOOLEAN, item.error);
        if (equal(wanted, item))
            return cesql_boolean(true);
    }
    return cesql_boolean(false);
}

static struct cesql_value evaluate_logic(const struct cesql *node, const struct scope *scope)
{
    struct cesql_value left = operand_as(node, 0, CE_BOOLEAN, scope);
    if (left.error || node->op == (left.number ? CESQL_OR : CESQL_AND))
        return left;
    struct cesql_value right = operand_as(node, 1, CE_BOOLEAN, scope);
    return node->op == CESQL_XOR && !right.error ? cesql_boolean(left.number != right.number)
                                                 : right;
}

/* The right operand's type decides (section 3.7). */
static struct cesql_value evaluate_equality(const struct cesql *node, const struct scope *scope)
{
    struct cesql_value left = evaluate(node->operands[0], scope);
    struct cesql_value right = evaluate(node->operands[1], scope);
    if (!right.error)
        left = cesql_cast(left, right.type, scope->memory);
    if (left.error || right.error)
        return cesql_failed(CE_BOOLEAN, left.error ?: right.error);
    return cesql_boolean(equal(left, right) == (node->op == CESQL_EQUAL));
}

static struct cesql_value calculate(enum cesql_op op, int64_t a, int64_t b)
{
    switch (op) {
    case CESQL_LESS:
        return cesql_boolean(a < b);
    case CESQL_LESS_EQUAL:
        return cesql_boolean(a <= b);
    case CESQL_GREATER:
        return cesql_boolean(a > b);
    case CESQL_GREATER_EQUAL:
        return cesql_boolean(a >= b);
    case CESQL_ADD:
        return cesql_integer(a + b);
    case CESQL_SUBTRACT:
        return cesql_integer(a - b);
    case CESQL_MULTIPLY:
        return cesql_integer(a * b);
    default:
        if (b == 0)
            return cesql_failed(CE_INTEGER, CESQL_MATH);
        return cesql_integer(op == CESQL_DIVIDE ? a / b : a % b);
    }
}

static struct cesql_value evaluate_numeric(const struct cesql *node, const struct scope *scope)
{
    struct cesql_value left = operand_as(node, 0, CE_INTEGER, scope);
    struct cesql_value right = operand_as(node, 1, CE_INTEGER, scope);
    struct cesql_value value = calculate(node->op, left.number, right.number);
    return left.error || right.error ? cesql_failed(value.type, left.error ?: right.error) : value;
}

static struct cesql_value evaluate_negate(const struct cesql *node, const struct scope *scope)
{
    struct cesql_value value = operand_as(node, 0, CE_INTEGER, scope);
    return value.error ? value : cesql_integer(-(int64_t)value.number);
}

static struct cesql_value evaluate(const struct cesql *node, const struct scope *scope)
{
    switch (node->op) {
    case CESQL_LITERAL:
        return node->literal;
    case CESQL_ATTRIBUTE:
        return evaluate_attribute(node, scope);
    case CESQL_EXISTS:
        return cesql_boolean(attribute_of(node, scope).value.data);
    case CESQL_CALL:
        return evaluate_call(node, scope);
    case CESQL_NOT:
        return evaluate_not(node, scope);
    case CESQL_NEGATE:
        return evaluate_negate(node, scope);
    case CESQL_LIKE:
        return evaluate_like(node, scope);
    case CESQL_IN:
        return evaluate_in(node, scope);
    case CESQL_AND:
    case CESQL_OR:
    case CESQL_XOR:
        return evaluate_logic(node, scope);
    case CESQL_EQUAL:
    case CESQL_NOT_EQUAL:
        return evaluate_equality(node, scope);
    default:
        return evaluate_numeric(node, scope);
    }
}

struct cesql_value cesql_evaluate(const struct cesql *expression, const struct ce_event *event,
                                  struct cesql_memory *memory)
{
    return evaluate(expression, &(struct scope){event, memory});
}

bool cesql_passes(const struct cesql *expression, const struct ce_event *event)
{
    scoped(cesql_memory_fini) struct cesql_memory memory = {0};
    struct cesql_value value = cesql_evaluate(expression, event, &memory);
    return !value.error && value.type == CE_BOOLEAN && value.number;
}
