/* family.h: the table of metrics: each row shows tallies under one name. Private to telemetry.
 * Names, labels and bounds are a promise to users, and docs/observability.md lists them. */
#pragma once

#include "telemetry/tally.h"

/* Bits. */
enum family_set {
    FAMILY_1_14 = 1 << 0, /* Knative's names up to 1.18 */
    FAMILY_OTEL = 1 << 1, /* its names since it moved to OpenTelemetry */
    FAMILY_KNAP = 1 << 2,
};

enum family_type {
    FAMILY_COUNTER,
    FAMILY_HISTOGRAM,
    FAMILY_SUMMARY, /* only the sum and the count */
    FAMILY_GAUGE,
};

enum scale_value {
    SCALE_DESIRED,
    SCALE_REQUESTED,
    SCALE_READY,
    SCALE_NOT_READY,
    SCALE_PENDING,
    SCALE_TERMINATING,
    SCALE_PANICKING,
    SCALE_EXCESS_CAPACITY,
    SCALE_CONCURRENCY,
    SCALE_OPEN,
    SCALE_WAITING,
    SCALE_IN_FLIGHT,
    /* Only for revisions that scale by the metric. */
    SCALE_STABLE_CONCURRENCY,
    SCALE_PANIC_CONCURRENCY,
    SCALE_TARGET_CONCURRENCY,
    SCALE_STABLE_RPS,
    SCALE_PANIC_RPS,
    SCALE_TARGET_RPS,
};

struct family {
    const char *name, *help;
    enum family_set set;
    enum family_type type;
    unsigned kinds; /* a bit for each meter_kind */

    enum scale_value value; /* of a gauge */

    enum measure measure;
    bool by_status;
    const char *by_text;   /* the label's name, or NULL */
    const char *constant;  /* more labels, as they are written; or NULL */
    const int64_t *bounds; /* in microseconds, ending with INT64_MAX */
    double unit_us;
};

extern const struct family families[];
extern const size_t family_count;
