/* acme.h: orders of certificates from an ACME server, with the HTTP-01 challenge (RFC 8555).
 *
 * An order runs by itself, except that it waits for its owner to publish the answers to its
 * challenges. A few run at a time and the others wait their turn. With no order nothing is held. */
#pragma once

#include "http/tls.h"
#include "serving/certs/acme_session.h"

#define ACME_CHALLENGE_PATH "/.well-known/acme-challenge/"

struct acme;
struct acme_order;

struct acme *acme_new(uv_loop_t *uv);
/* Takes NULL. Free its orders first. */
void acme_free(struct acme *acme);

enum acme_state {
    ACME_ORDERING,
    ACME_CHALLENGED, /* publish the answers, and call acme_order_proceed */
    ACME_VALIDATING,
    ACME_ISSUED,
    ACME_FAILED,
};

struct acme_progress {
    enum acme_state state;
    /* [{host, token}]. The answer to each is "<token>.<thumbprint>". */
    json_t *challenges;
    char *thumbprint;
    struct tls_identity issued; /* with ACME_ISSUED */
    char *error;                /* with ACME_FAILED */
    int64_t retry_after_ms;     /* with ACME_FAILED: the least wait that the server asks for */
};

/* Takes the contents of `account`, and a reference to `names`, an array of DNS names. `changed` is
 * called, never inline, whenever the state has moved on; it must not free the order. */
struct acme_order *acme_order_new(struct acme *acme, struct acme_account *account, json_t *names,
                                  void (*changed)(void *arg), void *arg);
/* Takes NULL. */
void acme_order_free(struct acme_order *order);

const struct acme_progress *acme_order_progress(const struct acme_order *order);
void acme_order_proceed(struct acme_order *order);
