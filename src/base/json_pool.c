#include "base/json_pool.h"

#include <malloc.h>
#include <stdbool.h>

#include "base/alloc.h"
#include "base/macro.h"

/* A block in bin N holds N * STEP + SLACK bytes, which are the sizes that glibc has. */
enum {
    STEP = 16,
    SLACK = 8,
    BIN_COUNT = 17,
    KEPT_MAX = 16384,
};

struct block {
    struct block *next;
};

static _Thread_local struct {
    struct block *kept[BIN_COUNT];
    size_t count;
    bool open;
} pool;

void *json_pool_alloc(size_t size)
{
    size_t bin = MAX((size + STEP - SLACK - 1) / STEP, 1);
    struct block *block = bin < BIN_COUNT ? pool.kept[bin] : NULL;
    if (!block)
        return xmalloc(size);
    pool.kept[bin] = block->next;
    pool.count--;
    return block;
}

void json_pool_free(void *block)
{
    size_t size = pool.open && pool.count < KEPT_MAX ? malloc_usable_size(block) : 0;
    size_t bin = size < SLACK ? 0 : (size - SLACK) / STEP;
    if (bin == 0 || bin >= BIN_COUNT) {
        free(block);
        return;
    }
    ((struct block *)block)->next = pool.kept[bin];
    pool.kept[bin] = block;
    pool.count++;
}

void json_pool_open(void)
{
#ifndef __SANITIZE_ADDRESS__ /* it would hide a use after free */
    pool.open = true;
#endif
}

void json_pool_close(void)
{
    for (size_t bin = 0; bin < BIN_COUNT; bin++) {
        for (struct block *block = take(pool.kept[bin]), *next = NULL; block; block = next) {
            next = block->next;
            free(block);
        }
    }
    pool.count = 0;
    pool.open = false;
}
