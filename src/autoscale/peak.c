#include "autoscale/peak.h"

#include "base/alloc.h"

int32_t peak_add(struct peak *peak, int32_t value, int64_t span_ms, int64_t now_ms)
{
    size_t kept = 0;
    for (size_t i = 0; i < peak->count; i++)
        if (peak->points[i].value > value && now_ms - peak->points[i].at_ms < span_ms)
            peak->points[kept++] = peak->points[i];
    peak->count = kept + 1;
    peak->points = xreallocarray(peak->points, peak->count, sizeof *peak->points);
    peak->points[kept] = (struct peak_point){now_ms, value};
    return peak->points[0].value;
}

void peak_fini(struct peak *peak)
{
    free(peak->points);
}
