#include "serving/certs/secret.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/encode.h"
#include "http/certificate.h"

enum {
    /* An authority's clock may be ahead of this one. */
    CLOCK_SKEW_MS = 5 * 60 * 1000,
    MAX_WAIT_MS = 12 * 3600 * 1000,
};

static char *text_at(const json_t *secret, const char *key)
{
    struct buf value = {0};
    obj_data_value(secret, key, &value);
    return buf_take(&value);
}

struct tls_identity secret_identity(const json_t *secret)
{
    return (struct tls_identity){text_at(secret, "tls.crt"), text_at(secret, "tls.key")};
}

static struct secret_report with_fault(struct secret_report report, enum secret_verdict verdict,
                                       const char *name, const char *what, const char *detail)
{
    report.verdict = verdict;
    report.fault = xasprintf("Secret \"%s\" %s%s.", name, what, detail);
    return report;
}

struct secret_report secret_examine(const json_t *secret, const char *name, const json_t *names,
                                    int64_t now_ms)
{
    struct secret_report report = {0};
    if (!secret)
        return with_fault(report, SECRET_ABSENT, name, "does not exist", "");
    scoped(err_fini) struct err err = {0};
    scoped(tls_identity_fini) struct tls_identity pem = secret_identity(secret);
    if (!*pem.cert || !*pem.key)
        return with_fault(report, SECRET_BROKEN, name, "has no ",
                          *pem.cert ? "tls.key" : "tls.crt");
    scoped(tls_certificate_drop) struct tls_certificate *certificate =
        tls_certificate_new(slice_of(pem.cert), slice_of(pem.key), &err);
    if (!certificate)
        return with_fault(report, SECRET_BROKEN, name, "is of no use: ", err.message);

    report.not_before_ms = tls_certificate_not_before_ms(certificate);
    report.not_after_ms = tls_certificate_not_after_ms(certificate);
    report.renew_ms = report.not_after_ms - (report.not_after_ms - report.not_before_ms) / 3;
    obj_each(host, names)
        if (!tls_certificate_covers(certificate, json_string_value(host)))
            return with_fault(report, SECRET_OTHER_NAMES, name, "has no certificate for ",
                              json_string_value(host));
    if (now_ms >= report.not_after_ms)
        return with_fault(report, SECRET_EXPIRED, name, "has a certificate that expired at ",
                          time_format(report.not_after_ms).text);
    if (now_ms < report.not_before_ms - CLOCK_SKEW_MS)
        return with_fault(report, SECRET_NOT_YET, name,
                          "has a certificate that is not valid until ",
                          time_format(report.not_before_ms).text);
    return report;
}

void secret_report_fini(struct secret_report *report)
{
    free(report->fault);
    *report = (struct secret_report){0};
}

int64_t secret_report_lasts_ms(const struct secret_report *report, int64_t now_ms)
{
    if (report->verdict == SECRET_NOT_YET)
        return MIN(report->not_before_ms - CLOCK_SKEW_MS - now_ms, MAX_WAIT_MS);
    if (report->verdict != SECRET_GOOD)
        return -1;
    int64_t next_ms = now_ms < report->renew_ms ? report->renew_ms : report->not_after_ms;
    return MIN(next_ms - now_ms, MAX_WAIT_MS);
}

void secret_put(json_t *secret, const char *key, const char *text)
{
    scoped(buf_fini) struct buf encoded = {0};
    base64_encode(&encoded, text, strlen(text));
    json_object_set_new(obj_ensure(secret, "data"), key, json_string(buf_slice(&encoded).data));
}

json_t *secret_new_tls(const char *ns, const char *name, const struct tls_identity *identity,
                       const char *ca)
{
    json_t *secret = obj_new(KIND_SECRET, ns, name);
    obj_set_str(secret, "type", "kubernetes.io/tls");
    secret_put(secret, "tls.crt", identity->cert);
    secret_put(secret, "tls.key", identity->key);
    if (ca)
        secret_put(secret, "ca.crt", ca);
    return secret;
}
