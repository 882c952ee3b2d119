#include "image/op.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

static const struct {
    int threads, per_key;
} shares[LANE_COUNT] = {
    [LANE_LOCAL] = {2, 2},  [LANE_RESOLVE] = {16, 4}, [LANE_PULL] = {4, 1},
    [LANE_IMPORT] = {4, 4}, [LANE_REMOVE] = {1, 1},
};

struct op_runner {
    pthread_mutex_t lock;
    pthread_cond_t idle;
    struct list waiting[LANE_COUNT], running[LANE_COUNT];
    int threads;

    /* Each thread that ends joins the one that ended before it, and op_runner_free the last. */
    pthread_t ended;
    bool has_ended;
};

struct op_runner *op_runner_new(void)
{
    struct op_runner *runner = xcalloc(1, sizeof *runner);
    pthread_mutex_init(&runner->lock, NULL);
    pthread_cond_init(&runner->idle, NULL);
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        list_init(&runner->waiting[lane]);
        list_init(&runner->running[lane]);
    }
    return runner;
}

void op_runner_free(struct op_runner *runner)
{
    if (!runner)
        return;
    pthread_mutex_lock(&runner->lock);
    while (runner->threads)
        pthread_cond_wait(&runner->idle, &runner->lock);
    pthread_mutex_unlock(&runner->lock);
    if (runner->has_ended)
        pthread_join(runner->ended, NULL);
    pthread_cond_destroy(&runner->idle);
    pthread_mutex_destroy(&runner->lock);
    free(runner);
}

static void op_unref(struct image_op *op)
{
    if (--op->refs)
        return;
    err_fini(&op->err);
    op->type->destroy(op);
}

/* The functions from here to `work` are called with the lock held. */

static bool has_room(const struct image_op *op)
{
    int all = 0, same = 0;
    list_foreach(other, &op->runner->running[op->lane], struct image_op, link) {
        all++;
        same += text_eq(other->running_key, op->key);
    }
    return all < shares[op->lane].threads && same < shares[op->lane].per_key;
}

static void leave_runner(struct image_op *op)
{
    if (!op->cancelled)
        uv_async_send(&op->finished);
    op_unref(op);
}

static void end_step(struct image_op *op)
{
    list_remove(&op->link);
    op->running = false;
    fd_drop(&op->cutoff.stop_fd);
}

/* On failure the operation is over. */
static bool begin_step(struct image_op *op)
{
    list_remove(&op->link);
    op->cutoff.stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (op->cutoff.stop_fd < 0) {
        err_errno(&op->err, "cannot start work on an image");
        leave_runner(op);
        return false;
    }
    op->running = true;
    op->running_key = op->key;
    list_push_back(&op->runner->running[op->lane], &op->link);
    return true;
}

static struct image_op *begin_next(struct op_runner *runner, enum lane lane)
{
    list_foreach(op, &runner->waiting[lane], struct image_op, link)
        if (has_room(op) && begin_step(op))
            return op;
    return NULL;
}

static void *work(void *arg);

static int start_thread(struct image_op *op)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int result = pthread_create(&thread, NULL, work, op);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

static void submit(struct image_op *op)
{
    if (!has_room(op)) {
        list_push_back(&op->runner->waiting[op->lane], &op->link);
        return;
    }
    if (!begin_step(op))
        return;
    errno = start_thread(op);
    if (!errno) {
        op->runner->threads++;
        return;
    }
    err_errno(&op->err, "cannot start a thread for work on an image");
    end_step(op);
    leave_runner(op);
}

static void *work(void *arg)
{
    struct image_op *op = arg;
    struct op_runner *runner = op->runner;
    enum lane lane = op->lane;
    pthread_setname_np(pthread_self(), "knap-image");
    for (;;) {
        enum lane next = op->type->step(op);
        pthread_mutex_lock(&runner->lock);
        end_step(op);
        op->lane = next;
        if (next == LANE_DONE || op->cancelled)
            leave_runner(op);
        else
            submit(op);
        op = begin_next(runner, lane);
        if (!op)
            break;
        pthread_mutex_unlock(&runner->lock);
    }

    pthread_t earlier = runner->ended;
    bool has_earlier = runner->has_ended;
    runner->ended = pthread_self();
    runner->has_ended = true;
    if (--runner->threads == 0)
        pthread_cond_broadcast(&runner->idle);
    pthread_mutex_unlock(&runner->lock);
    if (has_earlier)
        pthread_join(earlier, NULL);
    return NULL;
}

static void on_closed(uv_handle_t *handle)
{
    op_unref(handle->data);
}

static void on_finished(uv_async_t *finished)
{
    struct image_op *op = finished->data;
    uv_close((uv_handle_t *)finished, on_closed);
    op->type->deliver(op, op->err.code ? &op->err : NULL);
}

struct image_op *op_start(struct op_runner *runner, uv_loop_t *loop, struct image_op *op,
                          const struct op_type *type, int64_t timeout_ms)
{
    op->type = type;
    op->runner = runner;
    op->refs = 2;
    op->cutoff = (struct cutoff){
        .tally = &op->tally,
        .stop_fd = -1,
        .deadline_ms = timeout_ms > 0 ? clock_mono_ms() + timeout_ms : 0,
        .timeout_ms = timeout_ms,
    };
    list_init(&op->link);
    /* Cannot fail: the descriptor behind it is made with the loop. */
    if (uv_async_init(loop, &op->finished, on_finished) != 0)
        abort();
    op->finished.data = op;

    pthread_mutex_lock(&runner->lock);
    submit(op);
    pthread_mutex_unlock(&runner->lock);
    return op;
}

struct image_progress image_op_progress(const struct image_op *op)
{
    return (struct image_progress){op->tally.bytes, op->tally.layers, op->tally.layers_done};
}

void image_op_cancel(struct image_op *op)
{
    if (!op)
        return;
    pthread_mutex_lock(&op->runner->lock);
    op->cancelled = true;
    if (op->running) {
        eventfd_write(op->cutoff.stop_fd, 1);
    } else if (!list_empty(&op->link)) {
        list_remove(&op->link);
        op->refs--; /* the loop's is left */
    }
    pthread_mutex_unlock(&op->runner->lock);
    uv_close((uv_handle_t *)&op->finished, on_closed);
}
