/* json_pool.h: jansson's allocator. A tree is hundreds of small blocks, far more than malloc keeps
 * at hand, so a thread that makes and drops many trees can keep the freed blocks for the next. Each
 * is still an ordinary block of malloc's, which any thread may free in either way. */
#pragma once

#include <stddef.h>

void *json_pool_alloc(size_t size);
void json_pool_free(void *block);

/* For the calling thread, which must close before it ends. Closing frees what was kept. Calls do
 * not nest. */
void json_pool_open(void);
void json_pool_close(void);
