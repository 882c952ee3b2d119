/* clock_watch.h: notices that the wall clock was set, or that the machine slept. Timers run on the
 * monotonic clock, so one that waits for a date is wrong from then on. It costs no wake-up. */
#pragma once

#include <uv.h>

struct clock_watch;

/* Does not keep the loop alive. */
struct clock_watch *clock_watch_new(uv_loop_t *loop, void (*stepped)(void *arg, int64_t by_ms),
                                    void *arg);

/* Calls `stepped` now if it is due, rather than at the end of the loop's turn. */
void clock_watch_look(struct clock_watch *watch);

/* Takes NULL. */
void clock_watch_free(struct clock_watch *watch);
