/* group.h: hands new connections to the loop that has the fewest. Private to this folder.
 *
 * The kernel wakes every loop that polls a shared listener, and whichever runs first takes a whole
 * burst. Connections last, so that loop would stay overloaded while the others idle. */
#pragma once

#include "http/server.h"

struct member;

struct accepted {
    int fd;
    union address peer;
};

/* `adopt` runs on the member's loop for each connection that another member hands over. */
struct member *group_join(struct http_group *group, uv_loop_t *uv,
                          void (*adopt)(void *arg, const struct accepted *accepted), void *arg);

/* Adopts what was handed over already, and frees the member. */
void group_leave(struct member *member);

/* Counts a new connection. True if another member takes it; otherwise it is the caller's. */
bool group_hand_over(struct member *member, const struct accepted *accepted);
void group_count_closed(struct member *member);
