/* delivery.h: Knative's DeliverySpec, parsed. Admission and the runtime call the same parser. */
#pragma once

#include <jansson.h>

#include "base/err.h"

enum backoff_policy {
    BACKOFF_POLICY_UNSET,
    BACKOFF_POLICY_LINEAR,
    BACKOFF_POLICY_EXPONENTIAL,
};

/* All but the dead-letter sink, which is a Destination. */
struct delivery_spec {
    int32_t retry; /* attempts after the first */
    enum backoff_policy backoff_policy;
    int64_t backoff_delay_ms;
    int64_t timeout_ms;         /* of one attempt; 0 for none */
    int64_t retry_after_max_ms; /* 0: Retry-After is ignored */
    bool structured;            /* format: json */
};

/* Overlays the fields that `delivery` (may be NULL) has on the defaults in *spec. Each bad field is
 * a cause, and keeps its default. */
bool delivery_spec_parse(const json_t *delivery, struct delivery_spec *spec, struct err *err);

/* ISO 8601: "PT0.25S", "P1DT12H". A part of a millisecond is rounded away from zero. */
bool iso_duration_parse(const char *text, int64_t *ms, struct err *err);
