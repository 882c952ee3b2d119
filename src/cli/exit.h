/* exit.h: the status that the process ends with. The first failure that is noted decides. */
#pragma once

#include "base/err.h"

enum exit_status {
    EXIT_OK,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_NOT_FOUND,
    EXIT_UNREACHABLE,
    EXIT_DENIED,
    EXIT_NOT_READY,
    EXIT_COUNT,
};

const char *exit_meaning(enum exit_status status);

/* These three note a failure, and return false. */
bool exit_with(enum exit_status status);
bool exit_for(const struct err *err);
/* Also sets `err`: the command line is at fault. */
bool exit_usage(struct err *err, const char *fmt, ...) printf_like(2, 3);

enum exit_status exit_noted(void);
