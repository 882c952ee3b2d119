/* An entry that asks for nothing compiles to no rule, and so does a group of such entries. They are
 * skipped, as in Knative: they neither pass an `any` nor fail a `not`. */
#include "cloudevent/filter.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/json.h"
#include "cloudevent/rule.h"

enum {
    MAX_DEPTH = 32
};

struct ce_filter {
    atomic_size_t refs;
    struct rule *rule;
};

static const struct dialect {
    const char *key;
    enum rule_kind kind;
} dialects[] = {
    {"exact", RULE_EXACT}, {"prefix", RULE_PREFIX}, {"suffix", RULE_SUFFIX}, {"all", RULE_ALL},
    {"any", RULE_ANY},     {"not", RULE_NOT},       {"cesql", RULE_CESQL},
};

static struct rule *group_new(enum rule_kind kind)
{
    return rule_new(kind, SLICE(""), SLICE(""));
}

/* Takes `group`, and gives the least that does the same. */
static struct rule *simplified(struct rule *group)
{
    if (group->children && (group->children->next || group->kind == RULE_NOT))
        return group;
    struct rule *only = take(group->children);
    rule_free(group);
    return only;
}

static bool key_valid(const char *key)
{
    return *key >= 'a' && *key <= 'z' && !key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789")];
}

/* An empty text asks only for the attribute if `empty_is_any`, and else voids the whole map. */
static bool compile_map(const json_t *map, enum rule_kind kind, bool empty_is_any,
                        struct rule **rule, struct err *err)
{
    if (map && !json_is_object(map))
        return err_set(err, ERR_INVALID, "must be a map from attribute names to strings");
    scoped(rule_drop) struct rule *all = group_new(RULE_ALL);
    bool voided = false;
    obj_each_key(key, map) {
        const char *text = json_string_value(json_object_get(map, key));
        if (!key_valid(key) || !text) {
            err_set(err, ERR_INVALID, "%s",
                    text ? "an attribute's name is a lower-case letter, then such letters or digits"
                         : "must be a string");
            return err_at(err, "%s", key);
        }
        voided |= !*text && !empty_is_any;
        rule_adopt(all, rule_new(*text ? kind : RULE_PRESENT, slice_of(key), slice_of(text)));
    }
    *rule = voided ? NULL : simplified(take(all));
    return true;
}

static bool compile_entry(const json_t *entry, size_t depth, struct rule **rule, struct err *err);

static bool compile_list(const json_t *list, const char *key, enum rule_kind kind, size_t depth,
                         struct rule **rule, struct err *err)
{
    if (list && !json_is_array(list)) {
        err_set(err, ERR_INVALID, "must be a list of filters");
        return err_at(err, "%s", key);
    }
    scoped(rule_drop) struct rule *group = group_new(kind);
    struct rule **end = &group->children;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!compile_entry(json_array_get(list, i), depth + 1, end, err))
            return err_at(err, "%s[%zu]", key, i);
        if (*end)
            end = &(*end)->next;
    }
    *rule = simplified(take(group));
    return true;
}

static bool compile_not(const json_t *entry, size_t depth, struct rule **rule, struct err *err)
{
    scoped(rule_drop) struct rule *group = group_new(RULE_NOT);
    if (!compile_entry(entry, depth + 1, &group->children, err))
        return false;
    *rule = simplified(take(group));
    return true;
}

static bool compile_cesql(const json_t *text, struct rule **rule, struct err *err)
{
    if (!json_is_string(text))
        return err_set(err, ERR_INVALID, "must be a string");
    struct cesql *expression = cesql_parse_filter(json_string_value(text), err);
    if (expression)
        *rule = rule_of_cesql(expression);
    return expression;
}

/* Go's clients write the empty value of a dialect that they do not use. */
static bool is_given(const json_t *value)
{
    return value && (json_is_object(value)   ? json_object_size(value) > 0
                     : json_is_array(value)  ? json_array_size(value) > 0
                     : json_is_string(value) ? json_string_length(value) > 0
                                             : true);
}

/* Leaves *rule as it is, which must be NULL, on failure or if there is nothing to ask. */
static bool compile_entry(const json_t *entry, size_t depth, struct rule **rule, struct err *err)
{
    if (!json_is_object(entry))
        return err_set(err, ERR_INVALID, "must be a filter, such as {exact: {type: my.type}}");
    if (depth > MAX_DEPTH)
        return err_set(err, ERR_INVALID, "filters may nest at most %d deep", MAX_DEPTH);
    const struct dialect *dialect = NULL;
    for (const struct dialect *d = dialects; d < dialects + countof(dialects); d++) {
        if (!is_given(obj_get(entry, d->key)))
            continue;
        if (dialect)
            return err_set(err, ERR_INVALID, "has both %s and %s; give each an entry of its own",
                           dialect->key, d->key);
        dialect = d;
    }
    if (!dialect)
        return true;
    const json_t *value = obj_get(entry, dialect->key);
    if (dialect->kind == RULE_ALL || dialect->kind == RULE_ANY)
        return compile_list(value, dialect->key, dialect->kind, depth, rule, err);
    bool compiled = dialect->kind == RULE_NOT ? compile_not(value, depth, rule, err)
                    : dialect->kind == RULE_CESQL
                        ? compile_cesql(value, rule, err)
                        : compile_map(value, dialect->kind, false, rule, err);
    return compiled || err_at(err, "%s", dialect->key);
}

struct ce_filter *ce_filter_new(const json_t *spec, struct err *err)
{
    scoped(rule_drop) struct rule *attributes = NULL;
    scoped(rule_drop) struct rule *listed = NULL;
    const json_t *filters = obj_get(spec, "filters");
    if (!compile_map(obj_get(spec, "filter.attributes"), RULE_EXACT, true, &attributes, err)) {
        err_at(err, "filter.attributes");
        return NULL;
    }
    if (!compile_list(filters, "filters", RULE_ALL, 0, &listed, err))
        return NULL;
    struct ce_filter *filter = xmalloc(sizeof *filter);
    atomic_init(&filter->refs, 1);
    filter->rule = json_array_size(filters) ? take(listed) : take(attributes);
    return filter;
}

bool ce_filter_check(const json_t *spec, struct err *err)
{
    scoped(ce_filter_drop) struct ce_filter *filter = ce_filter_new(spec, err);
    return filter;
}

struct ce_filter *ce_filter_ref(struct ce_filter *filter)
{
    if (filter)
        atomic_fetch_add(&filter->refs, 1);
    return filter;
}

void ce_filter_unref(struct ce_filter *filter)
{
    if (!filter || atomic_fetch_sub(&filter->refs, 1) > 1)
        return;
    rule_free(filter->rule);
    free(filter);
}

void ce_filter_drop(struct ce_filter **filter)
{
    ce_filter_unref(*filter);
}

const struct rule *ce_filter_rule(const struct ce_filter *filter)
{
    return filter ? filter->rule : NULL;
}

bool ce_filter_passes(const struct ce_filter *filter, const struct ce_event *event)
{
    const struct rule *rule = ce_filter_rule(filter);
    return !rule || rule_passes(rule, event);
}
