/* fieldset.h: sets of paths into an object.
 *
 * A set is a tree of JSON objects whose keys are the names of parts (shape.h). A node is itself in
 * the set if it has the key ".". Arguments may be NULL for the empty set, and results are new. */
#pragma once

#include "api/shape.h"

enum fieldset_reach {
    FIELDSET_ATOMS,  /* also lists, since one with a repeated key is owned as an atom */
    FIELDSET_STATED, /* atoms, items, entries and empty objects: what a manifest asks for */
    FIELDSET_ALL,
};

/* The paths in `value` that the schema knows. */
json_t *fieldset_of(struct shape shape, const json_t *value, enum fieldset_reach reach);

/* The paths that `after` adds, or whose atoms it changes. `before` may be NULL. */
json_t *fieldset_changed(struct shape shape, const json_t *before, const json_t *after);
/* The paths that only `before` has. */
json_t *fieldset_removed(struct shape shape, const json_t *before, const json_t *after);

void fieldset_add(json_t *set, const json_t *more);
json_t *fieldset_common(const json_t *a, const json_t *b);
json_t *fieldset_without(const json_t *a, const json_t *b);

/* Whether the node itself is in the set. */
bool fieldset_has_self(const json_t *set);

/* To and from FieldsV1, which leaves the "." out of a leaf. NULL if it is not well formed. */
json_t *fieldset_encode(const json_t *set);
json_t *fieldset_decode(const json_t *fields);

size_t fieldset_count(const json_t *set);

/* An array of the first paths as clients show them: `.spec.containers[name="app"].image`. A very
 * long one is cut. */
json_t *fieldset_paths(const json_t *set, size_t limit);
