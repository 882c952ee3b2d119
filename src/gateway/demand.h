/* demand.h: what one loop has seen of one revision. That loop writes; any thread reads.
 *
 * The integral of open requests over time is the sum of their end times less the sum of their
 * start times, with "now" as the end of those still open. So a request costs two additions, and
 * nothing has to tick. */
#pragma once

#include <stdatomic.h>

#include "gateway/gateway.h"

/* Start from {0}. */
struct demand {
    _Atomic uint32_t sequence; /* odd during a write */
    _Atomic uint32_t open;
    _Atomic uint64_t requests;
    _Atomic uint64_t balance_us; /* ends less starts, modulo 2^64 */
};

void demand_begin(struct demand *demand, int64_t now_us);
/* As demand_begin, for a request that is no new arrival. */
void demand_resume(struct demand *demand, int64_t now_us);
void demand_end(struct demand *demand, int64_t now_us);

/* Adds to all of *total but `waiting`. If a request has begun since the caller read the clock,
 * request_us is short by that gap, and can so wrap below zero. */
void demand_add(const struct demand *demand, int64_t now_us, struct gateway_demand *total);
