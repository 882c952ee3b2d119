/* libuv runs a zero timer that is armed from a timer's callback in the same turn, which would let
 * sliced work starve the sockets. A zero delay is therefore a check handle, which runs after the
 * poll, with an idle handle that keeps the poll from blocking. */
#include "base/delay.h"

#include "base/alloc.h"

struct delay {
    uv_timer_t timer;
    struct next_turn {
        uv_idle_t idle;
        uv_check_t check;
    } * turn; /* made when first needed */
    void (*due)(void *arg);
    void *arg;
    int open_handles;
};

static void fire(struct delay *delay)
{
    delay_stop(delay);
    delay->due(delay->arg);
}

static void on_timer(uv_timer_t *timer)
{
    fire(timer->data);
}

static void on_check(uv_check_t *check)
{
    fire(check->data);
}

static void on_idle(uv_idle_t *idle)
{
    (void)idle;
}

struct delay *delay_new(uv_loop_t *loop, void (*due)(void *arg), void *arg)
{
    struct delay *delay = xmalloc(sizeof *delay);
    *delay = (struct delay){.due = due, .arg = arg, .open_handles = 1};
    uv_timer_init(loop, &delay->timer);
    delay->timer.data = delay;
    return delay;
}

void delay_start(struct delay *delay, int64_t after_ms)
{
    delay_stop(delay);
    if (after_ms > 0) {
        uv_timer_start(&delay->timer, on_timer, (uint64_t)after_ms, 0);
        return;
    }
    if (!delay->turn) {
        delay->turn = xmalloc(sizeof *delay->turn);
        uv_idle_init(delay->timer.loop, &delay->turn->idle);
        uv_check_init(delay->timer.loop, &delay->turn->check);
        delay->turn->idle.data = delay->turn->check.data = delay;
        delay->open_handles += 2;
    }
    uv_idle_start(&delay->turn->idle, on_idle);
    uv_check_start(&delay->turn->check, on_check);
}

void delay_stop(struct delay *delay)
{
    uv_timer_stop(&delay->timer);
    if (delay->turn) {
        uv_idle_stop(&delay->turn->idle);
        uv_check_stop(&delay->turn->check);
    }
}

bool delay_armed(const struct delay *delay)
{
    return uv_is_active((const uv_handle_t *)&delay->timer) ||
           (delay->turn && uv_is_active((const uv_handle_t *)&delay->turn->check));
}

static void on_closed(uv_handle_t *handle)
{
    struct delay *delay = handle->data;
    if (--delay->open_handles == 0) {
        free(delay->turn);
        free(delay);
    }
}

void delay_free(struct delay *delay)
{
    if (!delay)
        return;
    uv_close((uv_handle_t *)&delay->timer, on_closed);
    if (delay->turn) {
        uv_close((uv_handle_t *)&delay->turn->idle, on_closed);
        uv_close((uv_handle_t *)&delay->turn->check, on_closed);
    }
}
