#include "api/selector.h"

#include <ctype.h>

#include "api/names.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"

enum term_op {
    TERM_IN,
    TERM_NOT_IN,
    TERM_EXISTS,
    TERM_ABSENT,
    TERM_GREATER,
    TERM_LESS,
};

struct term {
    char *key;
    enum term_op op;
    char **values;
    size_t value_count;
};

struct selector {
    bool of_fields; /* an absent field reads as "" */
    struct term *terms;
    size_t term_count;
};

/* Terms and values grow one by one, so their number is bounded. */
enum {
    SELECTOR_TEXT_MAX = 64 * 1024
};

void selector_free(struct selector *selector)
{
    if (!selector)
        return;
    for (size_t i = 0; i < selector->term_count; i++) {
        struct term *term = &selector->terms[i];
        for (size_t v = 0; v < term->value_count; v++)
            free(term->values[v]);
        free(term->values);
        free(term->key);
    }
    free(selector->terms);
    free(selector);
}

void selector_drop(struct selector **selector)
{
    selector_free(take(*selector));
}

static struct term *add_term(struct selector *selector, struct slice key, enum term_op op)
{
    selector->terms =
        xreallocarray(selector->terms, selector->term_count + 1, sizeof *selector->terms);
    struct term *term = &selector->terms[selector->term_count++];
    *term = (struct term){.key = slice_dup(key), .op = op};
    return term;
}

static void add_value(struct term *term, struct slice value)
{
    term->values = xreallocarray(term->values, term->value_count + 1, sizeof *term->values);
    term->values[term->value_count++] = slice_dup(value);
}

static bool to_number(const char *text, int64_t *number)
{
    return text && text_to_i64(text, INT64_MIN, INT64_MAX, number);
}

static bool check_term(const struct term *term, struct err *err)
{
    const char *fault = name_fault_qualified(term->key);
    if (fault)
        return err_set(err, ERR_MALFORMED, "invalid label key \"%s\": %s", term->key, fault);
    if (term->op == TERM_GREATER || term->op == TERM_LESS) {
        int64_t number;
        return (term->value_count == 1 && to_number(term->values[0], &number)) ||
               err_set(err, ERR_MALFORMED, "\"%s\" must be compared with one integer", term->key);
    }
    bool takes_values = term->op == TERM_IN || term->op == TERM_NOT_IN;
    if (takes_values != (term->value_count > 0))
        return err_set(err, ERR_MALFORMED, "the operator on \"%s\" takes %s", term->key,
                       takes_values ? "at least one value" : "no values");
    for (size_t i = 0; i < term->value_count; i++) {
        fault = name_fault_label_value(term->values[i]);
        if (fault)
            return err_set(err, ERR_MALFORMED, "invalid label value \"%s\": %s", term->values[i],
                           fault);
    }
    return true;
}

static void skip_spaces(const char **at)
{
    while (isspace((unsigned char)**at))
        ++*at;
}

static bool read_token(const char **at, const char *token)
{
    skip_spaces(at);
    if (!text_has_prefix(*at, token))
        return false;
    *at += strlen(token);
    return true;
}

static struct slice read_word(const char **at)
{
    skip_spaces(at);
    struct slice word = {*at, strcspn(*at, " \t\r\n!=<>(),")};
    *at += word.len;
    return word;
}

/* What follows a key. */
static bool read_test(const char **at, struct term *term)
{
    static const struct {
        const char *token;
        enum term_op op;
    } symbols[] = {
        {"!=", TERM_NOT_IN}, {"==", TERM_IN}, {"=", TERM_IN}, {">", TERM_GREATER}, {"<", TERM_LESS},
    };
    for (size_t i = 0; i < countof(symbols); i++) {
        if (read_token(at, symbols[i].token)) {
            term->op = symbols[i].op;
            add_value(term, read_word(at));
            return true;
        }
    }
    struct slice word = read_word(at);
    if (word.len == 0)
        return true;
    term->op = slice_eq(word, SLICE("in")) ? TERM_IN : TERM_NOT_IN;
    if ((term->op != TERM_IN && !slice_eq(word, SLICE("notin"))) || !read_token(at, "("))
        return false;
    do
        add_value(term, read_word(at));
    while (read_token(at, ","));
    return read_token(at, ")");
}

static bool read_terms(struct selector *selector, const char *at, struct err *err)
{
    bool ok;
    do {
        bool negated = read_token(&at, "!");
        struct term *term = add_term(selector, read_word(&at), negated ? TERM_ABSENT : TERM_EXISTS);
        ok = negated || read_test(&at, term);
        if (ok && !check_term(term, err))
            return false;
    } while (ok && read_token(&at, ","));
    return (ok && !*at) ||
           err_set(err, ERR_MALFORMED,
                   "expected k, !k, k=v, k!=v, k in (v) or k notin (v), joined by commas");
}

static bool check_length(const char *text, struct err *err)
{
    return slice_of(text).len <= SELECTOR_TEXT_MAX ||
           err_set(err, ERR_MALFORMED, "a selector may have at most %d bytes", SELECTOR_TEXT_MAX);
}

struct selector *selector_parse(const char *text, struct err *err)
{
    if (!check_length(text, err))
        return NULL;
    scoped(selector_drop) struct selector *selector = xcalloc(1, sizeof *selector);
    if (slice_trim(slice_of(text)).len && !read_terms(selector, text, err)) {
        err_wrap(err, "unable to parse the label selector \"%s\"", text);
        return NULL;
    }
    return take(selector);
}

static bool add_expression(struct selector *selector, const json_t *expression, struct err *err)
{
    static const char *const operators[] = {
        [TERM_IN] = "In",         [TERM_NOT_IN] = "NotIn",
        [TERM_EXISTS] = "Exists", [TERM_ABSENT] = "DoesNotExist",
        [TERM_GREATER] = "Gt",    [TERM_LESS] = "Lt",
    };
    const char *name = obj_str(expression, "operator") ?: "";
    for (size_t op = 0; op < countof(operators); op++) {
        if (!text_eq(name, operators[op]))
            continue;
        struct term *term = add_term(selector, slice_of(obj_str(expression, "key")), op);
        obj_each(value, obj_get(expression, "values"))
            add_value(term, slice_of(json_string_value(value)));
        return check_term(term, err);
    }
    return err_set(err, ERR_MALFORMED, "\"%s\" is not In, NotIn, Exists or DoesNotExist", name);
}

struct selector *selector_from_json(const json_t *label_selector, struct err *err)
{
    scoped(selector_drop) struct selector *selector = xcalloc(1, sizeof *selector);
    const json_t *labels = obj_get(label_selector, "matchLabels");
    obj_each_key(key, labels) {
        struct term *term = add_term(selector, slice_of(key), TERM_IN);
        add_value(term, slice_of(json_string_value(json_object_get(labels, key))));
        if (!check_term(term, err))
            return NULL;
    }
    obj_each(expression, obj_get(label_selector, "matchExpressions"))
        if (!add_expression(selector, expression, err))
            return NULL;
    return take(selector);
}

/* In a value, a backslash escapes ',', '=' and itself. */
static bool read_field_term(struct selector *selector, const struct kind *kind, const char **at,
                            struct err *err)
{
    struct slice key = {*at, strcspn(*at, "!=,")};
    *at += key.len;
    bool negated = read_token(at, "!=");
    if (!negated && !read_token(at, "==") && !read_token(at, "="))
        return err_set(err, ERR_MALFORMED,
                       "invalid field selector: \"%.*s\" lacks = or !=", SLICE_ARG(key));
    struct term *term = add_term(selector, slice_trim(key), negated ? TERM_NOT_IN : TERM_IN);
    scoped(buf_fini) struct buf value = {0};
    for (; **at && **at != ','; ++*at) {
        if (**at == '\\' && (*at)[1])
            ++*at;
        buf_add_char(&value, **at);
    }
    add_value(term, buf_slice(&value));
    return text_eq(term->key, "metadata.name") || text_eq(term->key, "metadata.namespace") ||
           text_in(term->key, kind->selectable) ||
           err_set(err, ERR_MALFORMED, "field label not supported: %s", term->key);
}

struct selector *selector_parse_fields(const struct kind *kind, const char *text, struct err *err)
{
    if (!check_length(text, err))
        return NULL;
    scoped(selector_drop) struct selector *selector = xcalloc(1, sizeof *selector);
    selector->of_fields = true;
    for (const char *at = text ?: ""; *at;)
        if (!read_token(&at, ",") && *at && !read_field_term(selector, kind, &at, err))
            return NULL;
    return take(selector);
}

static bool is_listed(const struct term *term, const char *value)
{
    for (size_t i = 0; value && i < term->value_count; i++)
        if (strcmp(term->values[i], value) == 0)
            return true;
    return false;
}

static bool term_matches(const struct term *term, const char *value)
{
    int64_t have, bound;
    switch (term->op) {
    case TERM_IN:
        return is_listed(term, value);
    case TERM_NOT_IN:
        return !is_listed(term, value);
    case TERM_EXISTS:
        return value != NULL;
    case TERM_ABSENT:
        return value == NULL;
    default:
        return to_number(value, &have) && to_number(term->values[0], &bound) &&
               (term->op == TERM_GREATER ? have > bound : have < bound);
    }
}

bool selector_matches_with(const struct selector *selector,
                           const char *(*get)(const void *arg, const char *key), const void *arg)
{
    for (size_t i = 0; selector && i < selector->term_count; i++) {
        const char *value = get(arg, selector->terms[i].key);
        if (!term_matches(&selector->terms[i], !value && selector->of_fields ? "" : value))
            return false;
    }
    return true;
}

static const char *get_label(const void *labels, const char *key)
{
    return json_string_value(json_object_get(labels, key));
}

static const char *get_field(const void *object, const char *path)
{
    return obj_str(object, path);
}

bool selector_matches(const struct selector *selector, const json_t *labels)
{
    return selector_matches_with(selector, get_label, labels);
}

bool selector_matches_object(const struct selector *selector, const json_t *object)
{
    if (selector && selector->of_fields)
        return selector_matches_with(selector, get_field, object);
    return selector_matches(selector, obj_labels(object));
}

bool selector_empty(const struct selector *selector)
{
    return !selector || selector->term_count == 0;
}

const char *selector_required(const struct selector *selector, const char *key)
{
    for (size_t i = 0; selector && i < selector->term_count; i++) {
        const struct term *term = &selector->terms[i];
        if (term->op == TERM_IN && term->value_count == 1 && text_eq(term->key, key))
            return term->values[0];
    }
    return NULL;
}

bool labels_contain(const json_t *labels, const json_t *wanted)
{
    obj_each_key(key, wanted)
        if (!obj_equal(json_object_get(labels, key), json_object_get(wanted, key)))
            return false;
    return true;
}
