/* successor.h: what passes between a server and the binary that it executes on HUP, both sides.
 *
 * The binary is run twice with the server's own arguments. First comes a trial, in a child, in
 * which it says whether it can take over. Then it takes the server's place, and is given the
 * bequest. */
#pragma once

#include <uv.h>

#include "http/tls.h"
#include "node/keeper/keeper.h"

struct bequest {
    struct keeper_ties ties;
    int relay_fd; /* listens for what remnants relay */
    uint8_t relay_key[TLS_SHARED_KEY_BYTES];
    json_t *remnants; /* as remnants_describe gives them */
};

/* The old side */

/* `binary` is a descriptor. `done` runs once, never inline; `failure` is NULL if it passed. */
struct trial *successor_try(uv_loop_t *loop, int binary, char **argv, const char *data_dir,
                            void (*done)(void *arg, const struct err *failure), void *arg);
void successor_cancel(struct trial *trial); /* takes NULL */

/* Returns only if neither `binary` nor the running one can be executed. */
bool successor_exec(int binary, char **argv, const struct bequest *bequest, struct err *err);

/* The new side */

bool successor_is_on_trial(void);
bool successor_stand_trial(struct err *err);

bool successor_has_bequest(void);
/* Arms the retreat to the old binary. `argv` must last as long as that. */
bool successor_inherit(struct bequest *bequest, char **argv, struct err *err);
