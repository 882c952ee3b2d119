/* inbox.h: how a queue hands a waiting request back to the loop that owns it. */
#pragma once

#include <pthread.h>

#include "base/list.h"

struct inbox {
    unsigned loop;                /* the owner's number, from zero */
    void (*wake)(struct inbox *); /* there is something to take; called on any thread */
    pthread_mutex_t lock;         /* taken after a queue's */
    struct list items;
};

void inbox_init(struct inbox *inbox, unsigned loop, void (*wake)(struct inbox *));

/* Safe on any thread. */
void inbox_put(struct inbox *inbox, struct list *item);

/* These two are for the owner. The oldest item, or NULL. */
struct list *inbox_take(struct inbox *inbox);
/* Harmless if the item was taken already. */
void inbox_withdraw(struct inbox *inbox, struct list *item);
