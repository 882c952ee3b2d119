/* policy.h: where an event goes, and what follows an attempt that fails. No I/O. */
#pragma once

#include "api/delivery.h"
#include "base/slice.h"

struct plane_destination {
    const char *url;      /* absolute; NULL for none */
    const char *ca_certs; /* PEM; NULL for the system's */
};

/* Upstream's senders differ in the details. */
enum plane_dialect {
    PLANE_DIALECT_BROKER,
    /* PingSource and ApiServerSource: retries only 404, 413, 425, 429, 502, 503 and 504. */
    PLANE_DIALECT_ADAPTER,
    /* Counts retries from 1, and gives the answer's kne-X headers to the dead-letter sink. */
    PLANE_DIALECT_KAFKA,
};

struct plane_policy {
    struct delivery_spec spec;
    enum plane_dialect dialect;
    struct plane_destination dead_letter;
};

/* Whether an attempt with this status is worth another. Zero stands for no answer. */
bool policy_retries(const struct plane_policy *policy, int status);

/* The wait before the retry numbered `retry`, from zero. `retry_after` is the answer's header. */
int64_t policy_wait_ms(const struct plane_policy *policy, int32_t retry, int status,
                       struct slice retry_after, int64_t wall_ms);
