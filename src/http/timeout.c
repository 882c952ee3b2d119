#include "http/timeout.h"

#include <assert.h>

void timeout_queue_hasten(struct timeout_queue *queue)
{
    struct timeout *first = list_first(&queue->waiting, struct timeout, link);
    if (!first)
        return;
    timeout_stop(first);
    first->expired(first);
}

static void on_due(void *arg)
{
    struct timeout_queue *queue = arg;
    int64_t now_ms = (int64_t)uv_now(queue->uv);
    struct timeout *first;
    while ((first = list_first(&queue->waiting, struct timeout, link)) && first->due_ms <= now_ms)
        timeout_queue_hasten(queue);
    if (first)
        delay_start(queue->timer, first->due_ms - now_ms);
}

void timeout_queue_init(struct timeout_queue *queue, uv_loop_t *uv, int64_t length_ms)
{
    *queue = (struct timeout_queue){.uv = uv, .length_ms = length_ms};
    list_init(&queue->waiting);
}

void timeout_queue_fini(struct timeout_queue *queue)
{
    assert(list_empty(&queue->waiting));
    delay_free(take(queue->timer));
}

void timeout_start(struct timeout *timeout, struct timeout_queue *queue)
{
    list_remove(&timeout->link);
    list_push_back(&queue->waiting, &timeout->link);
    timeout->due_ms = (int64_t)uv_now(queue->uv) + queue->length_ms;
    if (!queue->timer)
        queue->timer = delay_new(queue->uv, on_due, queue);
    if (!delay_armed(queue->timer))
        delay_start(queue->timer, queue->length_ms);
}
