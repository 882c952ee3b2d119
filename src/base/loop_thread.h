/* loop_thread.h: a thread that runs an event loop of its own. */
#pragma once

#include <pthread.h>

#include "base/err.h"
#include "base/mailbox.h"

struct loop_thread {
    uv_loop_t loop;
    struct mailbox *mailbox;
    pthread_t id;
    bool suspended;
    void (*last)(void *arg);
    void *arg;
};

/* `name` shows in ps and top, and has at most 15 characters. */
bool loop_thread_start(struct loop_thread *thread, const char *name, struct err *err);

/* Runs `last` on the thread, after all that was posted before, and waits for the thread to end.
 * `last` must close every handle, and nothing may be posted once it has returned. */
void loop_thread_join(struct loop_thread *thread, void (*last)(void *arg), void *arg);

/* Ends the thread and leaves the loop as it is, so that the process can fork; and carries on. */
void loop_thread_suspend(struct loop_thread *thread);
bool loop_thread_resume(struct loop_thread *thread, struct err *err);
