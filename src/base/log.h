/* log.h: knap's own log, one line per call on standard error. Safe on any thread. */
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

/* `part` names the component, such as "gateway". Control characters in the text are escaped. */
void log_write(enum log_level level, const char *part, const char *fmt, ...) printf_like(3, 4);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
