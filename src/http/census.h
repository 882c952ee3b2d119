/* census.h: keeps a loop within the memory budget of overload.h. Private to this folder. */
#pragma once

#include "http/loop_private.h"

struct census;
struct conn;

void census_init(struct http_loop *loop);

/* The loop may have come to hold this much more. */
static inline void census_note_growth(struct http_loop *loop, size_t bytes)
{
    loop->memory.credit -= (int64_t)bytes;
    if (loop->memory.credit < 0)
        task_post(&loop->memory.census, loop);
}

/* Then nothing more is to be read until the end of the turn. */
static inline bool census_due(const struct http_loop *loop)
{
    return loop->memory.credit < 0;
}

/* For a protocol's `survey`. Returns the stream's weight if it has no holder, and else 0. */
size_t census_add_stream(struct census *census, struct http_stream *stream);
/* What is freed only by cutting the connection. */
void census_add_conn(struct census *census, struct conn *conn, size_t bytes);

/* Without its protocol's state and its streams. */
size_t census_conn_weight(const struct conn *conn);
