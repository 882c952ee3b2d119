#include "gateway/inbox.h"

void inbox_init(struct inbox *inbox, unsigned loop, void (*wake)(struct inbox *))
{
    *inbox = (struct inbox){.loop = loop, .wake = wake, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&inbox->items);
}

void inbox_put(struct inbox *inbox, struct list *item)
{
    pthread_mutex_lock(&inbox->lock);
    bool first = list_empty(&inbox->items);
    list_push_back(&inbox->items, item);
    if (first)
        inbox->wake(inbox);
    pthread_mutex_unlock(&inbox->lock);
}

struct list *inbox_take(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    struct list *item = list_empty(&inbox->items) ? NULL : inbox->items.next;
    if (item)
        list_remove(item);
    pthread_mutex_unlock(&inbox->lock);
    return item;
}

void inbox_withdraw(struct inbox *inbox, struct list *item)
{
    pthread_mutex_lock(&inbox->lock);
    list_remove(item);
    pthread_mutex_unlock(&inbox->lock);
}
