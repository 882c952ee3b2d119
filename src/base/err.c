#include "base/err.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"

enum {
    CAUSES_MAX = 100
};

/* The text that the enclosing function's `fmt, ...` describe. */
#define format_arguments(fmt)                 \
    ({                                        \
        va_list args_;                        \
        va_start(args_, fmt);                 \
        char *text_ = xvasprintf(fmt, args_); \
        va_end(args_);                        \
        text_;                                \
    })

static void replace(char **field, char *text)
{
    free(*field);
    *field = text;
}

bool err_set(struct err *err, enum err_code code, const char *fmt, ...)
{
    char *message = format_arguments(fmt);
    err_fini(err);
    err->code = code;
    err->message = message;
    return false;
}

bool err_errno(struct err *err, const char *fmt, ...)
{
    int number = errno;
    char scratch[128];
    scoped(free_drop) char *what = format_arguments(fmt);
    err_set(err, number == ENOENT ? ERR_NOT_FOUND : ERR_SYSTEM, "%s: %s", what,
            strerror_r(number, scratch, sizeof scratch));
    errno = number;
    return false;
}

bool err_wrap(struct err *err, const char *fmt, ...)
{
    scoped(free_drop) char *context = format_arguments(fmt);
    replace(&err->message, xasprintf("%s: %s", context, err->message ?: "failed"));
    return false;
}

bool err_at(struct err *err, const char *fmt, ...)
{
    scoped(free_drop) char *segment = format_arguments(fmt);
    const char *rest = err->path ?: "";
    replace(&err->path, xasprintf("%s%s%s", segment, *rest && *rest != '[' ? "." : "", rest));
    return false;
}

bool err_add_cause(struct err *err, const char *path, const char *fmt, ...)
{
    if (err->cause_count == CAUSES_MAX)
        return false;
    struct err_cause cause = {xstrdup(path ?: ""), format_arguments(fmt)};
    bool first = err->cause_count == 0;
    replace(&err->message, xasprintf("%s%s%s%s%s", first ? "" : err->message, first ? "" : "; ",
                                     cause.path, *cause.path ? ": " : "", cause.message));
    err->code = ERR_INVALID;
    err->causes = xreallocarray(err->causes, err->cause_count + 1, sizeof cause);
    err->causes[err->cause_count++] = cause;
    return false;
}

void err_fini(struct err *err)
{
    for (size_t i = 0; i < err->cause_count; i++) {
        free(err->causes[i].path);
        free(err->causes[i].message);
    }
    free(err->causes);
    free(err->message);
    free(err->path);
    *err = (struct err){0};
}
