#include "cluster/local/trees.h"

#include <assert.h>
#include <malloc.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/json.h"
#include "base/json_pool.h"
#include "cluster/backend.h"

enum {
    SLOT_COUNT = 128,
    OBJECT_BYTES_MAX = 16 << 10, /* a larger one is parsed each time */
    REST_MS = 1000,
    TRIM_AFTER_TREES = 32, /* fewer leave too little garbage to be worth a walk over the heap */
};

struct slot {
    uint64_t version;
    json_t *tree;
    char *witness; /* in a sanitized build, the tree's text, which shows whether it was edited */
};

struct trees {
    struct slot slots[SLOT_COUNT];
    struct delay *rest;
    size_t added, added_at_check, added_at_trim;
};

static void slot_clear(struct slot *slot)
{
    if (slot->witness) {
        scoped(free_drop) char *text = obj_dump(slot->tree);
        assert(strcmp(text, slot->witness) == 0);
        free(slot->witness);
    }
    json_decref(slot->tree);
    *slot = (struct slot){0};
}

static void clear(struct trees *trees)
{
    for (size_t i = 0; i < SLOT_COUNT; i++)
        slot_clear(&trees->slots[i]);
    json_pool_close();
}

static void on_rest(void *arg)
{
    struct trees *trees = arg;
    if (trees->added != trees->added_at_check) {
        trees->added_at_check = trees->added;
        delay_start(trees->rest, REST_MS);
        return;
    }
    clear(trees);
    if (trees->added - trees->added_at_trim >= TRIM_AFTER_TREES) {
        trees->added_at_trim = trees->added;
        malloc_trim(0);
    }
}

struct trees *trees_new(uv_loop_t *loop)
{
    struct trees *trees = xcalloc(1, sizeof *trees);
    trees->rest = delay_new(loop, on_rest, trees);
    return trees;
}

void trees_free(struct trees *trees)
{
    clear(trees);
    delay_free(trees->rest);
    free(trees);
}

void trees_keep(struct trees *trees, uint64_t version, json_t *tree, struct slice bytes)
{
    if (bytes.len > OBJECT_BYTES_MAX)
        return;
    struct slot *slot = &trees->slots[version % SLOT_COUNT];
    slot_clear(slot);
    *slot = (struct slot){.version = version, .tree = json_incref(tree)};
#ifdef __SANITIZE_ADDRESS__
    slot->witness = slice_dup(bytes);
#endif
    trees->added++;
    json_pool_open();
    if (!delay_armed(trees->rest))
        delay_start(trees->rest, REST_MS);
}

void trees_forget(struct trees *trees, uint64_t version)
{
    if (trees->slots[version % SLOT_COUNT].version == version)
        slot_clear(&trees->slots[version % SLOT_COUNT]);
}

json_t *trees_read(struct trees *trees, struct store *store, const struct index_entry *entry)
{
    if (!entry)
        return NULL;
    const struct slot *slot = &trees->slots[entry->version % SLOT_COUNT];
    if (slot->version == entry->version)
        return json_incref(slot->tree);
    scoped(record_drop) struct record *record = store_read(store, entry);
    json_t *tree = cluster_parse(record->bytes);
    trees_keep(trees, entry->version, tree, record->bytes);
    return tree;
}
