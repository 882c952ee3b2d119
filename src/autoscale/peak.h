/* peak.h: the highest value of a sliding span of time. Start from {0}. */
#pragma once

#include "base/macro.h"

/* Holds only the values that no later one has reached, so they descend. */
struct peak {
    struct peak_point {
        int64_t at_ms;
        int32_t value;
    } * points;
    size_t count;
};

/* Adds `value`, forgets what is `span_ms` old or older, and returns the highest. */
int32_t peak_add(struct peak *peak, int32_t value, int64_t span_ms, int64_t now_ms);

void peak_fini(struct peak *peak);
