/* logfile.h: copies a container's stdout and stderr into the log that keeper_log_path describes. */
#pragma once

#include <uv.h>

#include "base/err.h"

enum {
    LOGFILE_STREAMS = 2,
    LOGFILE_MAX_BYTES = 10 << 20,
    LOGFILE_MAX_LINE = 16 << 10, /* a longer one is split into several records */
};

/* Below DIR/keeper. The caller frees it. */
char *logfile_path(const char *pod_uid, const char *container, uint32_t run);

/* Sets `output` to the ends of two pipes for the container to write to, which the caller closes.
 * What comes before logfile_begin is dropped. */
struct logfile *logfile_new(uv_loop_t *loop, int output[LOGFILE_STREAMS], struct err *err);

/* Makes the file, and removes that of the run before last. If the disk refuses, now or later, lines
 * are lost but the container is not held up. */
void logfile_begin(struct logfile *log, const char *pod_uid, const char *container, uint32_t run);

/* Copies what is in the pipes now, and frees the log. */
void logfile_close(struct logfile *log);
