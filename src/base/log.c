#include "base/log.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static enum log_level least_level = LOG_LEVEL_INFO;

bool log_set_level(const char *name)
{
    for (size_t i = 0; i < countof(level_names); i++) {
        if (text_eq(name, level_names[i])) {
            least_level = (enum log_level)i;
            return true;
        }
    }
    return false;
}

void log_write(enum log_level level, const char *part, const char *fmt, ...)
{
    if (level < least_level)
        return;
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *text = xvasprintf(fmt, args);
    va_end(args);

    scoped(buf_fini) struct buf line = {0};
    buf_printf(&line, "%s %-5s %s: ", time_format(clock_wall_ms()).text, level_names[level], part);
    for (const unsigned char *c = (unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            buf_printf(&line, "\\x%02x", *c);
        else
            buf_add_char(&line, (char)*c);
    }
    buf_add_char(&line, '\n');
    fd_write_all(STDERR_FILENO, buf_slice(&line)); /* there is nowhere to report a failure */
}
