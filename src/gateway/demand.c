/* A sequence lock: the one writer never waits, and a reader tries again if it met a write. */
#include "gateway/demand.h"

#include <sched.h>

#define peek(field) atomic_load_explicit(&(field), memory_order_acquire)
#define bump(field, by) atomic_store_explicit(&(field), peek(field) + (by), memory_order_release)

static void add_open(struct demand *demand, unsigned arrivals, int64_t now_us)
{
    bump(demand->sequence, 1);
    bump(demand->open, 1);
    bump(demand->requests, arrivals);
    bump(demand->balance_us, -(uint64_t)now_us);
    bump(demand->sequence, 1);
}

void demand_begin(struct demand *demand, int64_t now_us)
{
    add_open(demand, 1, now_us);
}

void demand_resume(struct demand *demand, int64_t now_us)
{
    add_open(demand, 0, now_us);
}

void demand_end(struct demand *demand, int64_t now_us)
{
    bump(demand->sequence, 1);
    bump(demand->open, -1U);
    bump(demand->balance_us, (uint64_t)now_us);
    bump(demand->sequence, 1);
}

void demand_add(const struct demand *demand, int64_t now_us, struct gateway_demand *total)
{
    for (;; sched_yield()) {
        uint32_t sequence = peek(demand->sequence);
        uint32_t open = peek(demand->open);
        uint64_t requests = peek(demand->requests);
        uint64_t balance_us = peek(demand->balance_us);
        if (sequence % 2 || sequence != peek(demand->sequence))
            continue;
        total->open += open;
        total->requests += requests;
        total->request_us += balance_us + open * (uint64_t)now_us;
        return;
    }
}
