#include "base/mailbox.h"

#include <pthread.h>

#include "base/alloc.h"

struct message {
    struct message *next;
    void (*run)(void *arg);
    void *arg;
};

struct mailbox {
    uv_async_t async;
    pthread_mutex_t lock;
    struct message *first, **last;
};

/* Runs the messages that wait now. Returns whether there were any. */
static bool deliver(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    struct message *message = take(mailbox->first);
    mailbox->last = &mailbox->first;
    pthread_mutex_unlock(&mailbox->lock);

    bool any = message;
    for (struct message *next; message; message = next) {
        next = message->next;
        message->run(message->arg);
        free(message);
    }
    return any;
}

static void on_wake(uv_async_t *async)
{
    deliver(async->data);
}

struct mailbox *mailbox_new(uv_loop_t *loop)
{
    struct mailbox *mailbox = xcalloc(1, sizeof *mailbox);
    /* Cannot fail: every loop has its wake-up descriptor from the start. */
    uv_async_init(loop, &mailbox->async, on_wake);
    mailbox->async.data = mailbox;
    mailbox->last = &mailbox->first;
    pthread_mutex_init(&mailbox->lock, NULL);
    return mailbox;
}

void mailbox_post(struct mailbox *mailbox, void (*run)(void *arg), void *arg)
{
    struct message *message = xmalloc(sizeof *message);
    *message = (struct message){.run = run, .arg = arg};
    pthread_mutex_lock(&mailbox->lock);
    bool first = !mailbox->first;
    *mailbox->last = message;
    mailbox->last = &message->next;
    /* Under the lock, because this very message may close the mailbox. */
    if (first)
        uv_async_send(&mailbox->async);
    pthread_mutex_unlock(&mailbox->lock);
}

static void on_closed(uv_handle_t *handle)
{
    struct mailbox *mailbox = handle->data;
    while (deliver(mailbox))
        ;
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

void mailbox_close(struct mailbox *mailbox)
{
    if (mailbox)
        uv_close((uv_handle_t *)&mailbox->async, on_closed);
}
