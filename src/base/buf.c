#include "base/buf.h"

#include <assert.h>
#include <stdio.h>

#include "base/alloc.h"

char *buf_reserve(struct buf *buf, size_t size)
{
    assert(size < SIZE_MAX / 2 - buf->len);
    if (buf->len + size >= buf->cap) {
        buf->cap = MAX(buf->len + size + 1, MAX(buf->cap * 2, 64));
        buf->data = xreallocarray(buf->data, buf->cap, 1);
        buf->data[buf->len] = '\0';
    }
    return buf->data + buf->len;
}

void buf_commit(struct buf *buf, size_t size)
{
    assert(buf->len + size < buf->cap);
    buf->len += size;
    buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t size)
{
    char *room = buf_reserve(buf, size);
    if (size)
        memcpy(room, data, size);
    buf_commit(buf, size);
}

void buf_add_slice(struct buf *buf, struct slice s)
{
    buf_add(buf, s.data, s.len);
}

void buf_add_text(struct buf *buf, const char *text)
{
    buf_add_slice(buf, slice_of(text));
}

void buf_add_char(struct buf *buf, char c)
{
    buf_add(buf, &c, 1);
}

void buf_printf(struct buf *buf, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    char *text = NULL;
    int size = vasprintf(&text, fmt, args);
    va_end(args);
    if (size < 0)
        abort();
    buf_add(buf, text, (size_t)size);
    free(text);
}

void buf_consume(struct buf *buf, size_t size)
{
    assert(size <= buf->len);
    if (size == 0)
        return;
    buf->len -= size;
    memmove(buf->data, buf->data + size, buf->len + 1);
}

void buf_truncate(struct buf *buf, size_t len)
{
    assert(len <= buf->len);
    buf->len = len;
    if (buf->data)
        buf->data[len] = '\0';
}

char *buf_take(struct buf *buf)
{
    char *text = buf->data ?: xstrdup("");
    *buf = (struct buf){0};
    return text;
}

void buf_fini(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
