/* protocol.h: all that the server may ask of the keeper, and what comes back. No I/O. */
#pragma once

#include "node/keeper/keeper.h"
#include "node/keeper/wire.h"

/* Each names the fields of the request that it uses. */
enum keeper_verb {
    KEEPER_PUBLISH,         /* data */
    KEEPER_UNPACK,          /* name, and one descriptor */
    KEEPER_PRUNE,           /* list */
    KEEPER_REMOVE_CLAIM,    /* name */
    KEEPER_LISTEN,          /* address; the answer has one descriptor */
    KEEPER_CREATE_POD,      /* pod_spec; the answer has an address */
    KEEPER_REMOVE_POD,      /* pod */
    KEEPER_UPDATE_VOLUME,   /* pod, volume */
    KEEPER_LIST_PORTS,      /* pod; the answer's data is an array of struct keeper_port */
    KEEPER_EXPOSE_LOOPBACK, /* pod, number */
    KEEPER_START,           /* pod, container; the answer's number is the pid */
    KEEPER_SIGNAL,          /* pod, name, number */
    KEEPER_EXEC,            /* pod, name, list, number; the answer has number, killed and text */
    KEEPER_SESSION,         /* pod, name, list, number (1: a terminal); answered with descriptors */
    KEEPER_FREEZE,          /* pod */
    KEEPER_RECLAIM,         /* pod */
    KEEPER_THAW,            /* pod */
    KEEPER_VERB_COUNT,
};

struct keeper_request {
    uint32_t verb;
    uint64_t call; /* the answer repeats it */
    uint64_t pod;  /* the call that created it */
    const char *name;
    const char *const *list;
    int64_t number;
    struct slice data;
    union address address;
    struct keeper_volume volume;
    struct keeper_pod_spec pod_spec;
    struct keeper_container_spec container;
};

/* Every request gets one. So does the end of a container: then `exited` is its name, and `call` the
 * one that created its pod. */
struct keeper_answer {
    uint64_t call;
    uint32_t error; /* an enum err_code, with the message in `text` */
    const char *text, *exited;
    int32_t number, signal;
    bool killed; /* for want of memory, or of time */
    struct slice data;
    union address address;
};

void wire_request(struct wire *wire, struct keeper_request *request);
void wire_answer(struct wire *wire, struct keeper_answer *answer);
void wire_error(struct wire *wire, struct err *err);

/* The fields that only the keeper knows. */
void wire_info(struct wire *wire, struct keeper_info *info);

/* Whether the fields that the verb uses are safe to act on. */
bool keeper_request_check(const struct keeper_request *request, struct err *err);

/* The 64 hex digits of a well-formed diff ID, or NULL. */
const char *keeper_layer_name(const char *diff_id);
