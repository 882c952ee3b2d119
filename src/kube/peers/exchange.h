/* exchange.h: the reports that replicas send each other, and what follows from them. These need the
 * lock, and only while `running`. */
#pragma once

#include "kube/peers/state.h"

/* This replica's report, with what it still has in flight for revisions that it has handed over. */
json_t *exchange_write(struct peers *peers);

/* Takes in another's report, and gives its sender's name and its head. False if it is malformed. */
bool exchange_read(struct peers *peers, const json_t *message, const char **name,
                   struct roster_report *report);

/* Steps the roster, and passes what has changed to the gateway, the control loop and the others. */
void exchange_settle(struct peers *peers);
