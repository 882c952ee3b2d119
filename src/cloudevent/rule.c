#include "cloudevent/rule.h"

#include "base/alloc.h"
#include "cloudevent/cesql_tree.h"

struct rule *rule_new(enum rule_kind kind, struct slice name, struct slice text)
{
    struct rule *rule = xcalloc(1, sizeof *rule + name.len + text.len + 2);
    char *strings = (char *)(rule + 1);
    rule->kind = kind;
    rule->name = (struct slice){memcpy(strings, name.data, name.len), name.len};
    rule->text = (struct slice){memcpy(strings + name.len + 1, text.data, text.len), text.len};
    return rule;
}

void rule_adopt(struct rule *parent, struct rule *child)
{
    if (!child)
        return;
    child->next = parent->children;
    parent->children = child;
}

void rule_free(struct rule *rule)
{
    if (!rule)
        return;
    for (struct rule *child = rule->children, *next; child; child = next) {
        next = child->next;
        rule_free(child);
    }
    cesql_free(rule->expression);
    free(rule);
}

void rule_drop(struct rule **rule)
{
    rule_free(*rule);
}

static struct slice text_of(const struct cesql *node)
{
    return (struct slice){node->text, node->text_len};
}

/* The operand that is cast must keep its string form: a core attribute always does. */
static struct rule *implied_by_equality(const struct cesql *attribute, const struct cesql *literal,
                                        bool attribute_is_cast)
{
    if (attribute->op != CESQL_ATTRIBUTE || literal->op != CESQL_LITERAL ||
        literal->literal.type != CE_STRING ||
        (!attribute_is_cast && ce_core_find(text_of(attribute)) == CE_CORE_COUNT))
        return NULL;
    return rule_new(RULE_EXACT, text_of(attribute), text_of(literal));
}

/* The longer of the plain texts at the pattern's two ends. */
static struct rule *implied_by_like(const struct cesql *node)
{
    if (node->operands[0]->op != CESQL_ATTRIBUTE)
        return NULL;
    struct slice name = text_of(node->operands[0]), pattern = text_of(node);
    struct slice prefix = {pattern.data, strcspn(pattern.data, "%_\\")};
    size_t start = pattern.len;
    while (start && !strchr("%_\\", pattern.data[start - 1]))
        start--;
    struct slice suffix = slice_skip(pattern, start);
    if (suffix.len > prefix.len)
        return rule_new(RULE_SUFFIX, name, suffix);
    return prefix.len ? rule_new(RULE_PREFIX, name, prefix) : NULL;
}

/* A rule that passes whenever the expression is true, or NULL if none is plain to see. */
static struct rule *implied_by(const struct cesql *node)
{
    struct cesql *const *operands = node->operands;
    if (node->op == CESQL_LIKE)
        return implied_by_like(node);
    if (node->op == CESQL_EQUAL)
        return implied_by_equality(operands[0], operands[1], true)
                   ?: implied_by_equality(operands[1], operands[0], false);
    if (node->op != CESQL_AND && node->op != CESQL_OR && node->op != CESQL_IN)
        return NULL;
    scoped(rule_drop) struct rule *group =
        rule_new(node->op == CESQL_AND ? RULE_ALL : RULE_ANY, SLICE(""), SLICE(""));
    for (size_t i = node->op == CESQL_IN; i < node->operand_count; i++) {
        struct rule *child = node->op == CESQL_IN
                                 ? implied_by_equality(operands[0], operands[i], false)
                                 : implied_by(operands[i]);
        if (!child && group->kind == RULE_ANY)
            return NULL;
        rule_adopt(group, child);
    }
    return group->children ? take(group) : NULL;
}

struct rule *rule_of_cesql(struct cesql *expression)
{
    struct rule *rule = rule_new(RULE_CESQL, SLICE(""), SLICE(""));
    rule->expression = expression;
    rule_adopt(rule, implied_by(expression));
    return rule;
}

static bool attribute_passes(const struct rule *rule, struct slice value)
{
    if (!value.data || value.len < rule->text.len)
        return false;
    switch (rule->kind) {
    case RULE_EXACT:
        return slice_eq(value, rule->text);
    case RULE_PREFIX:
        return slice_has_prefix(value, rule->text);
    case RULE_SUFFIX:
        return slice_eq(slice_skip(value, value.len - rule->text.len), rule->text);
    default:
        return value.len;
    }
}

bool rule_passes(const struct rule *rule, const struct ce_event *event)
{
    switch (rule->kind) {
    case RULE_ALL:
    case RULE_ANY:
        for (const struct rule *child = rule->children; child; child = child->next)
            if (rule_passes(child, event) == (rule->kind == RULE_ANY))
                return rule->kind == RULE_ANY;
        return rule->kind == RULE_ALL;
    case RULE_NOT:
        return !rule_passes(rule->children, event);
    case RULE_CESQL:
        return cesql_passes(rule->expression, event);
    default:
        return attribute_passes(rule, ce_get(event, rule->name).value);
    }
}
