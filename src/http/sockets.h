/* sockets.h: counts a loop's sockets against the bound of overload.h. Private to this folder. */
#pragma once

#include "base/list.h"
#include "http/overload.h"

struct conn;

struct loop_sockets {
    struct http_sockets own, *count;
    struct list servers; /* of struct server_side */
    int64_t quiet_until_ms, next_search_ms;
};

void sockets_init(struct loop_sockets *sockets);

/* Counts the connection's socket until sockets_release. False if there is no room for it. */
bool sockets_admit(struct conn *conn);
void sockets_release(struct conn *conn);

/* The system gave no descriptor, for this errno. Says so in the log, and makes room. */
void sockets_ran_out(struct http_loop *loop, int code);
