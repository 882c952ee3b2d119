/* delay.h: a one-shot timer that its owner can free at any moment, also from the callback. */
#pragma once

#include <uv.h>

#include "base/macro.h"

struct delay;

/* Starts out unarmed. */
struct delay *delay_new(uv_loop_t *loop, void (*due)(void *arg), void *arg);

/* Arms it, or moves the deadline. Zero means as soon as the loop has polled for I/O. */
void delay_start(struct delay *delay, int64_t after_ms);
void delay_stop(struct delay *delay);
bool delay_armed(const struct delay *delay);

/* Takes NULL. The callback does not run afterwards. */
void delay_free(struct delay *delay);
