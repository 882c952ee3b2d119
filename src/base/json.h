/* json.h: paths into jansson trees. A path is keys joined by dots: "spec.template.spec". Every
 * reader takes NULL and treats a missing step or a wrong type as absent. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/err.h"

/* Borrowed from `root`; NULL if absent or JSON null. */
json_t *obj_get(const json_t *root, const char *path);
const char *obj_str(const json_t *root, const char *path);
int64_t obj_int(const json_t *root, const char *path, int64_t fallback);
bool obj_bool(const json_t *root, const char *path, bool fallback);

/* Takes `value` and makes the objects on the way. A NULL value removes the field. */
void obj_set(json_t *root, const char *path, json_t *value);
/* The same for a string. Bytes that are not UTF-8 become U+FFFD. */
void obj_set_str(json_t *root, const char *path, const char *text);

/* The object or array at `path`, made if it is absent. Borrowed. */
json_t *obj_ensure(json_t *root, const char *path);
json_t *obj_ensure_array(json_t *root, const char *path);

/* The first item of `array` whose string at `path` is `text`, or NULL. */
json_t *obj_find(const json_t *array, const char *path, const char *text);

/* Whether the array at `path` has the string `text`. */
bool obj_lists(const json_t *root, const char *path, const char *text);

/* An array of strings as a NULL-terminated list. The caller frees the list, but not the strings. */
const char **obj_strings(const json_t *array);

/* Like json_equal, but two NULLs are equal. */
bool obj_equal(const json_t *a, const json_t *b);

/* A JSON string of any bytes: those that are not UTF-8 become U+FFFD. NULL gives NULL. */
json_t *obj_text(const char *text);

/* Any JSON value; a duplicate key is refused. The error gives the line and column. */
json_t *obj_parse(struct slice text, struct err *err);

/* Compact, with sorted keys, so that equal values give equal bytes. */
void obj_write(struct buf *out, const json_t *value);
char *obj_dump(const json_t *value);

/* Declares `item` and its index `item_index`, and visits an array. `array` may be NULL, and is
 * evaluated on every turn. */
#define obj_each(item, array)                                                                      \
    for (size_t item##_index = 0, item##_go_ = 1;                                                  \
         item##_go_ && item##_index < json_array_size(array); item##_index++)                      \
        for (json_t * (item) = (item##_go_ = 0, json_array_get(array, item##_index)); !item##_go_; \
             item##_go_ = 1)

/* Declares `key` and visits the keys of an object, which may be NULL and must not change. */
#define obj_each_key(key, object)                                                               \
    for (const char *(key) = json_object_iter_key(json_object_iter((json_t *)(object))); (key); \
         (key) = json_object_iter_key(                                                          \
             json_object_iter_next((json_t *)(object), json_object_key_to_iter(key))))
