/* ledger.h: the leader's account of the demand at the other replicas. No I/O; time is an argument.
 * Revisions are named "namespace/name". */
#pragma once

#include <jansson.h>

#include "base/map.h"

enum {
    LEDGER_FRESH_MS = 3000 /* the requests of a replica that is silent for longer count as ended */
};

/* Start from {0}. */
struct ledger {
    struct map replicas, revisions;
};

void ledger_fini(struct ledger *ledger);

/* `demand` is from gateway_take_demand, and is copied. */
void ledger_record(struct ledger *ledger, const char *replica, const json_t *demand,
                   int64_t now_ms);

/* As struct gateway_demand. The totals never go back until the revision is forgotten. */
struct ledger_demand {
    uint64_t requests, request_us;
    uint32_t open, waiting;
};

struct ledger_demand ledger_read(struct ledger *ledger, const char *revision, int64_t now_ms);
uint32_t ledger_pod_load(const struct ledger *ledger, const char *revision, const char *pod,
                         int64_t now_ms);

bool ledger_has_since(const struct ledger *ledger, const char *replica, int64_t since_ms);

void ledger_forget_revision(struct ledger *ledger, const char *revision);
void ledger_forget_replica(struct ledger *ledger, const char *replica);
