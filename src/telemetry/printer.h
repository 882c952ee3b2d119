/* printer.h: lines for standard output, made and written by a thread of their own, so that neither
 * a template nor a reader that has stalled slows a request. The thread starts with the first line.
 * Safe on any thread. Private to telemetry. */
#pragma once

#include "base/buf.h"

/* The start of a block from malloc. */
struct print_job {
    struct print_job *next;
    size_t size; /* of the block */
    /* Appends a line without its end, or nothing for no line. */
    void (*render)(const struct print_job *job, struct buf *out);
};

/* Takes the job, and drops it if too many bytes wait. */
void printer_add(struct print_job *job);
void printer_print(struct slice line);

uint64_t printer_dropped(void);

/* Writes what waits, unless the reader has stalled, and ends the thread. Call it once no other
 * thread adds lines. */
void printer_stop(void);
