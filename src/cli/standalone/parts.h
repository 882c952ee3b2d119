/* parts.h: what the files of this folder share. Each starts one part, and passes on the hooks in
 * which that part states what it needs of the others. */
#pragma once

#include <pthread.h>

#include "base/slice.h"
#include "cli/standalone.h"
#include "http/tls.h"

struct standalone {
    struct keeper *keeper;
    struct cluster *cluster;
    struct image_store *images;
    struct observer *observer;
    struct plane *plane;
    struct gateway *gateway;
    struct node *node;
    struct autoscale *autoscale;
    struct serving *serving;
    struct eventing_control *eventing_control;
    struct sources *sources;
    struct kafka *kafka;
    struct apiserver *apiserver;

    /* From the first upgrade on: where remnants relay requests to the server of the day. */
    struct remnants *remnants;
    struct listener relay;
    struct tls_context *relay_tls;
    uint8_t relay_key[TLS_SHARED_KEY_BYTES];

    /* Gateway and node call each other from their own threads. The gateway's side of that wire is
     * guarded, so that it can be connected after both exist and cut before either goes. */
    pthread_mutex_t wire_lock;
    pthread_cond_t wire_changed;
    enum {
        WIRE_PENDING,
        WIRE_CONNECTED,
        WIRE_CUT
    } wire;

    void (*stopped)(void *);
    void *stopped_arg;
    unsigned draining; /* of the gateway and the remnants */
};

typedef bool standalone_start_fn(struct standalone *s, const struct standalone_options *options,
                                 struct err *err);

standalone_start_fn standalone_start_telemetry, standalone_start_gateway, standalone_start_node,
    standalone_start_serving, standalone_start_sources, standalone_start_api;

/* Takes `fd`, which listens. */
bool standalone_take_relay(struct standalone *s, int fd, const uint8_t key[TLS_SHARED_KEY_BYTES],
                           struct err *err);

void standalone_stop_controllers(struct standalone *s);
void standalone_free_telemetry(struct standalone *s);

/* For the API's options. */
struct api_request;
void standalone_serve_console(void *arg, struct api_request *request);

void standalone_set_wire(struct standalone *s, bool connected);
