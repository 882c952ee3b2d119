/* splice.h: moving bytes from one connection to another without copying them. Private to this
 * folder. */
#pragma once

#include "http/conn.h"

enum {
    /* Less than this is cheaper to copy. */
    SPLICE_MIN_BYTES = 16 * 1024,
};

/* Moves up to `most` bytes of the input of `from`, and returns how many. If that is 0, an ordinary
 * read must follow: it also finds an end or a failure. */
size_t splice_between(struct conn *from, struct conn *to, uint64_t most);

void splice_close_pipe(struct http_loop *loop);
