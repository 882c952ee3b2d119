#include "serving/certs/acme_session.h"

#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/text.h"
#include "http/client.h"
#include "serving/certs/jws.h"

#define PROBLEM_PREFIX "urn:ietf:params:acme:error:"

enum {
    MAX_STALE_NONCES = 20,
    MAX_REPEATS = 2,
    REPEAT_MS = 1000,
    MAX_REPEAT_MS = 30 * 1000, /* a longer wait is left to the owner's back-off */
    MAX_RETRY_AFTER_S = 7 * 24 * 3600,
    MAX_DETAIL_BYTES = 600,
};

enum step {
    STEP_DIRECTORY,
    STEP_NONCE,
    STEP_ACCOUNT,
    STEP_REQUEST,
};

struct acme_session {
    struct http_client *client;
    const struct acme_account *account;
    struct jws_key *key;
    json_t *directory;
    char *nonce, *account_url;

    char *url;
    json_t *payload;
    unsigned stale_nonces, repeats;
    enum step step;
    struct delay *timer;
    struct http_call *call;

    void (*on_reply)(void *arg, const struct acme_reply *reply);
    void *arg;
};

static void advance(void *arg);

void acme_account_fini(struct acme_account *account)
{
    free(account->directory_url);
    free(account->email);
    free(account->profile);
    free(account->binding_id);
    buf_fini(&account->ca);
    buf_fini(&account->key);
    buf_fini(&account->binding_key);
    *account = (struct acme_account){0};
}

char *acme_problem_text(const json_t *problem)
{
    const char *type = obj_str(problem, "type") ?: "";
    const char *inner = obj_str(json_array_get(obj_get(problem, "subproblems"), 0), "detail");
    return xasprintf("%.*s%s%.*s (%.64s)", MAX_DETAIL_BYTES,
                     obj_str(problem, "detail") ?: "no reason given", inner ? ": " : "",
                     MAX_DETAIL_BYTES, inner ?: "",
                     text_has_prefix(type, PROBLEM_PREFIX) ? type + strlen(PROBLEM_PREFIX) : type);
}

static printf_like(3, 4) void fail(struct acme_session *session, int64_t retry_after_ms,
                                   const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *error = xvasprintf(fmt, args);
    va_end(args);
    session->on_reply(session->arg,
                      &(struct acme_reply){.error = error, .retry_after_ms = retry_after_ms});
}

static char *field_of(const struct http_head *head, const char *name)
{
    struct slice value = head ? http_fields_get(head->fields, slice_of(name)) : SLICE("");
    return value.len ? text_from_bytes(value) : NULL;
}

/* Seconds or a date (RFC 9110, section 10.2.3). */
static int64_t retry_after_ms(const struct http_head *head)
{
    scoped(free_drop) char *text = field_of(head, "Retry-After");
    struct tm date = {0};
    int64_t seconds = 0;
    if (text && !text_to_i64(text, 0, INT32_MAX, &seconds) &&
        strptime(text, "%a, %d %b %Y %T GMT", &date))
        seconds = timegm(&date) - clock_wall_ms() / 1000;
    return MIN(MAX(seconds, 0), MAX_RETRY_AFTER_S) * 1000;
}

static void on_refusal(struct acme_session *session, const struct http_response *response,
                       const json_t *problem)
{
    int status = response->head ? response->head->status : 0;
    int64_t wait_ms = retry_after_ms(response->head);
    bool passing = response->outcome == HTTP_FAILED || status >= 500 || (status == 429 && wait_ms);
    if (text_eq(obj_str(problem, "type"), PROBLEM_PREFIX "badNonce") &&
        session->stale_nonces++ < MAX_STALE_NONCES) {
        advance(session);
    } else if (passing && wait_ms <= MAX_REPEAT_MS && session->repeats++ < MAX_REPEATS) {
        delay_start(session->timer, MAX(wait_ms, REPEAT_MS));
    } else if (response->error) {
        fail(session, 0, "%s", response->error);
    } else if (obj_str(problem, "type")) {
        scoped(free_drop) char *text = acme_problem_text(problem);
        fail(session, wait_ms, "the ACME server says: %s", text);
    } else {
        fail(session, wait_ms, "the ACME server answers with status %d", status);
    }
}

/* Returns what is wrong, or NULL. */
static const char *take_setup(struct acme_session *session, json_t *object, const char *location)
{
    switch (session->step) {
    case STEP_DIRECTORY:
        if (!obj_str(object, "newNonce") || !obj_str(object, "newAccount") ||
            !obj_str(object, "newOrder"))
            return "the issuer's server URL is not that of an ACME directory";
        session->directory = json_incref(object);
        return NULL;
    case STEP_NONCE:
        return session->nonce ? NULL : "the ACME server gives no nonce";
    default:
        session->account_url = xstrdup(location);
        return location ? NULL : "the ACME server gives the account no URL";
    }
}

static void on_response(void *arg, const struct http_response *response)
{
    struct acme_session *session = arg;
    session->call = NULL;
    free(session->nonce);
    session->nonce = field_of(response->head, "Replay-Nonce");
    json_auto_t *object = json_loadb(response->body.data, response->body.len, 0, NULL);
    if (response->error || response->head->status / 100 != 2) {
        on_refusal(session, response, object);
        return;
    }

    scoped(free_drop) char *location = field_of(response->head, "Location");
    if (session->step == STEP_REQUEST) {
        session->on_reply(session->arg, &(struct acme_reply){
                                            .object = object,
                                            .body = response->body,
                                            .location = location,
                                            .retry_after_ms = retry_after_ms(response->head),
                                        });
        return;
    }
    const char *fault = take_setup(session, object, location);
    if (fault)
        fail(session, 0, "%s", fault);
    else
        advance(session);
}

static void send_request(struct acme_session *session, const char *method, const char *url,
                         const json_t *jws)
{
    static const struct http_field fields[] = {
        {SLICE_INIT("User-Agent"), SLICE_INIT("knap/" KNAP_VERSION)},
        {SLICE_INIT("Content-Type"), SLICE_INIT("application/jose+json")},
    };
    if (!text_has_prefix(url, "https://")) {
        fail(session, 0, "the ACME server refers to a URL that is not https");
        return;
    }
    scoped(free_drop) char *body = jws ? obj_dump(jws) : NULL;
    struct http_request request = {
        .method = method,
        .url = url,
        .fields = {fields, jws ? 2 : 1},
        .body = slice_of(body),
        .ca = buf_slice(&session->account->ca),
        .repeatable = true, /* the nonce lets it count only once */
    };
    session->call = http_client_call(session->client, &request, on_response, session);
}

static void send_signed(struct acme_session *session, const char *url, const json_t *payload)
{
    json_auto_t *header = json_pack("{s:s, s:s}", "url", url, "nonce", session->nonce);
    if (session->account_url)
        obj_set_str(header, "kid", session->account_url);
    else
        obj_set(header, "jwk", json_incref(jws_key_jwk(session->key)));
    json_auto_t *jws = jws_sign(session->key, header, payload);
    send_request(session, "POST", url, jws);
}

/* For a key that it knows, the server returns the account that exists (section 7.3.1). */
static void find_account(struct acme_session *session)
{
    const struct acme_account *account = session->account;
    const char *url = obj_str(session->directory, "newAccount");
    json_auto_t *payload = json_pack("{s:b}", "termsOfServiceAgreed", true);
    if (account->email)
        obj_set(payload, "contact", json_pack("[o]", json_sprintf("mailto:%s", account->email)));
    if (account->binding_id) {
        json_auto_t *header = json_pack("{s:s, s:s}", "url", url, "kid", account->binding_id);
        obj_set(payload, "externalAccountBinding",
                jws_sign_hmac(buf_slice(&account->binding_key), header, jws_key_jwk(session->key)));
    }
    send_signed(session, url, payload);
}

static void advance(void *arg)
{
    struct acme_session *session = arg;
    if (!session->directory) {
        session->step = STEP_DIRECTORY;
        send_request(session, "GET", session->account->directory_url, NULL);
    } else if (!session->nonce) {
        session->step = STEP_NONCE;
        send_request(session, "HEAD", obj_str(session->directory, "newNonce"), NULL);
    } else if (!session->account_url) {
        session->step = STEP_ACCOUNT;
        find_account(session);
    } else {
        session->step = STEP_REQUEST;
        send_signed(session, session->url ?: obj_str(session->directory, "newOrder"),
                    session->payload);
    }
}

void acme_session_post(struct acme_session *session, const char *url, json_t *payload,
                       int64_t delay_ms)
{
    free(session->url);
    json_decref(session->payload);
    session->url = xstrdup(url);
    session->payload = payload;
    session->stale_nonces = session->repeats = 0;
    delay_start(session->timer, delay_ms);
}

const char *acme_session_thumbprint(const struct acme_session *session)
{
    return jws_key_thumbprint(session->key);
}

struct acme_session *acme_session_new(uv_loop_t *uv, struct http_client *client,
                                      const struct acme_account *account,
                                      void (*on_reply)(void *arg, const struct acme_reply *reply),
                                      void *arg, struct err *err)
{
    struct jws_key *key = jws_key_new(buf_slice(&account->key), err);
    if (!key)
        return NULL;
    struct acme_session *session = xmalloc(sizeof *session);
    *session = (struct acme_session){
        .client = client,
        .account = account,
        .key = key,
        .timer = delay_new(uv, advance, session),
        .on_reply = on_reply,
        .arg = arg,
    };
    return session;
}

void acme_session_free(struct acme_session *session)
{
    if (!session)
        return;
    http_call_cancel(session->call);
    delay_free(session->timer);
    jws_key_free(session->key);
    json_decref(session->directory);
    json_decref(session->payload);
    free(session->nonce);
    free(session->account_url);
    free(session->url);
    free(session);
}
