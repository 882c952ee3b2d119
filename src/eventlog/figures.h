/* figures.h: what the log counts, as of its last commit. The counts survive a restart. */
#pragma once

#include <stdint.h>

/* Of a topic. Its events have the positions 1, 2, 3 and so on. */
struct eventlog_extent {
    int64_t end;   /* the position of the next event */
    int64_t bytes; /* that count toward its quota */
};

/* Of a reader. */
struct eventlog_backlog {
    int64_t waiting, waiting_bytes;            /* unread, in flight, or waiting for a retry */
    int64_t failed, failed_bytes;              /* given up, and kept */
    int64_t delivered, dead_lettered, dropped; /* running totals */
};
