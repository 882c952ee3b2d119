/* follow.h: a watch of a collection that goes on when the server ends a request, as it may. */
#pragma once

#include "cli/client.h"

/* Set the first four and zero the rest. */
struct follower {
    struct client *client;
    const char *path;   /* of the collection, with its selectors; borrowed */
    const char *accept; /* may be NULL */
    char *version;      /* of the list that it continues; owned */

    struct client_stream *stream;
    int64_t started_ms;
};

/* The next {type, object} that has arrived. NULL, and no error, if there is none before the next
 * client_wait. */
json_t *follower_next(struct follower *follower, struct err *err);
void follower_fini(struct follower *follower);
