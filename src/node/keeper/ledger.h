/* ledger.h: what the keeper remembers of each pod for the next server: the notes that the server
 * leaves, and what became of the pod's sandbox and of each container's latest run. It learns that
 * from the requests and answers that pass, so it knows just what a server would have heard. */
#pragma once

#include "node/keeper/keep.h"

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);

void ledger_see_request(struct ledger *ledger, const struct keeper_request *request);
void ledger_see_answer(struct ledger *ledger, const struct keeper_answer *answer);

/* Sends a new server one keeper_survey for each pod that has its notes, and ends the others. */
void ledger_survey(struct keep *keep);
