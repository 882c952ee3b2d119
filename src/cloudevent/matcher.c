/* Each filter is filed under guards: exact, prefix or suffix rules of which one must pass if the
 * filter is to. An `any` needs the guards of all its children. An `all` needs those of one, and
 * takes the child whose guards the fewest other filters share, so that Triggers with one source and
 * many types are told apart by type. A run looks the event's values up, and tries what it finds. */
#include "cloudevent/matcher.h"

#include "base/alloc.h"
#include "base/map.h"
#include "cloudevent/rule.h"

enum {
    WORD_BITS = 64,
    STACK_WORDS = 128, /* more filters than these have bits cost an allocation for each run */
};

#define UNGUARDED SIZE_MAX

struct numbers {
    uint32_t *items;
    size_t count;
};

struct guard {
    size_t uses; /* by rules of all filters, whether or not they are filed here */
    struct numbers filters;
};

/* The guards of one kind on one attribute. */
struct column {
    enum rule_kind kind;
    struct slice name;      /* borrowed from a filter */
    struct map guards;      /* by text */
    struct numbers lengths; /* of the texts under which a filter is filed */
};

struct ce_matcher {
    struct ce_filter **filters;
    size_t count, words;
    uint64_t *unguarded; /* a bit for each filter */
    struct map all_columns;
    struct column **columns; /* those in which a filter is filed */
    size_t column_count;
};

/* For an array that grows by doubling, and so needs no capacity. */
static void *with_room(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : xreallocarray(items, count * 2 ?: 1, size);
}

static void numbers_add(struct numbers *numbers, size_t number)
{
    numbers->items = with_room(numbers->items, numbers->count, sizeof *numbers->items);
    numbers->items[numbers->count++] = (uint32_t)number;
}

static bool is_guard(const struct rule *rule)
{
    return rule->kind == RULE_EXACT || rule->kind == RULE_PREFIX || rule->kind == RULE_SUFFIX;
}

static struct column *column_of(struct ce_matcher *matcher, const struct rule *rule)
{
    scoped(free_drop) char *key = xasprintf("%d %s", rule->kind, rule->name.data);
    struct column *column = map_get(&matcher->all_columns, key);
    if (!column) {
        column = xmalloc(sizeof *column);
        *column = (struct column){.kind = rule->kind, .name = rule->name};
        map_put(&matcher->all_columns, key, column);
    }
    return column;
}

static struct guard *guard_of(struct column *column, const struct rule *rule)
{
    struct guard *guard = map_get_slice(&column->guards, rule->text);
    if (!guard)
        map_put(&column->guards, rule->text.data, guard = xcalloc(1, sizeof *guard));
    return guard;
}

static void count_uses(struct ce_matcher *matcher, const struct rule *rule)
{
    if (is_guard(rule))
        guard_of(column_of(matcher, rule), rule)->uses++;
    else if (rule->kind != RULE_NOT)
        for (const struct rule *child = rule->children; child; child = child->next)
            count_uses(matcher, child);
}

/* How many uses the rule's best guards have in all, or UNGUARDED. Unless it is an `any`, *best
 * becomes the child that they come from. */
static size_t cost_of(struct ce_matcher *matcher, const struct rule *rule, const struct rule **best)
{
    if (is_guard(rule))
        return guard_of(column_of(matcher, rule), rule)->uses;
    if (rule->kind == RULE_NOT)
        return UNGUARDED;
    size_t total = rule->kind == RULE_ANY ? 0 : UNGUARDED;
    for (const struct rule *child = rule->children; child; child = child->next) {
        const struct rule *unused;
        size_t cost = cost_of(matcher, child, &unused);
        if (rule->kind == RULE_ANY) {
            if (cost == UNGUARDED)
                return UNGUARDED;
            total += cost;
        } else if (cost < total) {
            total = cost;
            *best = child;
        }
    }
    return total;
}

static void file_under_guard(struct ce_matcher *matcher, const struct rule *rule, size_t index)
{
    struct column *column = column_of(matcher, rule);
    numbers_add(&guard_of(column, rule)->filters, index);
    if (!column->lengths.count) {
        matcher->columns =
            with_room(matcher->columns, matcher->column_count, sizeof *matcher->columns);
        matcher->columns[matcher->column_count++] = column;
    }
    for (size_t i = 0; i < column->lengths.count; i++)
        if (column->lengths.items[i] == rule->text.len)
            return;
    numbers_add(&column->lengths, rule->text.len);
}

/* False if the rule has no guards. */
static bool file(struct ce_matcher *matcher, const struct rule *rule, size_t index)
{
    const struct rule *best = NULL;
    if (cost_of(matcher, rule, &best) == UNGUARDED)
        return false;
    if (is_guard(rule))
        file_under_guard(matcher, rule, index);
    for (const struct rule *child = rule->children; child; child = child->next)
        if (rule->kind == RULE_ANY || child == best)
            file(matcher, child, index);
    return true;
}

static void set_bit(uint64_t *bits, size_t index)
{
    bits[index / WORD_BITS] |= UINT64_C(1) << index % WORD_BITS;
}

struct ce_matcher *ce_matcher_new(struct ce_filter *const *filters, size_t count)
{
    struct ce_matcher *matcher = xcalloc(1, sizeof *matcher);
    matcher->count = count;
    matcher->words = count / WORD_BITS + 1;
    matcher->filters = xcalloc(count ?: 1, sizeof *matcher->filters);
    matcher->unguarded = xcalloc(matcher->words, sizeof *matcher->unguarded);
    for (size_t i = 0; i < count; i++) {
        matcher->filters[i] = ce_filter_ref(filters[i]);
        if (ce_filter_rule(filters[i]))
            count_uses(matcher, ce_filter_rule(filters[i]));
    }
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = ce_filter_rule(filters[i]);
        if (!rule || !file(matcher, rule, i))
            set_bit(matcher->unguarded, i);
    }
    return matcher;
}

static void guard_free(void *pointer)
{
    struct guard *guard = pointer;
    free(guard->filters.items);
    free(guard);
}

static void column_free(void *pointer)
{
    struct column *column = pointer;
    map_clear(&column->guards, guard_free);
    free(column->lengths.items);
    free(column);
}

void ce_matcher_free(struct ce_matcher *matcher)
{
    if (!matcher)
        return;
    map_clear(&matcher->all_columns, column_free);
    for (size_t i = 0; i < matcher->count; i++)
        ce_filter_unref(matcher->filters[i]);
    free(matcher->filters);
    free(matcher->unguarded);
    free(matcher->columns);
    free(matcher);
}

static void mark_guard(const struct column *column, struct slice text, uint64_t *bits)
{
    const struct guard *guard = map_get_slice(&column->guards, text);
    for (size_t i = 0; guard && i < guard->filters.count; i++)
        set_bit(bits, guard->filters.items[i]);
}

static void mark_column(const struct column *column, struct slice value, uint64_t *bits)
{
    if (column->kind == RULE_EXACT) {
        mark_guard(column, value, bits);
        return;
    }
    for (size_t i = 0; i < column->lengths.count; i++) {
        size_t len = column->lengths.items[i];
        if (len <= value.len)
            mark_guard(column,
                       column->kind == RULE_PREFIX ? (struct slice){value.data, len}
                                                   : slice_skip(value, value.len - len),
                       bits);
    }
}

/* With no `passed` it counts the candidates and tries none. */
static size_t run(const struct ce_matcher *matcher, const struct ce_event *event, uint32_t *passed)
{
    uint64_t few[STACK_WORDS];
    scoped(free_drop) uint64_t *many =
        matcher->words > STACK_WORDS ? xmalloc(matcher->words * sizeof *many) : NULL;
    uint64_t *bits = memcpy(many ?: few, matcher->unguarded, matcher->words * sizeof *bits);
    for (size_t i = 0; i < matcher->column_count; i++) {
        struct slice value = ce_get(event, matcher->columns[i]->name).value;
        if (value.data)
            mark_column(matcher->columns[i], value, bits);
    }
    size_t count = 0;
    for (size_t word = 0; word < matcher->words; word++) {
        for (uint64_t rest = bits[word]; rest; rest &= rest - 1) {
            size_t index = word * WORD_BITS + (size_t)__builtin_ctzll(rest);
            if (!passed)
                count++;
            else if (ce_filter_passes(matcher->filters[index], event))
                passed[count++] = (uint32_t)index;
        }
    }
    return count;
}

size_t ce_matcher_run(const struct ce_matcher *matcher, const struct ce_event *event,
                      uint32_t *passed)
{
    return run(matcher, event, passed);
}

size_t ce_matcher_candidates(const struct ce_matcher *matcher, const struct ce_event *event)
{
    return run(matcher, event, NULL);
}
