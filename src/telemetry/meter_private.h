/* meter_private.h: the inside of a meter, and the side that reads it. Private to telemetry. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "telemetry/series.h"

struct meter {
    struct meter_name name;
    _Atomic unsigned refs;
    _Atomic bool replaced; /* by one of the same name with another parent or detail */
    _Atomic bool fresh;    /* it is on the list that meters_take_fresh gives */
    struct meter *next_fresh;
    struct lane *_Atomic lanes; /* made by the first measurement */
    struct tally *tally;        /* the control loop's */

    /* Guarded by meters_lock. A struct cold_start without its unused phases. */
    char *cold_start;
    size_t cold_start_size;

    char strings[];
};

/* Held for moments, never across a callback or I/O. */
extern pthread_mutex_t meters_lock;

/* `on_fresh` (may be NULL) is called when the first meter has something new since
 * meters_take_fresh. It runs on any thread under the lock, and must not block. */
void meters_watch(void (*on_fresh)(void *arg), void *arg);

/* The meters with new measurements, linked by `next_fresh`. Call meter_take_series on each, after
 * reading its link, and then give up the reference that comes with it. */
struct meter *meters_take_fresh(void);

/* Moves what was measured since the last call into *totals. */
void meter_take_series(struct meter *meter, struct series **totals);
