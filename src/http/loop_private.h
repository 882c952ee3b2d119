/* loop_private.h: what an http_loop offers to the rest of this folder. */
#pragma once

#include "base/slice.h"
#include "http/loop.h"
#include "http/sockets.h"
#include "http/timeout.h"

enum {
    LOOP_READ_BYTES = 64 * 1024,
    /* One read of TLS records, the record before them that it completes, and some to spare. */
    LOOP_PLAIN_BYTES = LOOP_READ_BYTES + 32 * 1024,
    LOOP_BLOCK_ORDERS = 11, /* powers of two, from 256 bytes to 256 KiB */
};

/* Work for the end of the loop's turn. */
struct task {
    struct list link;
    void (*run)(struct task *task);
};

struct http_loop {
    uv_loop_t *uv;
    size_t refs;

    struct list tasks;
    uv_check_t check; /* runs the tasks that I/O made */
    uv_idle_t idle;   /* runs the others, and keeps the loop from sleeping over them */

    struct list conns;
    struct timeout_queue grace;      /* for a peer's part in closing a connection */
    struct timeout_queue last_bytes; /* for a server to take them from a client that is done */

    struct loop_sockets sockets;
    struct {
        size_t budget;
        int64_t credit, quiet_until_ms;
        struct task census;
        struct list deferred; /* connections whose read had to wait for it */
    } memory;

    void *free_blocks[LOOP_BLOCK_ORDERS];
    size_t free_bytes;

    int pipe[2]; /* for splicing */
    bool has_pipe;

    time_t date_s;
    char date[32];

    /* Every connection reads into these, and keeps only what it could not use. */
    char *read_buffer, *plain_buffer;
};

/* Each object that uses the loop holds a reference. */
struct http_loop *loop_ref(struct http_loop *loop);
void loop_unref(struct http_loop *loop);

static inline void task_init(struct task *task, void (*run)(struct task *))
{
    list_init(&task->link);
    task->run = run;
}

/* A task that already waits keeps its place. */
void task_post(struct task *task, struct http_loop *loop);

static inline void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

/* The value of a Date field. */
struct slice loop_date(struct http_loop *loop);
