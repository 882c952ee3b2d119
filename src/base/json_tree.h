/* json_tree.h: making trees quickly. jansson's own copy prints the address of every container to
 * look for cycles, and its parser fetches each byte through a callback. */
#pragma once

#include "base/json.h"

/* Like json_deep_copy, but strings and numbers are shared: replace those, and never set them in
 * place. NULL gives NULL. */
json_t *obj_copy(const json_t *value);

/* The same, with keys in the order in which obj_write puts them. */
json_t *obj_copy_sorted(const json_t *value);

/* Reads what obj_write wrote. NULL for other text, unless it is close: UTF-8 and duplicate keys are
 * not checked, so this is not for input. */
json_t *obj_load(struct slice text);
