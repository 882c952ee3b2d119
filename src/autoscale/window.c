#include "autoscale/window.h"

#include <assert.h>
#include <math.h>

#include "base/alloc.h"

static double bucket(const struct window *window, size_t age)
{
    return window->buckets[(window->next + window->size - 1 - age) % window->size];
}

void window_resize(struct window *window, size_t size)
{
    assert(size > 0);
    if (size == window->size)
        return;
    struct window resized = {.buckets = xcalloc(size, sizeof *resized.buckets), .size = size};
    for (size_t age = MIN(window->count, size); age--;)
        window_add(&resized, bucket(window, age));
    window_fini(window);
    *window = resized;
}

void window_fini(struct window *window)
{
    free(window->buckets);
}

void window_add(struct window *window, double value)
{
    window->buckets[window->next] = value;
    window->next = (window->next + 1) % window->size;
    window->count = MIN(window->count + 1, window->size);
}

double window_linear(const struct window *window, size_t span)
{
    size_t count = MIN(span, window->count);
    double sum = 0;
    for (size_t age = 0; age < count; age++)
        sum += bucket(window, age);
    return count ? round(sum / (double)count * 1e6) / 1e6 : 0;
}

double window_weighted(const struct window *window, size_t span)
{
    double alpha = fmax(0.2, 1 - pow(0.0001, 1 / (double)span));
    double sum = 0, weight = alpha;
    for (size_t age = 0; age < MIN(span, window->count); age++) {
        sum += weight * bucket(window, age);
        weight *= 1 - alpha;
    }
    return sum;
}
