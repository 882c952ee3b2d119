/* feed.h: carries changes to subscriptions, in order, on a later turn of the loop. Private to this
 * folder. */
#pragma once

#include "cluster/watch.h"

struct feed *feed_new(struct cluster *cluster);
void feed_free(struct feed *feed);

/* Delivers now what waits for the next turn. Only from the top of the loop. */
void feed_flush(struct feed *feed);

/* References both trees. */
void feed_post(struct feed *feed, enum kind_id kind, json_t *before, json_t *after);

/* Takes the configuration that was replaced, which callers up the stack may still be reading. */
void feed_post_config(struct feed *feed, struct config *replaced);
