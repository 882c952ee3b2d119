/* alloc.h: allocation that aborts on failure. Bound sizes where input enters. */
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include "base/macro.h"

__attribute__((returns_nonnull)) void *xmalloc(size_t size);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *old, size_t count, size_t size);

/* NULL gives NULL. */
char *xstrdup(const char *text);
/* Copies exactly `size` bytes and adds a NUL. */
__attribute__((returns_nonnull)) char *xmemdup(const void *data, size_t size);
__attribute__((returns_nonnull)) char *xasprintf(const char *fmt, ...) printf_like(1, 2);
__attribute__((returns_nonnull)) char *xvasprintf(const char *fmt, va_list args) printf_like(1, 0);

/* For scoped(): frees the pointer that `pointer` points to. */
static inline void free_drop(void *pointer)
{
    free(*(void **)pointer);
}
