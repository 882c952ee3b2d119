/* cutoff.h: when blocking work must give up, and how far it has come. */
#pragma once

#include "base/err.h"

struct tally {
    _Atomic int64_t bytes; /* received */
    _Atomic size_t layers, layers_done;
};

struct cutoff {
    int stop_fd;         /* readable once the operation is cancelled; -1 for never */
    int64_t deadline_ms; /* monotonic; 0 for none */
    int64_t timeout_ms;  /* what the deadline was made from, for the error */
    struct tally *tally; /* may be NULL */
};

/* Fails, with ERR_UNAVAILABLE, once either has come. */
bool cutoff_check(const struct cutoff *cutoff, struct err *err);
