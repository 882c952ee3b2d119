/* check.h: one attempt of a probe, or one run of a lifecycle hook: tcpSocket, httpGet, grpc, exec
 * or sleep. An httpGet that knap makes up itself may also have a `method` and a JSON `body`. */
#pragma once

#include <uv.h>

#include "base/err.h"
#include "http/probe/probe.h"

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

/* Runs commands. `start` returns a handle for `cancel`, or NULL. It keeps the time itself, and
 * calls check_exec_done later. */
struct check_exec {
    void *(*start)(void *arg, const json_t *command, int64_t timeout_ms, struct check *check,
                   struct err *err);
    void (*cancel)(void *handle);
};

/* Takes `cause`. A failure without one is a timeout. */
void check_exec_done(struct check *check, enum probe_outcome outcome, char *cause);

struct check_target {
    const json_t *container;
    const char *ip;
    uint16_t default_port;         /* for a handler that names none */
    const struct check_exec *exec; /* NULL if no handler is a command */
    void *exec_arg;
};

/* The number of a port that is given by number or by name, or 0. */
uint16_t container_port(const json_t *container, const json_t *port);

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
