#include "http/block.h"

#include "base/alloc.h"
#include "http/census.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(block, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(block, size) ((void)0)
#endif

enum {
    MIN_SHIFT = 8,
    MAX_FREE_BYTES = 2 * 1024 * 1024,
};

static unsigned order_of(size_t size)
{
    return size <= 1u << MIN_SHIFT ? 0 : 64 - MIN_SHIFT - (unsigned)__builtin_clzll(size - 1);
}

static size_t size_of(unsigned order)
{
    return (size_t)1 << (order + MIN_SHIFT);
}

/* A free block starts with the pointer to the next one. */
static void *pop(struct http_loop *loop, unsigned order)
{
    void **block = loop->free_blocks[order];
    ASAN_UNPOISON_MEMORY_REGION(block, size_of(order));
    loop->free_blocks[order] = *block;
    loop->free_bytes -= size_of(order);
    return block;
}

void *block_new(struct http_loop *loop, size_t size)
{
    unsigned order = order_of(size);
    if (order < LOOP_BLOCK_ORDERS && loop->free_blocks[order])
        return pop(loop, order);
    census_note_growth(loop, size_of(order));
    return xmalloc(size_of(order));
}

void block_free(struct http_loop *loop, void *block, size_t size)
{
    if (!block)
        return;
    unsigned order = order_of(size);
    if (order >= LOOP_BLOCK_ORDERS || loop->free_bytes + size_of(order) > MAX_FREE_BYTES) {
        free(block);
        return;
    }
    *(void **)block = loop->free_blocks[order];
    loop->free_blocks[order] = block;
    loop->free_bytes += size_of(order);
    ASAN_POISON_MEMORY_REGION(block, size_of(order));
}

void block_free_all(struct http_loop *loop)
{
    for (unsigned order = 0; order < LOOP_BLOCK_ORDERS; order++)
        while (loop->free_blocks[order])
            free(pop(loop, order));
}

char *fifo_reserve(struct fifo *fifo, struct http_loop *loop, size_t size)
{
    if (fifo->data && size <= fifo->cap - fifo->end)
        return fifo->data + fifo->end;

    struct slice held = fifo_slice(fifo);
    struct fifo next = {.cap = size_of(order_of(held.len + size))};
    next.data = block_new(loop, next.cap);
    fifo_commit(&next, put_slice(next.data, held));
    fifo_clear(fifo, loop);
    *fifo = next;
    return fifo->data + fifo->end;
}

void fifo_add(struct fifo *fifo, struct http_loop *loop, struct slice data)
{
    if (data.len)
        fifo_commit(fifo, put_slice(fifo_reserve(fifo, loop, data.len), data));
}

void fifo_consume(struct fifo *fifo, struct http_loop *loop, size_t size)
{
    fifo->start += size;
    if (fifo->start == fifo->end)
        fifo_clear(fifo, loop);
}

void fifo_clear(struct fifo *fifo, struct http_loop *loop)
{
    block_free(loop, fifo->data, fifo->cap);
    *fifo = (struct fifo){0};
}
