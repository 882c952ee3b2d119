/* protocol.h: all that the server may ask of the keeper, and what comes back. No I/O. */
#pragma once

#include "node/keeper/cgroup.h"
#include "node/keeper/keeper.h"
#include "node/keeper/wire.h"

enum {
    /* A keeper outlives its server, and may meet one of another release. Raise this with any change
     * to a message, to its meaning, or to the notes. */
    KEEPER_PROTOCOL = 1
};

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
    KEEPER_PREPARE,         /* pod, container */
    KEEPER_NOTE,            /* pod, number (an enum keeper_note), data; it has no answer */
    /* These three, like KEEPER_PUBLISH, are for the control socket: see door.h. */
    KEEPER_ATTACH,      /* name: the server's binary */
    KEEPER_OPEN_BINARY, /* the answer has one descriptor */
    KEEPER_STOP,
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

/* What a server that connects hears first. Its form must never change. */
struct keeper_hello {
    uint32_t protocol;
    const char *settings; /* those of the options that hold for a keeper's whole life */
};

void wire_hello(struct wire *wire, struct keeper_hello *hello);

/* The greeting: the fields that only the keeper knows. Of a listener it carries only whether there
 * is one. What is read into `cgroups` is allocated. */
void wire_info(struct wire *wire, struct keeper_info *info, struct cgroup_tree *cgroups);

/* A new socket for requests begins with one for each pod, and then one with only `last_call`. */
struct keeper_survey {
    struct slice facts, notes[KEEPER_NOTES]; /* JSON */
    uint64_t last_call;
};

void wire_survey(struct wire *wire, struct keeper_survey *survey);

/* Whether the fields that the verb uses are safe to act on. */
bool keeper_request_check(const struct keeper_request *request, struct err *err);

bool keeper_containers_equal(const struct keeper_container_spec *a,
                             const struct keeper_container_spec *b);

/* The 64 hex digits of a well-formed diff ID, or NULL. */
const char *keeper_layer_name(const char *diff_id);
