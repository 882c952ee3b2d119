/* replay.h: watches, as cursors into the store's history. A watch holds no events, so a slow client
 * costs no memory: it only risks expiry. */
#pragma once

#include "cluster/local/state.h"

void replay_init(struct local *local);
void replay_fini(struct local *local);

/* An object of this kind has been written. */
void replay_wake(struct local *local, enum kind_id kind);

/* For struct cluster_ops. */
struct cluster_watch *replay_open(struct cluster *cluster, const struct cluster_query *query,
                                  uint64_t since, void (*on_more)(void *arg), void *arg);
bool replay_next(struct cluster_watch *watch, struct cluster_event *event, struct err *err);
void replay_close(struct cluster_watch *watch);
