/* certificate.c: keeps a good certificate in the Secret of each Certificate.
 *
 * knap writes only a Secret that is absent, or that still holds what knap put there. Any other is
 * the user's: it is checked and reported on. A certificate is replaced when a third of its life is
 * left, or the names or the issuer change. The back-off after a failure is kept in the status, so
 * that a restart does not spend an authority's rate limits. */
#include "api/config.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "serving/certs/orders.h"
#include "serving/certs/secret.h"
#include "serving/certs/status.h"
#include "serving/reconcilers.h"

/* On a Secret: digests of the certificate that knap wrote, and of its issuer. */
#define ANNOTATION_ISSUED PREFIX_KNAP "issued"
#define ANNOTATION_ISSUER PREFIX_KNAP "issuer"

enum {
    SIGNED_DAYS = 90,
    /* Each wait is four times the last. That makes five tries in the first hour, which is how many
     * failed validations Let's Encrypt allows. */
    FIRST_RETRY_MS = 15 * 1000,
    MAX_RETRY_MS = 6 * 3600 * 1000,
};

/* One pass. */
struct work {
    struct pass *pass;
    struct orders *orders;
    struct conditions set;
    json_t *certificate, *names, *secret;
    const char *secret_name;
    struct secret_report held;
    struct issuer issuer;
    struct jws_digest attempt; /* what is asked for, and of whom */
};

static void work_fini(struct work *work)
{
    json_decref(work->secret);
    secret_report_fini(&work->held);
    issuer_fini(&work->issuer);
}

static struct jws_digest digest_of(const json_t *secret)
{
    return jws_digest(
        slice_of(json_string_value(json_object_get(obj_get(secret, "data"), "tls.crt"))));
}

static bool written_by_knap(const json_t *secret)
{
    return text_eq(obj_annotation(secret, ANNOTATION_ISSUED), digest_of(secret).text);
}

static void examine(struct work *work)
{
    secret_report_fini(&work->held);
    work->held = secret_examine(work->secret, work->secret_name, work->names, work->pass->now_ms);
    obj_set_str(work->certificate, "status.notAfter",
                work->held.not_after_ms ? time_format(work->held.not_after_ms).text : NULL);
    int64_t lasts_ms = secret_report_lasts_ms(&work->held, work->pass->now_ms);
    if (lasts_ms >= 0)
        pass_requeue_after(work->pass, lasts_ms);
}

static void clear_failures(json_t *certificate)
{
    static const char *const keys[] = {NOTE_FAILURES, NOTE_FAILED_ATTEMPT, NOTE_LAST_ERROR,
                                       NOTE_RETRY_AT};
    for (size_t i = 0; i < countof(keys); i++)
        status_set_note(certificate, keys[i], NULL);
}

/* Nothing is to be issued: Ready tells of the Secret. */
static void rest(struct work *work)
{
    orders_forget(work->orders, work->pass, work->certificate);
    clear_failures(work->certificate);
    condition_remove(work->certificate, CONDITION_RENEWING);
    if (work->held.verdict == SECRET_GOOD)
        conditions_mark_true(&work->set, CONDITION_READY);
    else
        conditions_mark_false(&work->set, CONDITION_READY,
                              work->held.verdict == SECRET_EXPIRED ? REASON_EXPIRED
                                                                   : REASON_SECRET_INVALID,
                              "%s Mend it, or delete it to have one issued.", work->held.fault);
}

/* A new certificate is on its way (Unknown) or is not (False), for that reason. */
static void mark_wanting(struct work *work, enum condition_status status, const char *reason,
                         const char *cause)
{
    bool good = work->held.verdict == SECRET_GOOD;
    scoped(free_drop) char *message = xasprintf(
        "%s: %s.", status == CONDITION_FALSE ? "Cannot issue a certificate" : "Issuing", cause);
    if (good) {
        conditions_mark_true(&work->set, CONDITION_READY);
        conditions_mark(&work->set, CONDITION_RENEWING,
                        status == CONDITION_FALSE ? CONDITION_FALSE : CONDITION_TRUE, reason,
                        message);
        return;
    }
    condition_remove(work->certificate, CONDITION_RENEWING);
    if (work->held.verdict == SECRET_EXPIRED)
        conditions_mark_false(&work->set, CONDITION_READY, REASON_EXPIRED, "%s %s",
                              work->held.fault, message);
    else
        conditions_mark(&work->set, CONDITION_READY, status, reason, message);
}

static bool backs_off(struct work *work)
{
    int64_t retry_ms;
    if (!time_parse(status_note(work->certificate, NOTE_RETRY_AT), &retry_ms) ||
        retry_ms <= work->pass->now_ms)
        return false;
    scoped(free_drop) char *cause = xasprintf("%s. The next try is at %s",
                                              status_note(work->certificate, NOTE_LAST_ERROR) ?: "",
                                              time_format(retry_ms).text);
    mark_wanting(work, CONDITION_FALSE, "IssueFailed", cause);
    pass_requeue_after(work->pass, retry_ms - work->pass->now_ms);
    return true;
}

static void fail(struct work *work, const char *error, int64_t least_wait_ms)
{
    json_t *certificate = work->certificate;
    int64_t failures = 0, wait_ms = FIRST_RETRY_MS;
    text_to_i64(status_note(certificate, NOTE_FAILURES), 0, INT32_MAX, &failures);
    for (int64_t i = 0; i < failures && wait_ms < MAX_RETRY_MS; i++)
        wait_ms = MIN(wait_ms * 4, MAX_RETRY_MS);
    scoped(free_drop) char *count = xasprintf("%lld", (long long)failures + 1);
    status_set_note(certificate, NOTE_FAILURES, count);
    status_set_note(certificate, NOTE_FAILED_ATTEMPT, work->attempt.text);
    status_set_note(certificate, NOTE_LAST_ERROR, error);
    status_set_note(certificate, NOTE_RETRY_AT,
                    time_format(work->pass->now_ms + MAX(wait_ms, least_wait_ms)).text);
    pass_event(work->pass, certificate, "Warning", "IssueFailed", "%s", error);
    orders_forget(work->orders, work->pass, certificate);
    backs_off(work);
}

static bool due(const struct work *work)
{
    return work->held.verdict != SECRET_GOOD || work->pass->now_ms >= work->held.renew_ms;
}

/* An error leaves a finished order in place, so the next pass stores the same certificate. */
static bool store(struct work *work, const struct tls_identity *issued, struct err *err)
{
    struct pass *pass = work->pass;
    json_auto_t *want =
        secret_new_tls(pass->ns, work->secret_name, issued, work->issuer.authority.cert);
    scoped(secret_report_fini) struct secret_report fresh =
        secret_examine(want, work->secret_name, work->names, pass->now_ms);
    if (fresh.verdict != SECRET_GOOD) {
        scoped(free_drop) char *error =
            xasprintf("with what the issuer gave, %.*s", (int)strlen(fresh.fault) - 1, fresh.fault);
        fail(work, error, 0);
        return true;
    }
    obj_set_annotation(want, ANNOTATION_ISSUED, digest_of(want).text);
    obj_set_annotation(want, ANNOTATION_ISSUER, work->issuer.origin.text);
    json_t *stored = pass_apply_child(pass, work->certificate, KIND_SECRET, want, NULL, err);
    if (!stored) {
        mark_wanting(work, CONDITION_FALSE, "SecretRefused", err->message);
        return false;
    }
    json_decref(work->secret);
    work->secret = stored;
    examine(work);
    pass_event(pass, work->certificate, "Normal", "Issued", "The certificate is valid until %s.",
               time_format(work->held.not_after_ms).text);
    if (due(work)) /* or it would be issued again without a pause */
        fail(work, "the issuer gives certificates that are already due for renewal", 0);
    else
        rest(work);
    return true;
}

static bool sign(struct work *work, struct err *err)
{
    scoped(free_drop) const char **names = obj_strings(work->names);
    scoped(tls_identity_fini) struct tls_identity issued = {0};
    scoped(err_fini) struct err fault = {0};
    orders_forget(work->orders, work->pass, work->certificate);
    if (tls_make_server_at(&work->issuer.authority, names, work->pass->now_ms, SIGNED_DAYS, &issued,
                           &fault))
        return store(work, &issued, err);
    fail(work, fault.message, 0);
    return true;
}

static bool order(struct work *work, struct err *err)
{
    scoped(err_fini) struct err hindrance = {0};
    const struct acme_progress *progress = orders_follow(
        work->orders, work->pass, work->certificate, &work->issuer, work->attempt.text, &hindrance);
    if (!progress && hindrance.code == ERR_UNSUPPORTED)
        mark_wanting(work, CONDITION_FALSE, REASON_WILDCARD_NEEDS_SECRET, hindrance.message);
    else if (!progress)
        mark_wanting(work, CONDITION_UNKNOWN, "HostNotServed", hindrance.message);
    else if (progress->state == ACME_ISSUED)
        return store(work, &progress->issued, err);
    else if (progress->state == ACME_FAILED)
        fail(work, progress->error, progress->retry_after_ms);
    else
        mark_wanting(work, CONDITION_UNKNOWN, "Ordering", "the ACME order is under way");
    return true;
}

/* Once the user has replaced the certificate, the Secret must not go with its former owner. */
static bool release(struct work *work, struct err *err)
{
    if (!obj_controlled_by(work->secret, work->certificate) ||
        !obj_annotation(work->secret, ANNOTATION_ISSUED))
        return true;
    obj_set(work->secret, "metadata.ownerReferences", NULL);
    obj_set_annotation(work->secret, ANNOTATION_ISSUED, NULL);
    obj_set_annotation(work->secret, ANNOTATION_ISSUER, NULL);
    json_auto_t *stored = cluster_update(work->pass->cluster, KIND_SECRET, work->secret, NULL, err);
    return stored != NULL;
}

static void name_attempt(struct work *work)
{
    scoped(buf_fini) struct buf all = {0};
    buf_printf(&all, "%s %s ", obj_uid(work->certificate), work->issuer.settings.text);
    obj_write(&all, work->names);
    work->attempt = jws_digest(buf_slice(&all));
    if (!text_eq(status_note(work->certificate, NOTE_FAILED_ATTEMPT), work->attempt.text))
        clear_failures(work->certificate);
}

static bool reconcile(struct pass *pass, json_t *certificate, struct err *err)
{
    const struct serving *serving = pass->context;
    scoped(work_fini) struct work work = {
        .pass = pass,
        .orders = serving->orders,
        .set = {certificate, NULL, pass->now_ms},
        .certificate = certificate,
        .names = obj_get(certificate, "spec.dnsNames"),
        .secret_name = obj_str(certificate, "spec.secretName"),
    };
    work.secret = pass_get(pass, KIND_SECRET, pass->ns, work.secret_name);
    examine(&work);
    if (work.secret && !written_by_knap(work.secret)) {
        rest(&work);
        return release(&work, err);
    }

    scoped(err_fini) struct err fault = {0};
    if (!issuer_load(pass, &work.issuer, &fault)) {
        orders_forget(work.orders, pass, certificate);
        mark_wanting(&work, CONDITION_FALSE, "IssuerNotReady", fault.message);
        return true;
    }
    if (!due(&work) &&
        text_eq(obj_annotation(work.secret, ANNOTATION_ISSUER), work.issuer.origin.text)) {
        rest(&work);
        return true;
    }
    name_attempt(&work);
    if (backs_off(&work))
        return true;
    return work.issuer.authority.cert ? sign(&work, err) : order(&work, err);
}

static void gone(struct pass *pass)
{
    orders_forget(((struct serving *)pass->context)->orders, pass, NULL);
}

const struct controller_type certificate_controller = {
    .name = "certificate",
    .kind = KIND_CERTIFICATE,
    .reconcile = reconcile,
    .gone = gone,
    .conditions = true,
    .resync_on_config = true,
};
