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
struct queue {
    char *data;
    size_t start, end, cap;
};

static inline size_t queue_len(const struct queue *queue)
{
    return queue->end - queue->start;
}

static inline struct slice queue_slice(const struct queue *queue)
{
    return queue->data ? (struct slice){queue->data + queue->start, queue_len(queue)} : SLICE("");
}

/* Makes room for `size` more bytes and returns where they go; queue_commit takes their end. */
char *queue_reserve(struct queue *queue, struct http_loop *loop, size_t size);

static inline void queue_commit(struct queue *queue, const char *end)
{
    queue->end = (size_t)(end - queue->data);
}

/* Copies `text` to `at` and returns its end. */
static inline char *put_slice(char *at, struct slice text)
{
    return text.len ? mempcpy(at, text.data, text.len) : at;
}

void queue_add(struct queue *queue, struct http_loop *loop, struct slice data);
void queue_consume(struct queue *queue, struct http_loop *loop, size_t size);
void queue_clear(struct queue *queue, struct http_loop *loop);
