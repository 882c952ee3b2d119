/* wire.h: one message between two of knap's processes, over a Unix stream socket.
 *
 * Each wire_ field function works both ways: it appends its field to a message that is being
 * written, and fills it from one that was received. So one function describes a structure, and the
 * two ends cannot disagree. What is read is valid until wire_fini. Reading past the end or a
 * malformed field gives zeros and sets `bad`. */
#pragma once

#include "base/buf.h"

enum {
    WIRE_MAX_BYTES = 16 << 20,
    WIRE_MAX_FDS = 11,
};

/* Start from {0}. */
struct wire {
    uint32_t header; /* the size of the body */
    size_t moved;    /* how much of the header and the body was sent or received */
    struct buf body;
    bool reading, bad;
    size_t cursor;
    struct buf arrays;     /* pointers to what reading allocated */
    int fds[WIRE_MAX_FDS]; /* owned; take_fd() those that you keep */
    size_t fd_count;
};

void wire_fini(struct wire *wire);

/* Takes `fd`. */
void wire_add_fd(struct wire *wire, int fd);

/* A value of which every bit pattern is valid, such as an integer. */
void wire_raw(struct wire *wire, void *value, size_t size);
#define wire_value(wire, pointer) wire_raw(wire, pointer, sizeof *(pointer))

void wire_bool(struct wire *wire, bool *value);
void wire_slice(struct wire *wire, struct slice *value);
/* May be NULL. */
void wire_text(struct wire *wire, const char **text);
/* A list that ends with NULL. One that was read is never NULL itself. */
void wire_texts(struct wire *wire, const char *const **list);

/* Carries *count, and returns the array whose items the caller then visits: `items` when writing,
 * a new one when reading. */
void *wire_array(struct wire *wire, const void *items, size_t *count, size_t item_size);

enum wire_progress {
    WIRE_DONE,
    WIRE_AGAIN,  /* only on a non-blocking socket: call again when it is ready */
    WIRE_BROKEN, /* the peer is gone or does not keep to the format */
};

enum wire_progress wire_send(struct wire *wire, int socket);
enum wire_progress wire_receive(struct wire *wire, int socket);
