/* setting.h: rows that read a map of strings into a struct. Private to api. */
#pragma once

#include <jansson.h>

#include "base/err.h"

enum setting_type {
    SETTING_TEXT,     /* const char * */
    SETTING_WORD,     /* const char *: one of `words`, in any case */
    SETTING_ENUM,     /* the same, stored as its index */
    SETTING_QUANTITY, /* const char *; NULL if empty */
    SETTING_BOOL,     /* also "enabled" and "disabled" */
    SETTING_INT,      /* int32_t */
    SETTING_REAL,     /* double */
    SETTING_DURATION, /* int64_t, in milliseconds */
};

enum setting_flag {
    SETTING_ABOVE_MIN = 1 << 0, /* `min` itself is out of range */
    SETTING_WHOLE_SECONDS = 1 << 1,
    SETTING_OR_DISABLED = 1 << 2, /* "disabled" is CONFIG_DISABLED */
    SETTING_OR_MINUS_ONE = 1 << 3,
    SETTING_CHECK_ONLY = 1 << 4, /* has no effect in knap, so it is not stored */
};

/* A table ends with a row without a key. */
struct setting {
    const char *key;
    enum setting_type type;
    unsigned flags;
    size_t offset;
    const char *fallback;  /* the default, as text; NULL leaves the field alone */
    const char *legacy[2]; /* older spellings; the first one present wins, after `key` */
    double min, max;       /* of a number, or a duration in seconds; max 0: no bound */
    const char *const *words;
};

#define SETTING_WORDS(...) .words = ((const char *const[]){__VA_ARGS__, NULL})

bool setting_has_key(const struct setting *row, const char *key);
/* The spelling of the row that `map` uses, or NULL. */
const char *setting_key(const struct setting *row, const json_t *map);

/* Stores the row's value from `map` (may be NULL) in `target`, or else its fallback. Strings are
 * borrowed from the map. A bad value leaves the fallback, and adds a cause with its key as the path
 * unless `err` is NULL. Returns whether a value of the map was stored. */
bool setting_read(const struct setting *row, const json_t *map, void *target, struct err *err);
void settings_read(const struct setting *rows, const json_t *map, void *target, struct err *err);

/* Whether it names one of Knative's two autoscalers, or does not claim to be Knative's. */
bool setting_is_autoscaler_class(const char *name);
