/* log_history.h: the latest lines of this process's log, in memory. Safe on any thread. */
#pragma once

#include "base/buf.h"
#include "base/list.h"

/* Each has a ring of its own, so that a flood in one does not push out the others. */
enum log_channel {
    LOG_CHANNEL_GATEWAY,
    LOG_CHANNEL_AUTOSCALER,
    LOG_CHANNEL_OTHER,
    LOG_CHANNEL_COUNT,
};

enum {
    LOG_HISTORY_LINES = 500,
    LOG_HISTORY_LINE_MAX = 1024, /* bytes; the rest of a line is cut off */
};

/* Nothing is kept before this, so a process that forks and never calls it takes no lock. */
void log_history_enable(void);

/* `line` is without its line end. */
void log_history_add(enum log_channel channel, int64_t wall_ns, struct slice line);

struct log_cursor {
    enum log_channel channel;
    /* Optional. Called for each new line, on its writer's thread and under a lock: it must neither
     * block nor log. */
    void (*wake)(void *arg);
    void *arg;

    uint64_t next;
    struct list link;
};

/* Starts `tail_lines` before the end, or at the oldest line if that is negative. */
void log_cursor_open(struct log_cursor *cursor, int64_t tail_lines);
void log_cursor_close(struct log_cursor *cursor);

/* Appends the next line; false if there is none now. Lines that the ring has lost are skipped. */
bool log_cursor_next(struct log_cursor *cursor, struct buf *line, int64_t *wall_ns);
