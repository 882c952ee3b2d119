/* schema.h: the shape of an object, as tables of fields.
 *
 * One table yields type checks and pruning, strategic merge, protobuf decoding and OpenAPI. The
 * pod spec is one table too: inside a revision, some of its fields are absent and others are
 * gated by a feature flag. */
#pragma once

#include <jansson.h>

#include "api/feature.h"

enum field_type {
    FIELD_STRING,
    FIELD_BOOL,
    FIELD_INT32,
    FIELD_INT64,
    FIELD_INT_OR_STRING,
    FIELD_QUANTITY, /* a number is accepted, and stored as a string */
    FIELD_TIME,
    FIELD_BYTES,  /* base64 */
    FIELD_OBJECT, /* of `fields` */
    FIELD_OPAQUE, /* an object with any content */
};

enum field_flag {
    FIELD_LIST = 1 << 0,      /* an array of the type */
    FIELD_MAP = 1 << 1,       /* an object with any keys, and values of the type */
    FIELD_INLINE = 1 << 2,    /* `fields` are members of the enclosing object */
    FIELD_REVISION = 1 << 3,  /* an inline first row: a revision's pod spec */
    FIELD_CORE_ONLY = 1 << 4, /* does not exist in a revision */
    FIELD_NULLABLE = 1 << 5,  /* 0, false, "" and {} differ from absent */
    FIELD_MERGE = 1 << 6,     /* a list of scalars that strategic merge treats as a set */
};

/* A table ends with a row without a name. */
struct field {
    const char *name;
    uint8_t tag;   /* in protobuf; 0 for none */
    uint8_t type;  /* enum field_type */
    uint8_t flags; /* enum field_flag */
    uint8_t gate;  /* enum feature: the flag that a revision needs for it */
    const struct field *fields;
    const char *merge_key; /* of a list of objects */
    const char *description;
};

/* The member called `name`, inline ones included, or NULL. Takes a NULL table. */
const struct field *schema_find(const struct field *fields, const char *name);

/* Whether it is NULL, null, false, 0, "", [] or {}. */
bool schema_is_zero(const json_t *value);

/* An OpenAPI v3 schema of an object with these fields, without references. */
json_t *schema_openapi(const struct field *fields);
