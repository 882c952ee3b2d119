/* table.h: the columns that `kubectl get` shows. The first is always Name. */
#pragma once

#include "api/kind.h"

struct column {
    const char *name;
    const char *type; /* "string", "integer" or "date" */
    const char *path; /* as in a CRD's printer column; NULL if `cell` computes it */
    json_t *(*cell)(const json_t *object, int64_t now_ms);
    bool wide; /* only with -o wide */
};

/* New arrays: a Table's columnDefinitions, and the cells of one row. `now_ms` is wall time. */
json_t *table_columns(const struct kind *kind);
json_t *table_cells(const struct kind *kind, const json_t *object, int64_t now_ms);
