/* Reading builds values from libyaml's events, so depth and growth are refused before they cost
 * memory. An alias is a copy, charged to a budget that the size of the input sets. */
#include "base/yaml.h"

#include <errno.h>
#include <math.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

enum {
    DEPTH_MAX = 100,
    ALIAS_BUDGET_BASE = 1 << 20,
    ALIAS_BUDGET_FACTOR = 16,
    VALUE_COST = 16,
    NOTED_PATH_MAX = 512,
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors;
    int64_t alias_budget;
    struct err *err;

    json_t *lines; /* of this document; NULL if nobody asks */
    struct buf path;
    size_t first_line;
};

/* Steps down to a key, or without one to an index, that starts at the current event's line. */
static void note_line(struct reader *r, size_t parent_len, const char *key, size_t index)
{
    if (!r->lines)
        return;
    buf_truncate(&r->path, parent_len);
    if (key)
        buf_printf(&r->path, "%s%s", parent_len ? "." : "", key);
    else
        buf_printf(&r->path, "[%zu]", index);
    size_t line = r->event.start_mark.line + r->first_line;
    if (r->path.len <= NOTED_PATH_MAX)
        json_object_set_new(r->lines, r->path.data, json_integer((json_int_t)line));
}

static json_t *plain_integer(const char *number)
{
    const char *digits = number + (*number == '-' || *number == '+');
    int base = text_has_prefix(digits, "0b") ? 2 : text_has_prefix(digits, "0o") ? 8 : 0;
    if (base)
        digits += 2;
    if (*digits < '0' || *digits > '9')
        return NULL;
    char *end;
    errno = 0;
    long long value = strtoll(digits, &end, base);
    return *end || errno ? NULL : json_integer(*number == '-' ? -value : value);
}

/* What an unquoted scalar stands for, or NULL if it is a string. */
static json_t *plain_value(const char *text)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    static const char *const trues[] = {"y",    "Y",    "yes", "Yes", "YES", "true",
                                        "True", "TRUE", "on",  "On",  "ON",  NULL};
    static const char *const falses[] = {"n",     "N",     "no",  "No",  "NO",  "false",
                                         "False", "FALSE", "off", "Off", "OFF", NULL};
    if (text_in(text, nulls))
        return json_null();
    if (text_in(text, trues) || text_in(text, falses))
        return json_boolean(text_in(text, trues));
    if (!strchr("+-.0123456789", *text))
        return NULL;

    scoped(free_drop) char *number = xstrdup(text);
    size_t len = 0;
    for (const char *c = text; *c; c++)
        if (*c != '_')
            number[len++] = *c;
    number[len] = '\0';
    json_t *integer = plain_integer(number);
    double real;
    if (integer || !text_to_double(number, &real))
        return integer;
    /* kubectl sends 1.0 as 1. */
    return real == trunc(real) && fabs(real) < 0x1p53 ? json_integer((json_int_t)real)
                                                      : json_real(real);
}

static json_t *fail(struct reader *r, const char *problem, const char *subject)
{
    err_set(r->err, ERR_MALFORMED, "invalid YAML at line %zu: %s%s", r->event.start_mark.line + 1,
            problem, subject);
    return NULL;
}

static bool advance(struct reader *r)
{
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return true;
    const char *problem = r->parser.problem ?: "unreadable";
    if (r->parser.error == YAML_READER_ERROR)
        return err_set(r->err, ERR_MALFORMED, "invalid YAML at byte %zu: %s",
                       r->parser.problem_offset, problem);
    return err_set(r->err, ERR_MALFORMED, "invalid YAML at line %zu, column %zu: %s%s%s",
                   r->parser.problem_mark.line + 1, r->parser.problem_mark.column + 1, problem,
                   r->parser.context ? " " : "", r->parser.context ?: "");
}

static json_t *read_scalar(struct reader *r)
{
    const char *text = (char *)r->event.data.scalar.value, *tag = (char *)r->event.data.scalar.tag;
    if (strlen(text) != r->event.data.scalar.length)
        return fail(r, "a string holds a NUL", "");
    static const char *const typed[] = {YAML_NULL_TAG, YAML_BOOL_TAG, YAML_INT_TAG, YAML_FLOAT_TAG,
                                        NULL};
    bool plain = tag ? text_in(tag, typed) : r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return (plain ? plain_value(text) : NULL) ?: obj_text(text);
}

/* Charges a copy of `value` to the budget; false once that, or the depth, is used up. */
static bool charge(struct reader *r, const json_t *value, int depth)
{
    r->alias_budget -= VALUE_COST + (int64_t)json_string_length(value);
    if (r->alias_budget < 0 || depth > DEPTH_MAX)
        return false;
    obj_each(item, value) {
        if (!charge(r, item, depth + 1))
            return false;
    }
    obj_each_key(key, value) {
        r->alias_budget -= (int64_t)strlen(key);
        if (!charge(r, json_object_get(value, key), depth + 1))
            return false;
    }
    return true;
}

static json_t *read_alias(struct reader *r, int depth)
{
    const char *name = (char *)r->event.data.alias.anchor;
    const json_t *value = json_object_get(r->anchors, name);
    if (!value) /* without the name, which may be an unquoted password */
        return fail(r, "unknown anchor: put a text that starts with * in quotes", "");
    if (!charge(r, value, depth))
        return fail(r, "aliases make the document too large, at ", name);
    return json_deep_copy(value);
}

static json_t *read_value(struct reader *r, int depth);

static json_t *read_sequence(struct reader *r, int depth)
{
    json_auto_t *array = json_array();
    size_t path_len = r->path.len;
    while (advance(r)) {
        if (r->event.type == YAML_SEQUENCE_END_EVENT)
            return take(array);
        note_line(r, path_len, NULL, json_array_size(array));
        if (json_array_append_new(array, read_value(r, depth + 1)) < 0)
            break;
    }
    return NULL;
}

/* Earlier sources win over later ones. */
static bool merge_into(json_t *merged, json_t *source)
{
    obj_each(item, source) {
        if (json_object_update_missing(merged, item) < 0)
            return false;
    }
    return json_is_array(source) || json_object_update_missing(merged, source) == 0;
}

static json_t *read_mapping(struct reader *r, int depth)
{
    json_auto_t *object = json_object();
    json_auto_t *merged = json_object();
    size_t path_len = r->path.len;
    while (advance(r)) {
        if (r->event.type == YAML_MAPPING_END_EVENT) {
            json_object_update_missing(object, merged);
            return take(object);
        }
        bool merge = r->event.type == YAML_SCALAR_EVENT &&
                     r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                     text_eq((char *)r->event.data.scalar.value, "<<");
        json_auto_t *key = read_value(r, depth + 1);
        if (!key)
            return NULL;
        if (json_is_object(key) || json_is_array(key) || json_is_null(key))
            return fail(r, "a key must be a string, a number or a boolean", "");
        scoped(free_drop) char *name =
            json_is_string(key) ? xstrdup(json_string_value(key)) : obj_dump(key);
        if (json_object_get(object, name))
            return fail(r, "duplicate key ", name);
        note_line(r, path_len, name, 0);
        json_auto_t *value = advance(r) ? read_value(r, depth + 1) : NULL;
        if (!value)
            return NULL;
        if (!merge)
            json_object_set(object, name, value);
        else if (!merge_into(merged, value))
            return fail(r, "<< needs a mapping or a list of mappings", "");
    }
    return NULL;
}

/* Reads the value that the current event starts. */
static json_t *read_value(struct reader *r, int depth)
{
    if (depth > DEPTH_MAX)
        return fail(r, "nested more than 100 levels deep", "");
    scoped(free_drop) char *anchor = NULL;
    json_t *value;
    switch (r->event.type) {
    case YAML_SCALAR_EVENT:
        anchor = xstrdup((char *)r->event.data.scalar.anchor);
        value = read_scalar(r);
        break;
    case YAML_SEQUENCE_START_EVENT:
        anchor = xstrdup((char *)r->event.data.sequence_start.anchor);
        value = read_sequence(r, depth);
        break;
    case YAML_MAPPING_START_EVENT:
        anchor = xstrdup((char *)r->event.data.mapping_start.anchor);
        value = read_mapping(r, depth);
        break;
    case YAML_ALIAS_EVENT:
        return read_alias(r, depth);
    default:
        return fail(r, "a value is missing", "");
    }
    if (value && anchor)
        json_object_set(r->anchors, anchor, value);
    return value;
}

static void reader_fini(struct reader *r)
{
    yaml_event_delete(&r->event);
    yaml_parser_delete(&r->parser);
    json_decref(r->anchors);
    json_decref(r->lines);
    buf_fini(&r->path);
}

json_t *yaml_parse_lines(struct slice text, size_t first_line, json_t *lines, struct err *err)
{
    scoped(reader_fini) struct reader r = {
        .anchors = json_object(),
        .alias_budget = ALIAS_BUDGET_BASE + ALIAS_BUDGET_FACTOR * (int64_t)text.len,
        .err = err,
        .first_line = first_line,
    };
    if (!yaml_parser_initialize(&r.parser))
        abort();
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)(text.data ?: ""), text.len);
    json_auto_t *documents = json_array();
    while (advance(&r)) {
        if (r.event.type == YAML_STREAM_END_EVENT)
            return take(documents);
        if (r.event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        json_object_clear(r.anchors);
        if (!advance(&r))
            break;
        json_decref(r.lines);
        r.lines = lines ? json_object() : NULL;
        note_line(&r, 0, "", 0);
        json_t *document = read_value(&r, 0);
        if (!document)
            break;
        if (json_is_null(document))
            continue;
        json_array_append_new(documents, document);
        json_array_append(lines, r.lines);
    }
    return NULL;
}

json_t *yaml_parse_all(struct slice text, struct err *err)
{
    return yaml_parse_lines(text, 1, NULL, err);
}

json_t *yaml_parse_one(struct slice text, struct err *err)
{
    json_auto_t *documents = yaml_parse_all(text, err);
    if (!documents)
        return NULL;
    if (json_array_size(documents) > 1) {
        err_set(err, ERR_MALFORMED, "expected one YAML document, found %zu",
                json_array_size(documents));
        return NULL;
    }
    return json_incref(json_array_get(documents, 0) ?: json_null());
}

static int append(void *out, unsigned char *data, size_t size)
{
    buf_add(out, data, size);
    return 1;
}

static void emit_scalar(yaml_emitter_t *emitter, const char *text, yaml_scalar_style_t style)
{
    yaml_event_t event;
    if (yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, -1, 1, 1, style))
        yaml_emitter_emit(emitter, &event);
}

static void emit_string(yaml_emitter_t *emitter, const char *text)
{
    json_auto_t *other = plain_value(text);
    /* Other readers take these for times, dates and numbers in base 60. */
    bool numeric = *text >= '0' && *text <= '9' && !text[strspn(text, "0123456789-+:._TZ ")] &&
                   strpbrk(text, ":-");
    bool quoted = other || numeric || text_eq(text, "<<") || text_eq(text, "=");
    emit_scalar(emitter, text,
                quoted               ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                : strchr(text, '\n') ? YAML_LITERAL_SCALAR_STYLE
                                     : YAML_ANY_SCALAR_STYLE);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void emit_value(yaml_emitter_t *emitter, const json_t *value)
{
    yaml_event_t event;
    if (json_is_string(value)) {
        emit_string(emitter, json_string_value(value));
    } else if (json_is_array(value)) {
        yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE);
        yaml_emitter_emit(emitter, &event);
        obj_each(item, value)
            emit_value(emitter, item);
        yaml_sequence_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else if (json_is_object(value)) {
        scoped(free_drop) const char **keys = xcalloc(json_object_size(value), sizeof *keys);
        size_t count = 0;
        obj_each_key(key, value)
            keys[count++] = key;
        qsort(keys, count, sizeof *keys, compare_keys);
        yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE);
        yaml_emitter_emit(emitter, &event);
        for (size_t i = 0; i < count; i++) {
            emit_string(emitter, keys[i]);
            emit_value(emitter, json_object_get(value, keys[i]));
        }
        yaml_mapping_end_event_initialize(&event);
        yaml_emitter_emit(emitter, &event);
    } else {
        scoped(free_drop) char *text = obj_dump(value);
        emit_scalar(emitter, text, YAML_PLAIN_SCALAR_STYLE);
    }
}

void yaml_write(struct buf *out, const json_t *value)
{
    scoped(yaml_emitter_delete) yaml_emitter_t emitter = {0};
    yaml_event_t event;
    if (!yaml_emitter_initialize(&emitter))
        abort();
    yaml_emitter_set_output(&emitter, append, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1);
    yaml_emitter_emit(&emitter, &event);
    emit_value(&emitter, value);
    yaml_document_end_event_initialize(&event, 1);
    yaml_emitter_emit(&emitter, &event);
    yaml_emitter_flush(&emitter);
}
