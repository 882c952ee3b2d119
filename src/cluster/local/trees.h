/* trees.h: the parsed form of the objects that were read or written last.
 *
 * Controllers come back to an object many times within a few milliseconds, and then not for days.
 * So trees are kept only while there is work, and the memory goes back to the system after it. A
 * tree is known by its version, which names one state of one object, so none is ever stale. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "store/store.h"

struct trees *trees_new(uv_loop_t *loop);
void trees_free(struct trees *trees);

/* A reference to a tree that nobody may edit. NULL if `entry` is. */
json_t *trees_read(struct trees *trees, struct store *store, const struct index_entry *entry);

/* References `tree`, which is what parsing `bytes` would give, in the order of its keys too. */
void trees_keep(struct trees *trees, uint64_t version, json_t *tree, struct slice bytes);

/* For a version that has been replaced. */
void trees_forget(struct trees *trees, uint64_t version);
