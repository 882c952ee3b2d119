#include "gateway/held_body.h"

#include <stdatomic.h>

static _Atomic size_t held_bytes;

bool held_body_reserve(size_t size)
{
    for (size_t held = held_bytes; held + size <= (size_t)HELD_BODIES_MAX_MIB << 20;)
        if (atomic_compare_exchange_weak(&held_bytes, &held, held + size))
            return true;
    return false;
}

void held_body_release(size_t size)
{
    atomic_fetch_sub(&held_bytes, size);
}
