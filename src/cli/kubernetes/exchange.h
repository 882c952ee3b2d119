/* exchange.h: what replicas tell each other of their event logs. exchange.c has the reports and the
 * receiving end of a hand-over, and handover.c the sending end. For the control loop. */
#pragma once

#include "cli/kubernetes/parts.h"

/* A batch of events is {from, serial, topic, items}, with `items` as plane_adopt takes them and
 * `topic` named as in a report. The answer, to it and then to {from, serial}, is {done, error}.
 * Asking again spares the gateway's loop, where these arrive, from waiting for the control loop. */
#define EXCHANGE_BATCH_PATH "/events/batch"

/* A new report of every replica's log, if this one leads; else of its own. */
json_t *exchange_totals(struct kubernetes *k);

/* NULL if the peer, an item of peers_list, has no address. */
struct peer_client *exchange_connect(struct kubernetes *k, const json_t *peer);

/* Once the gateway has drained: gives the undelivered events to another replica, unless this one
 * will return to its log. Calls kubernetes_drained, never inline. */
struct handover *handover_start(struct kubernetes *k);
/* Takes NULL. */
void handover_free(struct handover *handover);
