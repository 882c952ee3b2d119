/* station.h: the plane's part of one gateway loop. For that loop's thread, unless a comment says
 * otherwise. Private to this folder. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/map.h"
#include "eventing/plane/host.h"

/* The entrances by key. The control loop changes it, and a station copies it when it has changed,
 * so that a request takes no lock. */
struct directory {
    pthread_mutex_t lock;
    struct map entrances;
    _Atomic uint64_t version; /* zero until Eventing is used */
    struct eventlog *log;     /* set once, before the first topic enters */
};

/* Something that must be ended when its station stops. */
struct lodger {
    struct list link;
    void (*drain)(struct lodger *lodger); /* may be NULL */
    void (*stop)(struct lodger *lodger);  /* must remove it from the list */
};

struct station {
    _Atomic unsigned refs;
    struct plane_host host;
    struct directory *directory;
    int64_t born_ms; /* monotonic */

    /* `loop` and `stopped` are written under the lock. */
    pthread_mutex_t lock;
    pthread_cond_t started;
    struct gateway_loop *loop;
    bool stopped;

    uv_loop_t *uv;
    struct http_loop *http;
    struct eventlog_port *port;
    struct http_client *client;
    struct map entrances;
    uint64_t version;

    struct list lodgers;
    size_t body_bytes; /* of the requests that are being read */
    size_t arriving;   /* requests that have no answer yet */
    size_t busy;       /* deliveries that a drain waits for */
    bool draining;
    void (*drained)(void *arg);
    void *drained_arg;
};

/* These four are safe on any thread. A post waits for the station to start, and fails once it has
 * stopped. One that succeeds runs, but perhaps after the stop. */
struct station *station_new(const struct plane_host *host, struct directory *directory);
struct station *station_ref(struct station *station);
void station_unref(struct station *station);
bool station_post(struct station *station, void (*run)(void *arg), void *arg);

/* Up to date, and valid until the next call. */
const struct map *station_entrances(struct station *station);

/* Each is made on first use. The port is NULL while there is no log. */
struct eventlog_port *station_port(struct station *station);
struct http_client *station_client(struct station *station);

/* Takes one off `busy`. */
void station_relax(struct station *station);
