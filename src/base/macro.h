/* macro.h: the few macros that all of knap uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX */

/* Calls fn(&variable) when the variable leaves its scope. Always initialise such a variable. */
#define scoped(fn) __attribute__((cleanup(fn)))

/* Yields a pointer and clears it, to move ownership out of a scoped variable. */
#define take(p)               \
    ({                        \
        __auto_type p_ = (p); \
        (p) = NULL;           \
        p_;                   \
    })

/* The same for a file descriptor. */
#define take_fd(fd)     \
    ({                  \
        int fd_ = (fd); \
        (fd) = -1;      \
        fd_;            \
    })

#define countof(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
#define printf_like(fmt, args) __attribute__((format(printf, fmt, args)))
