/* The course of an order (RFC 8555, section 7.4), with the handler of each reply:
 *
 *     newOrder                         on_created
 *     each authorization               on_authorization, which collects the challenges
 *     (the owner publishes them)
 *     each challenge                   on_accepted
 *     the order, until it is ready     on_order
 *     finalize, and the order again    on_order
 *     the certificate                  on_certificate
 *
 * An invalid order does not say why, so its authorizations are read again: on_verdict. */
#include "serving/certs/acme.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "base/list.h"
#include "base/text.h"
#include "http/client.h"
#include "serving/certs/jws.h"

#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

enum {
    MAX_RUNNING = 4,
    MAX_TOKEN = 256,
    DEADLINE_MINUTES = 5,
    FIRST_POLL_MS = 200,
    MAX_POLL_MS = 5000,
};

struct acme {
    uv_loop_t *uv;
    struct http_loop *loop;
    struct http_client *client;
    struct list waiting;
    size_t running;
};

typedef void reply_handler(struct acme_order *order, const struct acme_reply *reply);

struct acme_order {
    struct acme *acme;
    struct list link;
    struct acme_account account;
    json_t *names;
    struct acme_progress progress;
    void (*changed)(void *arg);
    void *arg;

    bool running;
    struct delay *timer; /* its start, and then its deadline */
    struct acme_session *session;
    reply_handler *handler;
    char *url;
    json_t *authorizations;
    size_t index; /* of the authorization or the challenge in hand */
    int64_t poll_ms;
};

static reply_handler on_created, on_authorization, on_accepted, on_order, on_verdict,
    on_certificate;

static void run_waiting(struct acme *acme)
{
    struct acme_order *order;
    while (acme->running < MAX_RUNNING &&
           (order = list_first(&acme->waiting, struct acme_order, link))) {
        list_remove(&order->link);
        order->running = true;
        acme->running++;
        delay_start(order->timer, 0);
    }
    if (acme->running == 0) {
        http_client_free(take(acme->client));
        http_loop_free(take(acme->loop));
    }
}

static void stop(struct acme_order *order)
{
    list_remove(&order->link);
    delay_stop(order->timer);
    acme_session_free(take(order->session));
    order->acme->running -= order->running;
    order->running = false;
    run_waiting(order->acme);
}

static void reach(struct acme_order *order, enum acme_state state)
{
    order->progress.state = state;
    if (state == ACME_ISSUED || state == ACME_FAILED)
        stop(order);
    order->changed(order->arg);
}

static printf_like(2, 3) void fail(struct acme_order *order, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    order->progress.error = xvasprintf(fmt, args);
    va_end(args);
    reach(order, ACME_FAILED);
}

/* Takes `payload`. */
static void post(struct acme_order *order, const char *url, json_t *payload, reply_handler *handler)
{
    order->handler = handler;
    acme_session_post(order->session, url ?: "", payload, 0);
}

static void poll_order(struct acme_order *order, int64_t asked_ms)
{
    order->handler = on_order;
    acme_session_post(order->session, order->url, NULL, MAX(asked_ms, order->poll_ms));
    order->poll_ms = MIN(MAX(order->poll_ms * 2, FIRST_POLL_MS), MAX_POLL_MS);
}

/* False after the last. */
static bool read_authorization(struct acme_order *order, reply_handler *handler)
{
    const json_t *url = json_array_get(order->authorizations, order->index++);
    if (url)
        post(order, json_string_value(url), NULL, handler);
    return url;
}

static void on_created(struct acme_order *order, const struct acme_reply *reply)
{
    order->url = xstrdup(reply->location);
    order->authorizations = json_incref(obj_get(reply->object, "authorizations"));
    if (!order->url || json_array_size(order->authorizations) > json_array_size(order->names))
        fail(order, "the ACME server answers with a malformed order");
    else if (!read_authorization(order, on_authorization))
        on_order(order, reply);
}

/* The host and the token go into a URL and an answer, so neither is taken on trust. */
static bool add_challenge(struct acme_order *order, const json_t *authorization)
{
    const char *host = obj_str(authorization, "identifier.value") ?: "";
    const json_t *challenge = obj_find(obj_get(authorization, "challenges"), "type", "http-01");
    const char *token = obj_str(challenge, "token") ?: "";
    size_t len = strlen(token);
    if (!obj_find(order->names, "", host) || !obj_str(challenge, "url") || len == 0 ||
        len > MAX_TOKEN || strspn(token, TOKEN_CHARACTERS) != len)
        return false;
    json_array_append_new(order->progress.challenges,
                          json_pack("{s:s, s:s, s:O, s:O*}", "host", host, "token", token, "url",
                                    obj_get(challenge, "url"), "status",
                                    obj_get(challenge, "status")));
    return true;
}

static void on_authorization(struct acme_order *order, const struct acme_reply *reply)
{
    if (text_eq(obj_str(reply->object, "status"), "pending") &&
        !add_challenge(order, reply->object))
        fail(order, "the ACME server offers no usable HTTP-01 challenge");
    else if (read_authorization(order, on_authorization))
        return;
    else if (json_array_size(order->progress.challenges))
        reach(order, ACME_CHALLENGED);
    else
        poll_order(order, 0);
}

/* A challenge may be under way already, from an order that a restart cut short. */
static void on_accepted(struct acme_order *order, const struct acme_reply *reply)
{
    const json_t *challenge;
    do
        challenge = json_array_get(order->progress.challenges, order->index++);
    while (challenge && !text_eq(obj_str(challenge, "status"), "pending"));
    if (challenge) {
        post(order, obj_str(challenge, "url"), json_object(), on_accepted);
    } else {
        order->poll_ms = FIRST_POLL_MS;
        poll_order(order, reply->retry_after_ms);
    }
}

void acme_order_proceed(struct acme_order *order)
{
    if (order->progress.state != ACME_CHALLENGED)
        return;
    order->progress.state = ACME_VALIDATING;
    order->index = 0;
    on_accepted(order, &(struct acme_reply){0});
}

static void finalize(struct acme_order *order, const char *url)
{
    scoped(free_drop) const char **names = obj_strings(order->names);
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf request = {0};
    order->progress.issued.key = tls_make_key(&err);
    if (!order->progress.issued.key ||
        !tls_make_request(order->progress.issued.key, names, &request, &err)) {
        fail(order, "%s", err.message);
        return;
    }
    order->poll_ms = FIRST_POLL_MS;
    post(order, url, json_pack("{s:o}", "csr", jws_base64(buf_slice(&request))), on_order);
}

static void on_order(struct acme_order *order, const struct acme_reply *reply)
{
    const char *status = obj_str(reply->object, "status");
    bool finalized = order->progress.issued.key;
    if (text_eq(status, "ready") && !finalized) {
        finalize(order, obj_str(reply->object, "finalize"));
    } else if (text_eq(status, "valid") && finalized) {
        post(order, obj_str(reply->object, "certificate"), NULL, on_certificate);
    } else if (text_in(status, (const char *[]){"pending", "ready", "processing", NULL})) {
        poll_order(order, reply->retry_after_ms);
    } else if (finalized && obj_get(reply->object, "error")) {
        scoped(free_drop) char *text = acme_problem_text(obj_get(reply->object, "error"));
        fail(order, "the ACME server did not issue it: %s", text);
    } else {
        order->index = 0;
        on_verdict(order, &(struct acme_reply){0});
    }
}

static void on_verdict(struct acme_order *order, const struct acme_reply *reply)
{
    obj_each(challenge, obj_get(reply->object, "challenges")) {
        if (!obj_get(challenge, "error"))
            continue;
        scoped(free_drop) char *text = acme_problem_text(obj_get(challenge, "error"));
        fail(order, "the ACME server could not validate %.253s: %s",
             obj_str(reply->object, "identifier.value") ?: "the host", text);
        return;
    }
    if (!read_authorization(order, on_verdict))
        fail(order, "the ACME server gave the order up without a reason");
}

static void on_certificate(struct acme_order *order, const struct acme_reply *reply)
{
    order->progress.issued.cert = slice_dup(reply->body);
    reach(order, ACME_ISSUED);
}

static void on_reply(void *arg, const struct acme_reply *reply)
{
    struct acme_order *order = arg;
    if (reply->error) {
        order->progress.retry_after_ms = reply->retry_after_ms;
        fail(order, "%s", reply->error);
    } else {
        order->handler(order, reply);
    }
}

static void begin(struct acme_order *order)
{
    struct acme *acme = order->acme;
    if (!acme->client) {
        acme->loop = http_loop_new(acme->uv);
        acme->client = http_client_new(acme->loop);
    }
    scoped(err_fini) struct err err = {0};
    order->session =
        acme_session_new(acme->uv, acme->client, &order->account, on_reply, order, &err);
    if (!order->session) {
        fail(order, "cannot use the ACME account: %s", err.message);
        return;
    }
    order->progress.thumbprint = xstrdup(acme_session_thumbprint(order->session));
    delay_start(order->timer, (int64_t)DEADLINE_MINUTES * 60 * 1000);

    json_t *payload = json_pack("{s:s*}", "profile", order->account.profile);
    obj_each(name, order->names)
        json_array_append_new(obj_ensure_array(payload, "identifiers"),
                              json_pack("{s:s, s:O}", "type", "dns", "value", name));
    order->handler = on_created;
    acme_session_post(order->session, NULL, payload, 0);
}

static void on_timer(void *arg)
{
    struct acme_order *order = arg;
    if (!order->session)
        begin(order);
    else
        fail(order, "%s within %d minutes",
             order->progress.state == ACME_CHALLENGED ? "the gateway did not take up the challenge"
                                                      : "the ACME server did not finish the order",
             DEADLINE_MINUTES);
}

struct acme_order *acme_order_new(struct acme *acme, struct acme_account *account, json_t *names,
                                  void (*changed)(void *arg), void *arg)
{
    struct acme_order *order = xmalloc(sizeof *order);
    *order = (struct acme_order){
        .acme = acme,
        .account = *account,
        .names = json_incref(names),
        .progress.challenges = json_array(),
        .changed = changed,
        .arg = arg,
        .timer = delay_new(acme->uv, on_timer, order),
    };
    *account = (struct acme_account){0};
    list_push_back(&acme->waiting, &order->link);
    run_waiting(acme);
    return order;
}

void acme_order_free(struct acme_order *order)
{
    if (!order)
        return;
    stop(order);
    delay_free(order->timer);
    acme_account_fini(&order->account);
    json_decref(order->names);
    json_decref(order->authorizations);
    json_decref(order->progress.challenges);
    tls_identity_fini(&order->progress.issued);
    free(order->progress.thumbprint);
    free(order->progress.error);
    free(order->url);
    free(order);
}

const struct acme_progress *acme_order_progress(const struct acme_order *order)
{
    return &order->progress;
}

struct acme *acme_new(uv_loop_t *uv)
{
    struct acme *acme = xcalloc(1, sizeof *acme);
    acme->uv = uv;
    list_init(&acme->waiting);
    return acme;
}

void acme_free(struct acme *acme)
{
    free(acme);
}
