/* three_way.h: what applying an object changes, as `kubectl apply` decides it. No I/O.
 *
 * A field that the manifest has is set. One that the manifest had last time, and has no more, is
 * removed. Any other belongs to someone else, and stays. A list is one value, unless the schema
 * gives it a merge key: then each item is a field in that sense. */
#pragma once

#include "api/schema.h"

/* A copy of `manifest` that records itself in the last-applied annotation, in kubectl's bytes. */
json_t *three_way_annotate(const json_t *manifest);

/* The JSON merge patch that takes `live` to `annotated`; empty if there is nothing to do. `schema`
 * may be NULL. */
json_t *three_way_patch(const struct field *schema, const json_t *live, const json_t *annotated);
