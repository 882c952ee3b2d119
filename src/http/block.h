/* block.h: memory from a loop's free lists, and the byte queue that is built on it. A request in
 * the steady state never reaches malloc, and an empty queue holds nothing. Private to this folder.
 */
#pragma once

#include "http/loop_private.h"

/* Not zeroed. Give it back with the same size. */
void *block_new(struct http_loop *loop, size_t size);
/* Takes NULL. */
void block_free(struct http_loop *loop, void *block, size_t size);
void block_free_all(struct http_loop *loop);

/* Start from {0}. */
struct fifo {
    char *data;
    size_t start, end, cap;
};

static inline size_t fifo_len(const struct fifo *fifo)
{
    return fifo->end - fifo->start;
}

static inline struct slice fifo_slice(const struct fifo *fifo)
{
    return fifo->data ? (struct slice){fifo->data + fifo->start, fifo_len(fifo)} : SLICE("");
}

/* Makes room for `size` more bytes and returns where they go; fifo_commit takes their end. */
char *fifo_reserve(struct fifo *fifo, struct http_loop *loop, size_t size);

static inline void fifo_commit(struct fifo *fifo, const char *end)
{
    fifo->end = (size_t)(end - fifo->data);
}

/* Copies `text` to `at` and returns its end. */
static inline char *put_slice(char *at, struct slice text)
{
    return text.len ? mempcpy(at, text.data, text.len) : at;
}

void fifo_add(struct fifo *fifo, struct http_loop *loop, struct slice data);
void fifo_consume(struct fifo *fifo, struct http_loop *loop, size_t size);
void fifo_clear(struct fifo *fifo, struct http_loop *loop);
