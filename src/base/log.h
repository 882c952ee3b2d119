/* log.h: knap's own log, one line per call on standard error and in log_history.h. Safe on any
 * thread. */
#pragma once

#include "base/macro.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

/* Call before other threads start. Fails on a name other than debug, info, warn and error. */
bool log_set_level(const char *name);

/* The same for the form of lines on standard error: text, or json with the keys severity,
 * timestamp, logger and message, as Knative's components have them. */
bool log_set_format(const char *name);

/* `part` names the component, such as "gateway". Control characters in the text are escaped. Start
 * a text about one object with "namespace/name: ", which JSON lines also have as a key. */
void log_write(enum log_level level, const char *part, const char *fmt, ...) printf_like(3, 4);

/* For what happens in the normal course of traffic. It goes to the history, and to standard error
 * only at the level debug, so it cannot block or fill a disk. */
void log_note(const char *part, const char *fmt, ...) printf_like(2, 3);

enum {
    LOG_BUDGET_PER_SECOND = 5
};

/* Bounds the rate of lines that strangers can cause. Start from {0}. */
struct log_budget {
    _Atomic int64_t second;
    _Atomic uint64_t taken, skipped;
};

/* Whether a line may be written now. If so, gives how many were not since the last one. */
bool log_budget_take(struct log_budget *budget, int64_t now_ms, uint64_t *skipped);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
