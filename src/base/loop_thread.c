#include "base/loop_thread.h"

#include <assert.h>
#include <string.h>

static void *run(void *arg)
{
    struct loop_thread *thread = arg;
    uv_run(&thread->loop, UV_RUN_DEFAULT);
    if (thread->suspended)
        return NULL;
    int busy = uv_loop_close(&thread->loop);
    assert(!busy);
    return NULL;
}

bool loop_thread_start(struct loop_thread *thread, const char *name, struct err *err)
{
    int code = uv_loop_init(&thread->loop);
    if (code)
        return err_set(err, ERR_SYSTEM, "cannot make an event loop: %s", uv_strerror(code));
    thread->suspended = false;
    thread->mailbox = mailbox_new(&thread->loop);
    code = pthread_create(&thread->id, NULL, run, thread);
    if (code) {
        mailbox_close(thread->mailbox);
        run(thread);
        return err_set(err, ERR_SYSTEM, "cannot start thread %s: %s", name, strerror(code));
    }
    pthread_setname_np(thread->id, name);
    return true;
}

static void finish(void *arg)
{
    struct loop_thread *thread = arg;
    thread->last(thread->arg);
    mailbox_close(thread->mailbox);
}

void loop_thread_join(struct loop_thread *thread, void (*last)(void *arg), void *arg)
{
    thread->last = last;
    thread->arg = arg;
    mailbox_post(thread->mailbox, finish, thread);
    pthread_join(thread->id, NULL);
}

static void suspend(void *arg)
{
    struct loop_thread *thread = arg;
    thread->suspended = true;
    uv_stop(&thread->loop);
}

void loop_thread_suspend(struct loop_thread *thread)
{
    mailbox_post(thread->mailbox, suspend, thread);
    pthread_join(thread->id, NULL);
}

bool loop_thread_resume(struct loop_thread *thread, struct err *err)
{
    thread->suspended = false;
    int code = pthread_create(&thread->id, NULL, run, thread);
    return !code || err_set(err, ERR_SYSTEM, "cannot start a thread: %s", strerror(code));
}
