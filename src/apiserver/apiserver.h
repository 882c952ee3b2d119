/* apiserver.h: the Kubernetes-compatible API of standalone mode. For the control loop. */
#pragma once

#include <jansson.h>

#include "base/address.h"
#include "base/command.h"
#include "base/slice.h"

struct access;
struct api_request;
struct apiserver;
struct cluster;
struct image_store;

struct apiserver_log_query {
    const char *container; /* NULL: the default one */
    bool follow, previous, timestamps;
    bool gone;                                      /* the pod need not exist any more */
    int64_t tail_lines, since_wall_ms, limit_bytes; /* negative: not set */
};

/* Where pods' logs come from. `read` gives the next piece, an empty one if there is none now, and
 * false at the end. After an empty piece `on_more` is called, never inline, when that changes. */
struct apiserver_logs {
    void *(*open)(void *arg, const char *ns, const char *pod,
                  const struct apiserver_log_query *query, void (*on_more)(void *),
                  void *on_more_arg, struct err *err);
    bool (*read)(void *log, struct slice *piece);
    void (*close)(void *log);
    /* A new array of the kept logs of pods that have gone, each with its pod's `labels`. */
    json_t *(*list_gone)(void *arg, const char *ns);
    void *arg;
};

/* How commands start in pods. `started` is called once, never inline, or never after `cancel`. */
struct apiserver_exec {
    void *(*start)(void *arg, const json_t *pod, const struct command_spec *spec,
                   command_started_fn *started, void *started_arg, struct err *err);
    void (*cancel)(void *starting);
    void *arg;
};

/* The extension that a link to the console opens. */
#define API_CONSOLE_PATH "/knap/v1/console"

/* Paths that another part serves. `handle` gets each authenticated request for `path` or for a path
 * below it. It must ask api_authorize before it acts: apiserver/request.h has the rest. */
struct apiserver_extension {
    const char *path; /* such as "/knap/v1/events" */
    void (*handle)(void *arg, struct api_request *request);
};

struct apiserver_options {
    struct cluster *cluster;
    struct image_store *images;
    struct apiserver_logs logs;
    struct apiserver_exec exec;
    void (*on_images_changed)(void *arg); /* one was imported or removed */
    /* Gets the administrator's kubeconfig at the start, and again with each new token. */
    bool (*publish_kubeconfig)(void *arg, struct slice text, struct err *err);
    const struct apiserver_extension *extensions; /* kept; ends with a row of zeros */
    void *arg;                                    /* for those three */
    /* Optional: decides in place of the cluster's own roles. Gets `arg` too. */
    bool (*check)(void *arg, const json_t *user, const struct access *access, struct err *err);
    /* Finds a file of the console's page. */
    bool (*find_page)(const char *name, const char **type, struct slice *bytes);
    int fd;                /* listening; the server uses its own duplicate */
    union address address; /* that it is bound to */
    /* Keeps the authority and the token, so that a kubeconfig outlasts restarts. */
    const char *state_dir;
};

struct apiserver *apiserver_new(const struct apiserver_options *options, struct err *err);

/* Takes NULL. Cuts the requests that are still open. */
void apiserver_free(struct apiserver *server);

/* As http_server_shed. */
void apiserver_shed(struct apiserver *server, void (*done)(void *arg), void *arg);
/* Whether a call is open that will end by itself, which a watch, a log or a session need not. */
bool apiserver_is_busy(const struct apiserver *server);
