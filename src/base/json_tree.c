#include "base/json_tree.h"

#include "base/json_members.h"

enum {
    DEPTH_MAX = 2 * JSON_PARSER_MAX_DEPTH, /* managedFields nest deeper than what they describe */
    SAFE_DIGITS = 18,                      /* so many always fit a json_int_t */
};

static json_t *copy_other(const json_t *value, json_t *(*copy)(const json_t *))
{
    if (!json_is_array(value))
        return json_incref((json_t *)value);
    json_t *array = json_array();
    obj_each(item, value)
        json_array_append_new(array, copy(item));
    return array;
}

json_t *obj_copy(const json_t *value)
{
    if (!json_is_object(value))
        return copy_other(value, obj_copy);
    json_t *from = (json_t *)value, *to = json_object();
    for (void *at = json_object_iter(from); at; at = json_object_iter_next(from, at))
        json_object_setn_new_nocheck(to, json_object_iter_key(at), json_object_iter_key_len(at),
                                     obj_copy(json_object_iter_value(at)));
    return to;
}

json_t *obj_copy_sorted(const json_t *value)
{
    if (!json_is_object(value))
        return copy_other(value, obj_copy_sorted);
    scoped(members_fini) struct members members;
    members_init(&members, value);
    json_t *to = json_object();
    for (const struct member *at = members.items; at < members.items + members.count; at++)
        json_object_setn_new_nocheck(to, at->key.data, at->key.len, obj_copy_sorted(at->value));
    return to;
}

static bool accept(struct slice *rest, char c)
{
    if (!rest->len || *rest->data != c)
        return false;
    *rest = (struct slice){rest->data + 1, rest->len - 1};
    return true;
}

/* What is rare is left to jansson: escapes, reals and long integers. */
static json_t *load_rare(struct slice *rest)
{
    json_error_t end;
    json_t *value = json_loadb(rest->data, rest->len,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end);
    if (value)
        *rest = slice_skip(*rest, (size_t)end.position);
    return value;
}

/* Takes a string off *rest only if it has no escape. */
static bool accept_plain(struct slice *rest, struct slice *text)
{
    struct slice inside = *rest;
    if (!accept(&inside, '"'))
        return false;
    *text = (struct slice){inside.data, obj_plain_length(inside)};
    inside = (struct slice){inside.data + text->len, inside.len - text->len};
    if (!accept(&inside, '"'))
        return false;
    *rest = inside;
    return true;
}

static json_t *load_number(struct slice *rest)
{
    json_int_t number = 0;
    size_t len = 0;
    for (; len < MIN(rest->len, SAFE_DIGITS) && rest->data[len] >= '0' && rest->data[len] <= '9';
         len++)
        number = number * 10 + (rest->data[len] - '0');
    if (len == 0 || len == rest->len || !strchr(",]}", rest->data[len]))
        return load_rare(rest);
    *rest = slice_skip(*rest, len);
    return json_integer(number);
}

static json_t *load_value(struct slice *rest, int depth);

static json_t *load_object(struct slice *rest, int depth)
{
    json_auto_t *object = json_object();
    if (accept(rest, '}'))
        return take(object);
    do {
        struct slice key;
        json_auto_t *escaped = NULL;
        if (!accept_plain(rest, &key)) {
            escaped = load_rare(rest);
            key = (struct slice){json_string_value(escaped), json_string_length(escaped)};
        }
        if (!key.data || !accept(rest, ':') ||
            json_object_setn_new_nocheck(object, key.data, key.len, load_value(rest, depth)) != 0)
            return NULL;
    } while (accept(rest, ','));
    return accept(rest, '}') ? take(object) : NULL;
}

static json_t *load_array(struct slice *rest, int depth)
{
    json_auto_t *array = json_array();
    if (accept(rest, ']'))
        return take(array);
    do {
        if (json_array_append_new(array, load_value(rest, depth)) != 0)
            return NULL;
    } while (accept(rest, ','));
    return accept(rest, ']') ? take(array) : NULL;
}

static bool accept_word(struct slice *rest, struct slice word)
{
    if (!slice_has_prefix(*rest, word))
        return false;
    *rest = slice_skip(*rest, word.len);
    return true;
}

static json_t *load_value(struct slice *rest, int depth)
{
    struct slice text;
    if (depth > DEPTH_MAX)
        return NULL;
    if (accept_plain(rest, &text))
        return json_stringn_nocheck(text.data, text.len);
    if (accept(rest, '{'))
        return load_object(rest, depth + 1);
    if (accept(rest, '['))
        return load_array(rest, depth + 1);
    if (accept_word(rest, SLICE("true")))
        return json_true();
    if (accept_word(rest, SLICE("false")))
        return json_false();
    return load_number(rest);
}

json_t *obj_load(struct slice text)
{
    json_auto_t *value = load_value(&text, 0);
    return text.len ? NULL : take(value);
}
