#include "eventing/plane/policy.h"

#include <time.h>

/* Far enough to mean never, and near enough to be added to a time. */
#define WAIT_MAX_MS (INT64_C(1) << 44)

bool policy_retries(const struct plane_policy *policy, int status)
{
    if (status == 0 || status == 404 || status == 429)
        return true;
    if (policy->dialect == PLANE_DIALECT_ADAPTER)
        return status == 413 || status == 425 || (status >= 502 && status <= 504);
    return status == 408 || status == 409 || status >= 500;
}

static int64_t backoff_ms(const struct delivery_spec *spec, int64_t n)
{
    if (spec->backoff_policy == BACKOFF_POLICY_UNSET)
        return 0;
    int64_t factor = spec->backoff_policy == BACKOFF_POLICY_LINEAR ? n : INT64_C(1) << MIN(n, 62);
    int64_t ms;
    if (__builtin_mul_overflow(MAX(spec->backoff_delay_ms, 0), factor, &ms))
        return WAIT_MAX_MS;
    return MIN(ms, WAIT_MAX_MS);
}

/* RFC 9110, section 10.2.3: seconds, or a date in one of three forms. Zero for anything else. */
static int64_t retry_after_ms(struct slice value, int64_t wall_ms)
{
    static const char *const forms[] = {"%a, %d %b %Y %H:%M:%S GMT", "%a, %d-%b-%y %H:%M:%S GMT",
                                        "%a %b %e %H:%M:%S %Y"};
    uint64_t seconds;
    char text[48] = "";
    if (slice_to_u64(value, UINT64_MAX, &seconds))
        return (int64_t)MIN(seconds, WAIT_MAX_MS / 1000) * 1000;
    if (value.len && value.len < sizeof text)
        memcpy(text, value.data, value.len);
    for (size_t i = 0; i < countof(forms); i++) {
        struct tm date = {0};
        const char *end = strptime(text, forms[i], &date);
        if (end && !*end)
            return (int64_t)timegm(&date) * 1000 - wall_ms;
    }
    return 0;
}

int64_t policy_wait_ms(const struct plane_policy *policy, int32_t retry, int status,
                       struct slice retry_after, int64_t wall_ms)
{
    const struct delivery_spec *spec = &policy->spec;
    int64_t ms = backoff_ms(spec, (int64_t)retry + (policy->dialect == PLANE_DIALECT_KAFKA));
    if (!spec->retry_after_max_ms || (status != 429 && status != 503))
        return ms;
    int64_t asked_ms = retry_after_ms(retry_after, wall_ms);
    return MAX(ms, MIN(asked_ms, spec->retry_after_max_ms));
}
