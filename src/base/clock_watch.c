/* Each turn of the loop compares the two clocks. The kernel's notice only brings about a turn. */
#include "base/clock_watch.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

enum {
    STEP_MIN_MS = 2000
};

struct clock_watch {
    uv_check_t turn;
    uv_poll_t notice;
    int fd, open_handles;
    int64_t offset_ms;
    void (*stepped)(void *arg, int64_t by_ms);
    void *arg;
};

/* Tries again if the thread lost its turn between the readings. */
static int64_t read_offset_ms(void)
{
    for (;;) {
        int64_t mono_ms = clock_mono_ms(), wall_ms = clock_wall_ms();
        if (clock_mono_ms() - mono_ms < STEP_MIN_MS / 4)
            return wall_ms - mono_ms;
    }
}

void clock_watch_look(struct clock_watch *watch)
{
    int64_t by_ms = read_offset_ms() - watch->offset_ms;
    if (llabs(by_ms) < STEP_MIN_MS)
        return;
    watch->offset_ms += by_ms;
    watch->stepped(watch->arg, by_ms);
}

static void on_turn(uv_check_t *turn)
{
    clock_watch_look(turn->data);
}

/* The read fails with ECANCELED, and that arms the notice again. */
static void on_notice(uv_poll_t *notice, int status, int events)
{
    (void)status, (void)events;
    const struct clock_watch *watch = notice->data;
    uint64_t expiries;
    if (read(watch->fd, &expiries, sizeof expiries) < 0 && errno != ECANCELED && errno != EAGAIN)
        uv_poll_stop(notice);
}

static void ask_for_notice(struct clock_watch *watch, uv_loop_t *loop)
{
    const struct itimerspec never = {.it_value.tv_sec = sizeof(time_t) > 4 ? 1LL << 33 : INT32_MAX};
    watch->fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timerfd_settime(watch->fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL) < 0 ||
        uv_poll_init(loop, &watch->notice, watch->fd) < 0) {
        fd_drop(&watch->fd);
        return;
    }
    watch->notice.data = watch;
    watch->open_handles++;
    uv_poll_start(&watch->notice, UV_READABLE, on_notice);
    uv_unref((uv_handle_t *)&watch->notice);
}

struct clock_watch *clock_watch_new(uv_loop_t *loop, void (*stepped)(void *arg, int64_t by_ms),
                                    void *arg)
{
    struct clock_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct clock_watch){
        .open_handles = 1, .offset_ms = read_offset_ms(), .stepped = stepped, .arg = arg};
    uv_check_init(loop, &watch->turn);
    watch->turn.data = watch;
    uv_check_start(&watch->turn, on_turn);
    uv_unref((uv_handle_t *)&watch->turn);
    ask_for_notice(watch, loop);
    return watch;
}

static void on_closed(uv_handle_t *handle)
{
    struct clock_watch *watch = handle->data;
    if (--watch->open_handles)
        return;
    fd_drop(&watch->fd);
    free(watch);
}

void clock_watch_free(struct clock_watch *watch)
{
    if (!watch)
        return;
    uv_close((uv_handle_t *)&watch->turn, on_closed);
    if (watch->fd >= 0)
        uv_close((uv_handle_t *)&watch->notice, on_closed);
}
