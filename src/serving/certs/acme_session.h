/* acme_session.h: signed requests to one ACME server (RFC 8555), one at a time.
 *
 * A session reads the directory, finds or creates the account and keeps a nonce, each when a
 * request first needs it. It repeats a request that met a stale nonce or a passing failure a few
 * times. */
#pragma once

#include <uv.h>

#include "base/json.h"

struct http_client;
struct acme_session;

/* Start from {0}. */
struct acme_account {
    char *directory_url, *email, *profile; /* the last two may be NULL */
    struct buf ca, key;                    /* PEM; `ca` may be empty */
    char *binding_id;                      /* of an external account, or NULL */
    struct buf binding_key;
};

void acme_account_fini(struct acme_account *account);

/* Lasts for the callback. */
struct acme_reply {
    const char *error; /* NULL on success; otherwise only retry_after_ms is set */
    json_t *object;    /* NULL unless the body is JSON */
    struct slice body;
    const char *location;   /* may be NULL */
    int64_t retry_after_ms; /* 0 if the server did not say */
};

/* `client` and `account` must outlive it. `on_reply` may post again, or free the session. */
struct acme_session *acme_session_new(uv_loop_t *uv, struct http_client *client,
                                      const struct acme_account *account,
                                      void (*on_reply)(void *arg, const struct acme_reply *reply),
                                      void *arg, struct err *err);
/* Takes NULL. */
void acme_session_free(struct acme_session *session);

/* Sends `payload` (taken; NULL for POST-as-GET) after `delay_ms`. A NULL `url` is newOrder's. */
void acme_session_post(struct acme_session *session, const char *url, json_t *payload,
                       int64_t delay_ms);

/* What follows a token in the answer to its challenge. */
const char *acme_session_thumbprint(const struct acme_session *session);

/* A problem document (RFC 8555, section 6.7) as bounded text. The caller frees it. */
char *acme_problem_text(const json_t *problem);
