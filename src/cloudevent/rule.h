/* rule.h: the tree that a filter compiles to. Private to this folder. */
#pragma once

#include "cloudevent/cesql.h"
#include "cloudevent/filter.h"

enum rule_kind {
    /* Of one attribute and a text. */
    RULE_EXACT,
    RULE_PREFIX,
    RULE_SUFFIX,
    RULE_PRESENT, /* and not empty */
    /* Of children, of which there is at least one. */
    RULE_ALL,
    RULE_ANY,
    RULE_NOT,
    /* Its child, if it has one, passes whenever the expression does. It is only for the index. */
    RULE_CESQL,
};

struct rule {
    enum rule_kind kind;
    struct slice name, text; /* owned, and followed by a NUL */
    struct cesql *expression;
    struct rule *children, *next;
};

struct rule *rule_new(enum rule_kind kind, struct slice name, struct slice text);
/* Takes `child`, which may be NULL, and puts it first. */
void rule_adopt(struct rule *parent, struct rule *child);
void rule_free(struct rule *rule);
/* For scoped(). */
void rule_drop(struct rule **rule);

/* Takes `expression`. */
struct rule *rule_of_cesql(struct cesql *expression);

bool rule_passes(const struct rule *rule, const struct ce_event *event);

/* NULL for a filter that passes everything. */
const struct rule *ce_filter_rule(const struct ce_filter *filter);
