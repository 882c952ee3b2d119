/* buf.h: a growing byte buffer. Start from {0}. Once anything was appended, even nothing, `data`
 * is followed by a NUL. */
#pragma once

#include "base/slice.h"

struct buf {
    char *data;
    size_t len, cap;
};

/* Makes room for `size` more bytes and returns where they go; buf_commit then counts them in. */
char *buf_reserve(struct buf *buf, size_t size);
void buf_commit(struct buf *buf, size_t size);

void buf_add(struct buf *buf, const void *data, size_t size);
void buf_add_slice(struct buf *buf, struct slice s);
void buf_add_text(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char c);
void buf_printf(struct buf *buf, const char *fmt, ...) printf_like(2, 3);

/* Removes the first `size` bytes. */
void buf_consume(struct buf *buf, size_t size);
/* Shortens to `len` bytes and keeps the memory. */
void buf_truncate(struct buf *buf, size_t len);

static inline struct slice buf_slice(const struct buf *buf)
{
    return (struct slice){buf->data ? buf->data : "", buf->len};
}

/* The contents as a C string that the caller frees, never NULL. Leaves the buffer empty. */
char *buf_take(struct buf *buf);
void buf_fini(struct buf *buf);
