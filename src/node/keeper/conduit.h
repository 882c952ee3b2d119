/* conduit.h: a socket on a loop that carries wire messages both ways. */
#pragma once

#include <uv.h>

#include "node/keeper/wire.h"

struct conduit_events {
    /* May move the message out, leaving {0}. */
    void (*message)(void *arg, struct wire *message);
    /* The peer is gone. Called once; what is sent afterwards is dropped. */
    void (*broken)(void *arg);
    /* Stop reading while much waits to be sent. Only one end may, or both could wait for ever. */
    bool pushes_back;
};

/* Takes `socket`. `events` must outlive the conduit, which they may close. */
struct conduit *conduit_open(uv_loop_t *loop, int socket, const struct conduit_events *events,
                             void *arg);

/* Takes the contents of `message`. Never calls back inline. */
void conduit_send(struct conduit *conduit, struct wire *message);

/* Delivers, inline, every message that has arrived, unless the callback closes the conduit. */
void conduit_collect(struct conduit *conduit);

/* Blocks, for a few seconds at most, until all is sent. What arrives meanwhile is dropped. */
void conduit_flush(struct conduit *conduit);

/* Takes NULL. */
void conduit_close(struct conduit *conduit);
