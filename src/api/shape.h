/* shape.h: how a value divides into parts that can have different owners.
 *
 * A part is named as in Kubernetes' FieldsV1: `f:NAME` for a member of an object, `k:{KEYS}` for an
 * item of a keyed list, and `v:VALUE` for an item of a set. */
#pragma once

#include "api/kind.h"

enum shape_form {
    SHAPE_UNKNOWN, /* not in the schema */
    SHAPE_ATOM,
    SHAPE_STRUCT,
    SHAPE_MAP,
    SHAPE_LIST,
    SHAPE_FREE, /* any content: its objects are maps, and all else atoms */
};

struct shape {
    enum shape_form form;
    const struct field *field;  /* NULL at the root and in free content */
    const struct field *fields; /* of a struct */
    bool custom;                /* where a CRD would describe it, so that lists are atoms */
    unsigned depth;
};

enum {
    SHAPE_DEPTH_MAX = 32 /* anything deeper is an atom */
};

struct shape shape_of_kind(const struct kind *kind);
struct shape shape_of_part(struct shape shape, const char *name);

/* A new object of the value's parts by name, in order, shared with the value. NULL for an atom, a
 * value of the wrong type, and a list whose keys are missing or repeated. */
json_t *shape_split(struct shape shape, const json_t *value);

/* The reverse. The new value shares the parts. */
json_t *shape_join(struct shape shape, const json_t *parts);
