/* check.h: one attempt of a probe, or one run of a lifecycle hook: tcpSocket, httpGet, grpc, exec
 * or sleep. An httpGet that knap makes up itself may also have a `method` and a JSON `body`. */
#pragma once

#include "node/keeper/keeper.h"
#include "node/spec/probe.h"

struct check;
struct http_loop;
struct tls_context;

/* What the checks of one loop share. */
struct checker {
    uv_loop_t *loop;
    struct http_loop *http;
    struct tls_context *tls; /* made when it is first needed */
};

void checker_init(struct checker *checker, uv_loop_t *loop);
void checker_fini(struct checker *checker);

struct check_target {
    struct keeper_pod *sandbox;
    const json_t *container;
    const json_t *env; /* for $(NAME) in a command */
    const char *ip;
    uint16_t default_port; /* for a handler that names none */
};

/* The port that a Probe or a LifecycleHandler connects to, or 0. */
uint16_t check_port(const json_t *handler, const struct check_target *target);

/* `cause` is a phrase, and NULL for a pass. */
typedef void check_done_fn(void *arg, enum probe_outcome outcome, const char *cause);

/* `done` runs once and never inline. That, or a cancel, ends the handle. */
struct check *check_start(struct checker *checker, const json_t *handler,
                          const struct check_target *target, int64_t timeout_ms,
                          check_done_fn *done, void *arg);
/* Takes NULL. */
void check_cancel(struct check *check);
