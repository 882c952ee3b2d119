/* table.h: the columns that `kubectl get` shows. Name comes first, unless the kind lists it. */
#pragma once

#include "api/kind.h"

/* A cell is what `cell` computes, or else the label, or else the value at `path`: in the condition
 * if one is named, and otherwise in the object. */
struct column {
    const char *name;
    const char *type; /* "string", "integer", or "date" for a time that is shown as an age */
    const char *path, *condition, *label;
    json_t *(*cell)(const json_t *object, int64_t now_ms);
    bool wide; /* only with -o wide */
};

/* New arrays: a Table's columnDefinitions, and the cells of one row. `now_ms` is wall time. */
json_t *table_columns(const struct kind *kind);
json_t *table_cells(const struct kind *kind, const json_t *object, int64_t now_ms);
