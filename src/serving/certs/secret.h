/* secret.h: Secrets that hold a certificate and its key. No I/O. */
#pragma once

#include "base/json.h"
#include "http/tls.h"

enum secret_verdict {
    SECRET_GOOD,
    SECRET_ABSENT,
    SECRET_BROKEN,      /* malformed, or the key is another certificate's */
    SECRET_OTHER_NAMES, /* it lacks one of the names */
    SECRET_NOT_YET,
    SECRET_EXPIRED,
};

/* Start from {0}. */
struct secret_report {
    enum secret_verdict verdict;
    char *fault; /* unless good: a sentence that names the Secret */
    /* Zero if absent or broken. It is due for renewal after two thirds of its life. */
    int64_t not_before_ms, renew_ms, not_after_ms;
};

/* Whether `secret` (may be NULL), which is called `name`, can serve each of `names` at that time.
 */
struct secret_report secret_examine(const json_t *secret, const char *name, const json_t *names,
                                    int64_t now_ms);
void secret_report_fini(struct secret_report *report);

/* How long the report holds if the Secret stays as it is: at most a few hours, since the wall clock
 * may jump. Negative if only a change of the Secret can alter it. */
int64_t secret_report_lasts_ms(const struct secret_report *report, int64_t now_ms);

/* A Secret of the type kubernetes.io/tls. `ca` may be NULL. */
json_t *secret_new_tls(const char *ns, const char *name, const struct tls_identity *identity,
                       const char *ca);
void secret_put(json_t *secret, const char *key, const char *text);

/* tls.crt and tls.key; each is empty if it is absent. */
struct tls_identity secret_identity(const json_t *secret);
