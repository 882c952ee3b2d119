/* err.h: errors that say what is wrong and where.
 *
 * The failing function says what; each caller may add context. Only the outermost layer logs an
 * error or turns it into a Status or a condition. Start from `scoped(err_fini) struct err e = {0}`.
 * Setting an error replaces the one before. Every function that returns bool returns false. */
#pragma once

#include "base/macro.h"

enum err_code {
    ERR_NONE,
    ERR_MALFORMED, /* input that cannot be parsed */
    ERR_INVALID,   /* input that parses but breaks a rule */
    ERR_NOT_FOUND,
    ERR_EXISTS,
    ERR_CONFLICT,     /* a stale version or a failed precondition */
    ERR_UNAUTHORIZED, /* missing or wrong credentials */
    ERR_FORBIDDEN,
    ERR_EXPIRED, /* history that is no longer kept */
    ERR_TOO_LARGE,
    ERR_UNSUPPORTED,
    ERR_UNAVAILABLE, /* may pass: trying again later makes sense */
    ERR_SYSTEM,      /* the operating system or a library failed */
};

/* One of several faults of the same input. */
struct err_cause {
    char *path, *message;
};

struct err {
    enum err_code code;
    char *message;
    char *path; /* the field at fault, or NULL */
    struct err_cause *causes;
    size_t cause_count;
};

/* The arguments may refer to the error's own message. */
bool err_set(struct err *err, enum err_code code, const char *fmt, ...) printf_like(3, 4);

/* "<fmt>: <strerror(errno)>". ENOENT is ERR_NOT_FOUND, the rest ERR_SYSTEM. Keeps errno. */
bool err_errno(struct err *err, const char *fmt, ...) printf_like(2, 3);

/* Prepends "<fmt>: " to the message. */
bool err_wrap(struct err *err, const char *fmt, ...) printf_like(2, 3);

/* Prepends a segment to the path: "traffic[1]" and "percent" give "traffic[1].percent". */
bool err_at(struct err *err, const char *fmt, ...) printf_like(2, 3);

/* Adds a cause and makes the error ERR_INVALID. The message lists the causes so far, each as
 * "path: message". Causes past the hundredth are dropped. */
bool err_add_cause(struct err *err, const char *path, const char *fmt, ...) printf_like(3, 4);

/* Frees the contents and leaves an empty error that can be used again. */
void err_fini(struct err *err);
