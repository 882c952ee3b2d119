/* span_queue.h: whether spans are made, and the bounded queue in which they wait for export. Safe
 * on any thread. Private to telemetry. */
#pragma once

#include "telemetry/span_wire.h"

enum {
    SPAN_QUEUE_BYTES = 2 << 20, /* collectors take a body of this size */
};

struct span_setting {
    enum span_wire wire;
    double rate; /* of the traces whose caller has not decided; 1 overrules the caller */

    /* Called when the queue gets its first span, and when it is a quarter full; under a lock. */
    void (*on_spans)(void *arg);
    void *arg;
};

/* Spans that wait in another form are dropped. */
void span_queue_set(const struct span_setting *setting);

struct span_batch {
    struct buf pieces;
    size_t count;
};

/* Whether it is too full to wait for more. */
bool span_queue_urgent(void);
/* Empties the queue. The caller frees the pieces. */
struct span_batch span_queue_take(void);

void span_queue_count_dropped(size_t count);
uint64_t span_queue_dropped(void);
