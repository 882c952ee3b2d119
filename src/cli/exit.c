#include "cli/exit.h"

#include "base/alloc.h"

static enum exit_status noted;

const char *exit_meaning(enum exit_status status)
{
    static const char *const meanings[EXIT_COUNT] = {
        [EXIT_OK] = "Success",
        [EXIT_FAILED] = "A file or an object was refused, or something else failed",
        [EXIT_USAGE] = "The command line is wrong",
        [EXIT_NOT_FOUND] = "An object, a type or a file does not exist",
        [EXIT_UNREACHABLE] = "The server cannot be reached",
        [EXIT_DENIED] = "The server refused the credentials, or they lack a right",
        [EXIT_NOT_READY] = "The Service is not ready (deploy, why)",
    };
    return meanings[status];
}

bool exit_with(enum exit_status status)
{
    noted = noted ?: status;
    return false;
}

bool exit_for(const struct err *err)
{
    switch (err->code) {
    case ERR_NOT_FOUND:
        return exit_with(EXIT_NOT_FOUND);
    case ERR_UNAVAILABLE:
        return exit_with(EXIT_UNREACHABLE);
    case ERR_UNAUTHORIZED:
    case ERR_FORBIDDEN:
        return exit_with(EXIT_DENIED);
    default:
        return exit_with(EXIT_FAILED);
    }
}

bool exit_usage(struct err *err, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    err_set(err, ERR_INVALID, "%s", message);
    return exit_with(EXIT_USAGE);
}

enum exit_status exit_noted(void)
{
    return noted;
}
