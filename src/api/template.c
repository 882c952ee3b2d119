/* There is no syntax tree: templates are a line long, so one recursive pass parses and renders.
 * A branch that is not taken is walked with `live` off, which finds its syntax errors too. */
#include "api/template.h"

#include <ctype.h>
#include <math.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/quote.h"
#include "base/text.h"

enum {
    TEMPLATE_DEPTH_MAX = 32,
    TEMPLATE_OUTPUT_MAX = 512 * 1024, /* the largest request head, with every byte escaped */
};

#define SPACES " \t\r\n"
#define FUNCTIONS "index, js, eq, ne, lt, le, gt, ge, not, and, or"

/* No field has this name. A struct has null under it, and headers what an absent key reads as. */
#define MARK ""

struct render {
    const char *at;
    json_t *root, *dot;
    bool live;
    unsigned depth;
    struct buf *out;
    struct err *err;
};

static bool expected(struct render *r, const char *what)
{
    return err_set(r->err, ERR_INVALID, "expected %s at \"%.20s\"", what, r->at);
}

static bool deepen(struct render *r)
{
    return ++r->depth <= TEMPLATE_DEPTH_MAX || err_set(r->err, ERR_INVALID, "nested too deeply");
}

static bool peek(struct render *r, const char *token)
{
    r->at += strspn(r->at, SPACES);
    return text_has_prefix(r->at, token);
}

static bool read_token(struct render *r, const char *token)
{
    if (!peek(r, token))
        return false;
    r->at += strlen(token);
    return true;
}

static struct slice identifier_at(const char *text)
{
    size_t len = 0;
    while (isalnum((unsigned char)text[len]) || text[len] == '_')
        len++;
    return (struct slice){text, len};
}

static bool read_keyword(struct render *r, const char *word)
{
    return peek(r, word) && identifier_at(r->at).len == strlen(word) && read_token(r, word);
}

static bool read_close(struct render *r)
{
    if (!read_token(r, "-}}"))
        return read_token(r, "}}") || expected(r, "}}");
    r->at += strspn(r->at, SPACES);
    return true;
}

static bool is_truthy(const json_t *value)
{
    return json_is_true(value) || json_string_length(value) || json_object_size(value) ||
           json_array_size(value) || json_number_value(value) != 0;
}

static json_t *member(const json_t *map, struct slice key)
{
    json_t *value = json_object_getn(map, key.data, key.len) ?: json_object_get(map, MARK);
    return json_incref(value) ?: json_string("");
}

json_t *template_struct(json_t *object)
{
    json_object_set_new(object, MARK, json_null());
    return object;
}

json_t *template_headers_new(void)
{
    return json_pack("{s:[]}", MARK);
}

static char *canonical_name(struct slice name)
{
    char *text = text_from_bytes(name);
    for (char *c = text; *c; c++)
        *c = c == text || c[-1] == '-' ? (char)toupper((unsigned char)*c) : ascii_lower(*c);
    return text;
}

void template_headers_add(json_t *headers, struct slice name, json_t *value)
{
    scoped(free_drop) char *key = canonical_name(name);
    if (!json_object_get(headers, key))
        json_object_set_new(headers, key, json_array());
    json_array_append_new(json_object_get(headers, key), value);
}

json_t *template_headers_get(const json_t *headers, struct slice name)
{
    scoped(free_drop) char *key = canonical_name(name);
    return json_incref(json_array_get(json_object_get(headers, key), 0)) ?: json_string("");
}

/* As Go's %v. False for a map. */
static bool print_value(struct buf *out, const json_t *value)
{
    if (json_is_object(value)) {
        const json_t *text = json_object_get(value, TEMPLATE_STRING);
        return json_is_null(json_object_get(value, MARK)) && text && print_value(out, text);
    }
    if (json_is_array(value)) {
        buf_add_char(out, '[');
        obj_each(item, value) {
            buf_add_text(out, item_index ? " " : "");
            print_value(out, item);
        }
        buf_add_char(out, ']');
    } else if (json_is_integer(value)) {
        buf_printf(out, "%lld", json_integer_value(value));
    } else if (json_is_real(value)) {
        buf_printf(out, "%.15g", json_real_value(value));
    } else if (json_is_boolean(value)) {
        buf_add_text(out, json_is_true(value) ? "true" : "false");
    } else {
        buf_add_slice(out, slice_of(json_string_value(value)));
    }
    return true;
}

static json_t *read_operand(struct render *r);
static json_t *read_pipeline(struct render *r);

static json_t *read_string(struct render *r)
{
    char quote = *r->at++;
    scoped(buf_fini) struct buf text = {0};
    for (; *r->at != quote; r->at++) {
        if (quote == '"' && r->at[0] == '\\' && (r->at[1] == '"' || r->at[1] == '\\'))
            r->at++;
        if (!*r->at) {
            expected(r, "a closing quote");
            return NULL;
        }
        buf_add_char(&text, *r->at);
    }
    r->at++;
    return obj_text(buf_slice(&text).data);
}

/* A label that is absent reads as empty, but a field of a struct or the values must exist. */
static json_t *read_fields(struct render *r)
{
    json_auto_t *value = json_incref(read_token(r, "$") ? r->root : r->dot);
    while (*r->at == '.') {
        struct slice name = identifier_at(++r->at);
        if (name.len == 0)
            break;
        r->at += name.len;
        const json_t *mark = json_object_get(value, MARK);
        if (json_is_array(mark) && slice_eq(name, SLICE("Get"))) {
            json_auto_t *key = deepen(r) ? read_operand(r) : NULL;
            r->depth--;
            return key ? template_headers_get(value, slice_of(json_string_value(key))) : NULL;
        }
        if ((value == r->root || json_is_null(mark)) &&
            !json_object_getn(value, name.data, name.len)) {
            err_set(r->err, ERR_INVALID, "there is no field .%.*s", SLICE_ARG(name));
            return NULL;
        }
        json_auto_t *parent = value;
        value = member(parent, name);
    }
    return take(value);
}

static json_t *read_operand(struct render *r)
{
    if (peek(r, "\"") || peek(r, "`"))
        return read_string(r);
    if (peek(r, ".") || peek(r, "$"))
        return read_fields(r);
    if (isdigit((unsigned char)*r->at)) {
        char *end;
        double number = strtod(r->at, &end);
        r->at = end;
        return json_real(MIN(number, 0x1p53));
    }
    if (!read_token(r, "(")) {
        expected(r, "a field, a string, a number, or one of " FUNCTIONS);
        return NULL;
    }
    json_auto_t *value = deepen(r) ? read_pipeline(r) : NULL;
    r->depth--;
    return value && (read_token(r, ")") || expected(r, ")")) ? take(value) : NULL;
}

static json_t *call_index(const json_t *args)
{
    const json_t *from = json_array_get(args, 0), *key = json_array_get(args, 1);
    if (json_is_array(from))
        return json_incref(json_array_get(from, (size_t)fmax(json_number_value(key), 0)))
                   ?: json_string("");
    return member(from, slice_of(json_string_value(key)));
}

/* Go writes an apostrophe as \', which JSON does not allow. This form is good in both. */
static json_t *call_js(const json_t *args)
{
    scoped(buf_fini) struct buf text = {0};
    scoped(buf_fini) struct buf escaped = {0};
    print_value(&text, json_array_get(args, 0));
    quote_escape(&escaped, buf_slice(&text), "'<>&=");
    /* Each call may double it; emit() refuses what is this long. */
    return json_stringn_nocheck(escaped.data, MIN(escaped.len, TEMPLATE_OUTPUT_MAX + 1));
}

static bool is_same(const json_t *a, const json_t *b)
{
    return json_is_number(a) && json_is_number(b) ? json_number_value(a) == json_number_value(b)
                                                  : json_equal(a, b);
}

static json_t *call_eq(const json_t *args)
{
    obj_each(arg, args)
        if (arg_index > 0 && is_same(arg, json_array_get(args, 0)))
            return json_true();
    return json_false();
}

static double difference(const json_t *args)
{
    const json_t *a = json_array_get(args, 0), *b = json_array_get(args, 1);
    if (!json_is_string(a) || !json_is_string(b))
        return json_number_value(a) - json_number_value(b);
    int order = strcmp(json_string_value(a), json_string_value(b));
    return order;
}

static json_t *call_lt(const json_t *args)
{
    return json_boolean(difference(args) < 0);
}

static json_t *call_le(const json_t *args)
{
    return json_boolean(difference(args) <= 0);
}

static json_t *call_gt(const json_t *args)
{
    return json_boolean(difference(args) > 0);
}

static json_t *call_ge(const json_t *args)
{
    return json_boolean(difference(args) >= 0);
}

static json_t *call_ne(const json_t *args)
{
    return json_boolean(json_is_false(call_eq(args)));
}

static json_t *call_not(const json_t *args)
{
    return json_boolean(!is_truthy(json_array_get(args, 0)));
}

/* The first argument whose truth is `wanted`, or else the last. */
static json_t *first_with(const json_t *args, bool wanted)
{
    size_t i = 0;
    while (i + 1 < json_array_size(args) && is_truthy(json_array_get(args, i)) != wanted)
        i++;
    return json_incref(json_array_get(args, i));
}

static json_t *call_and(const json_t *args)
{
    return first_with(args, false);
}

static json_t *call_or(const json_t *args)
{
    return first_with(args, true);
}

static const struct function {
    const char *name;
    json_t *(*call)(const json_t *args);
    size_t min_args, max_args;
} functions[] = {
    {"index", call_index, 2, 2}, {"eq", call_eq, 2, SIZE_MAX},   {"ne", call_ne, 2, 2},
    {"not", call_not, 1, 1},     {"and", call_and, 1, SIZE_MAX}, {"or", call_or, 1, SIZE_MAX},
    {"js", call_js, 1, 1},       {"lt", call_lt, 2, 2},          {"le", call_le, 2, 2},
    {"gt", call_gt, 2, 2},       {"ge", call_ge, 2, 2},
};

/* `piped` (may be NULL) becomes the last argument. */
static json_t *read_call(struct render *r, const struct function *function, json_t *piped)
{
    json_auto_t *args = json_array();
    while (!peek(r, "}}") && !peek(r, "-}}") && !peek(r, "|") && !peek(r, ")"))
        if (json_array_append_new(args, read_operand(r)) != 0)
            return NULL;
    if (piped)
        json_array_append(args, piped);
    if (json_array_size(args) >= function->min_args && json_array_size(args) <= function->max_args)
        return function->call(args);
    err_set(r->err, ERR_INVALID, "wrong number of arguments for %s", function->name);
    return NULL;
}

static json_t *read_command(struct render *r, json_t *piped)
{
    for (size_t i = 0; i < countof(functions); i++)
        if (read_keyword(r, functions[i].name))
            return read_call(r, &functions[i], piped);
    if (!piped)
        return read_operand(r);
    expected(r, "one of " FUNCTIONS);
    return NULL;
}

static json_t *read_pipeline(struct render *r)
{
    json_t *value = read_command(r, NULL);
    while (value && read_token(r, "|")) {
        json_auto_t *piped = value;
        value = read_command(r, piped);
    }
    return value;
}

static bool emit(struct render *r, struct slice text)
{
    if (r->live)
        buf_add_slice(r->out, text);
    return r->out->len <= TEMPLATE_OUTPUT_MAX ||
           err_set(r->err, ERR_INVALID, "the result is too long");
}

static bool render_value(struct render *r)
{
    json_auto_t *value = read_pipeline(r);
    if (!value || !read_close(r))
        return false;
    if (r->live && !print_value(r->out, value))
        return err_set(r->err, ERR_INVALID, "a map cannot be printed: pick a key with index");
    return emit(r, SLICE(""));
}

static bool render_text(struct render *r, bool nested);

/* From after "if" or "with" to after its "{{end}}". */
static bool render_branches(struct render *r, bool moves_dot)
{
    json_auto_t *value = deepen(r) ? read_pipeline(r) : NULL;
    if (!value || !read_close(r))
        return false;
    bool live = r->live;
    json_t *dot = r->dot;

    r->live = live && is_truthy(value);
    r->dot = moves_dot ? value : dot;
    bool ok = render_text(r, true);
    r->live = live && !is_truthy(value);
    r->dot = dot;

    bool chained = false;
    if (ok && read_keyword(r, "else")) {
        chained = read_keyword(r, moves_dot ? "with" : "if");
        ok = chained ? render_branches(r, moves_dot) : read_close(r) && render_text(r, true);
    }
    r->live = live;
    r->depth--;
    if (!ok || chained)
        return ok;
    return read_keyword(r, "end") ? read_close(r) : expected(r, "end");
}

static bool render_action(struct render *r)
{
    if (read_token(r, "/*")) {
        const char *end = strstr(r->at, "*/");
        if (!end)
            return expected(r, "the end of the comment");
        r->at = end + 2;
        return read_close(r);
    }
    if (read_keyword(r, "if"))
        return render_branches(r, false);
    return read_keyword(r, "with") ? render_branches(r, true) : render_value(r);
}

/* To the end of the template or, if `nested`, to just before an "else" or "end". */
static bool render_text(struct render *r, bool nested)
{
    for (const char *open; (open = strstr(r->at, "{{"));) {
        struct slice text = {r->at, open - r->at};
        r->at = open + 2;
        if (r->at[0] == '-' && isspace((unsigned char)r->at[1])) {
            r->at++;
            while (text.len && isspace((unsigned char)text.data[text.len - 1]))
                text.len--;
        }
        if (!emit(r, text))
            return false;
        if (nested && (peek(r, "else") || peek(r, "end")))
            return true;
        if (!render_action(r))
            return false;
    }
    return nested ? expected(r, "{{end}}") : emit(r, slice_of(r->at));
}

bool template_render(const char *text, const json_t *values, struct buf *out, struct err *err)
{
    json_t *root = (json_t *)values;
    struct render r = {.at = text, .root = root, .dot = root, .live = true, .out = out, .err = err};
    return render_text(&r, false);
}

static char *render_name(const char *key, const char *text, const json_t *values, struct err *err)
{
    scoped(buf_fini) struct buf out = {0};
    if (template_render(text, values, &out, err))
        return buf_take(&out);
    err_wrap(err, "bad %s", key);
    return NULL;
}

static json_t *metadata_values(const char *name, const json_t *object)
{
    json_auto_t *none = json_object();
    return json_pack("{s:s, s:s, s:O, s:O}", "Name", name, "Namespace", obj_namespace(object),
                     "Labels", obj_labels(object) ?: none, "Annotations",
                     obj_annotations(object) ?: none);
}

char *template_domain(const char *text, const char *name, const json_t *object, const char *domain,
                      struct err *err)
{
    json_auto_t *values = metadata_values(name, object);
    obj_set_str(values, "Domain", domain);
    return render_name("domain-template", text, values, err);
}

char *template_tag(const char *text, const char *name, const char *tag, struct err *err)
{
    json_auto_t *values = json_pack("{s:s, s:s}", "Name", name, "Tag", tag);
    return render_name("tag-template", text, values, err);
}

char *template_container(const char *text, const json_t *object, struct err *err)
{
    json_auto_t *values = metadata_values(obj_name(object), object);
    return render_name("container name template", text, values, err);
}
