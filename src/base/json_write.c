/* obj_write gives the bytes of jansson's JSON_COMPACT | JSON_SORT_KEYS, several times as fast. */
#include <stdio.h>

#include "base/json_members.h"

static void put(struct buf *out, char c)
{
    if (out->len + 1 >= out->cap)
        buf_reserve(out, 1);
    out->data[out->len++] = c;
}

static void write_escape(struct buf *out, char c)
{
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *known = c ? strchr(escaped, c) : NULL;
    put(out, '\\');
    if (known)
        put(out, letters[known - escaped]);
    else
        buf_printf(out, "u%04X", (unsigned)c);
}

static void write_string(struct buf *out, struct slice text)
{
    put(out, '"');
    for (;;) {
        size_t plain = obj_plain_length(text);
        buf_add(out, text.data, plain);
        if (plain == text.len)
            break;
        write_escape(out, text.data[plain]);
        text = slice_skip(text, plain + 1);
    }
    put(out, '"');
}

static void write_value(struct buf *out, const json_t *value);

static void write_object(struct buf *out, const json_t *object)
{
    scoped(members_fini) struct members members;
    members_init(&members, object);
    put(out, '{');
    for (size_t i = 0; i < members.count; i++) {
        if (i)
            put(out, ',');
        write_string(out, members.items[i].key);
        put(out, ':');
        write_value(out, members.items[i].value);
    }
    put(out, '}');
}

static void write_array(struct buf *out, const json_t *array)
{
    put(out, '[');
    obj_each(item, array) {
        if (item_index)
            put(out, ',');
        write_value(out, item);
    }
    put(out, ']');
}

static void write_number(struct buf *out, const json_t *number)
{
    char text[32];
    size_t len = json_is_real(number)
                     ? json_dumpb(number, text, sizeof text, JSON_ENCODE_ANY)
                     : (size_t)snprintf(text, sizeof text, "%lld", json_integer_value(number));
    buf_add(out, text, MIN(len, sizeof text));
}

static void write_value(struct buf *out, const json_t *value)
{
    if (json_is_string(value))
        write_string(out, (struct slice){json_string_value(value), json_string_length(value)});
    else if (json_is_object(value))
        write_object(out, value);
    else if (json_is_array(value))
        write_array(out, value);
    else if (json_is_number(value))
        write_number(out, value);
    else
        buf_add_text(out, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
}

void obj_write(struct buf *out, const json_t *value)
{
    write_value(out, value);
    buf_commit(out, 0); /* the NUL that put() leaves out */
}
