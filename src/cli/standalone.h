/* standalone.h: the parts of standalone mode, and the wires between them. For the control loop. */
#pragma once

#include <uv.h>

#include "base/address.h"

struct bequest;
struct keeper;
struct standalone;

struct listener {
    union address address;
    int fd;
};

struct standalone_options {
    struct keeper *keeper;
    struct listener public, internal, api;
    struct listener tls, metrics; /* fd is -1 for one that is off */
    unsigned workers;
    const struct bequest *bequest; /* after an upgrade; takes its relay and its remnants */
};

/* Starts every part, and then writes the kubeconfig. */
struct standalone *standalone_new(uv_loop_t *loop, const struct standalone_options *options,
                                  struct err *err);

/* Lets requests finish for up to `drain_ms`, stops the pods and calls `done`. */
void standalone_stop(struct standalone *s, int64_t drain_ms, void (*done)(void *), void *arg);

/* Takes NULL. May also cut a stop short. Run the loop afterwards to release its handles. */
void standalone_free(struct standalone *s);
