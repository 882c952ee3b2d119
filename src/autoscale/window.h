/* window.h: the latest one-second buckets of a metric, and their averages. Start from {0}.
 *
 * Every second of an awake revision is written, zeros too, so there are no gaps to account for. */
#pragma once

#include "base/macro.h"

struct window {
    double *buckets;
    size_t size, count; /* how many it can hold, and holds */
    size_t next;
};

/* Keeps the latest buckets that fit. */
void window_resize(struct window *window, size_t size);
void window_fini(struct window *window);

void window_add(struct window *window, double value);

/* Over the latest `span` buckets, or as many as there are; 0 if there is none. */
double window_linear(const struct window *window, size_t span);

/* Decays with age, and is not normalised, so a young window reads low. */
double window_weighted(const struct window *window, size_t span);
