#include "base/log.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log_history.h"
#include "base/quote.h"
#include "base/text.h"

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static enum log_level least_level = LOG_LEVEL_INFO;
static bool as_json;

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

bool log_set_format(const char *name)
{
    as_json = text_eq(name, "json");
    return as_json || text_eq(name, "text");
}

static struct slice object_of(const char *text)
{
    static const char name_characters[] = "abcdefghijklmnopqrstuvwxyz0123456789-.";
    size_t ns = strspn(text, name_characters);
    size_t name = ns && text[ns] == '/' ? strspn(text + ns + 1, name_characters) : 0;
    bool found = name && text_has_prefix(text + ns + 1 + name, ": ");
    return (struct slice){text, found ? ns + 1 + name : 0};
}

static void write_json(struct buf *out, enum log_level level, int64_t now_ns, const char *part,
                       const char *text)
{
    static const char *const severities[] = {"DEBUG", "INFO", "WARNING", "ERROR"};
    buf_printf(out, "{\"severity\":\"%s\",\"timestamp\":\"%s\",\"logger\":", severities[level],
               time_format_ns(now_ns).text);
    quote_json(out, slice_of(part));
    buf_add_text(out, ",\"message\":");
    quote_json(out, slice_of(text));
    struct slice object = object_of(text);
    if (object.len)
        buf_printf(out, ",\"knative.dev/key\":\"%.*s\"", SLICE_ARG(object));
    buf_add_char(out, '}');
}

static enum log_channel channel_of(const char *part)
{
    if (text_eq(part, "gateway"))
        return LOG_CHANNEL_GATEWAY;
    return strstr(part, "autoscaler") ? LOG_CHANNEL_AUTOSCALER : LOG_CHANNEL_OTHER;
}

static void emit(enum log_level level, bool print, const char *part, const char *text)
{
    int64_t now_ns = clock_wall_ns();
    scoped(buf_fini) struct buf line = {0};
    buf_printf(&line, "%s %-5s %s: ", time_format(now_ns / 1000000).text, level_names[level], part);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            buf_printf(&line, "\\x%02x", *c);
        else
            buf_add_char(&line, (char)*c);
    }
    log_history_add(channel_of(part), now_ns, buf_slice(&line));
    if (!print)
        return;
    if (as_json) {
        buf_truncate(&line, 0);
        write_json(&line, level, now_ns, part, text);
    }
    buf_add_char(&line, '\n');
    fd_write_all(STDERR_FILENO, buf_slice(&line)); /* there is nowhere to report a failure */
}

void log_write(enum log_level level, const char *part, const char *fmt, ...)
{
    if (level < least_level)
        return;
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *text = xvasprintf(fmt, args);
    va_end(args);
    emit(level, true, part, text);
}

void log_note(const char *part, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *text = xvasprintf(fmt, args);
    va_end(args);
    emit(LOG_LEVEL_INFO, least_level == LOG_LEVEL_DEBUG, part, text);
}

bool log_budget_take(struct log_budget *budget, int64_t now_ms, uint64_t *skipped)
{
    int64_t second = now_ms / 1000, last = budget->second;
    if (second > last && atomic_compare_exchange_strong(&budget->second, &last, second))
        budget->taken = 0;
    if (budget->taken >= LOG_BUDGET_PER_SECOND || budget->taken++ >= LOG_BUDGET_PER_SECOND) {
        budget->skipped++;
        return false;
    }
    *skipped = atomic_exchange(&budget->skipped, 0);
    return true;
}
