/* command.h: a command that a client runs in a container, and the descriptors that lead to it. */
#pragma once

#include "base/err.h"

struct command_spec {
    const char *container;   /* NULL: the default one */
    const char *const *args; /* ends with NULL */
    bool terminal;
};

/* With a terminal, input and output are both its master, and nothing comes on errors. */
enum command_stream {
    COMMAND_INPUT,
    COMMAND_OUTPUT,
    COMMAND_ERRORS,
    COMMAND_EXIT, /* gives one byte, the exit code. Closing it earlier sends the command SIGHUP */
    COMMAND_STREAMS,
};

/* Takes the COMMAND_STREAMS descriptors in `fds`, which is NULL if `failure` is set. */
typedef void command_started_fn(void *arg, const int *fds, const struct err *failure);
