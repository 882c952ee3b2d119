/* webhook.h: a replica's admission and conversion webhooks. For the control loop.
 *
 * Every replica keeps the certificates and the caBundles, whether or not it leads, and the API
 * server settles their races. None of those writes passes a webhook. */
#pragma once

#include "cluster/cluster.h"

struct webhook;

struct webhook_options {
    int fd; /* listening */

    /* Optional: applies SinkBindings to an object. It is called on another thread. */
    void (*bind)(void *arg, json_t *object);
    void *bind_arg;

    /* Called once, never inline, when the API server can be answered. */
    void (*ready)(void *arg);
    void *ready_arg;
};

/* The cluster must mirror the webhook configurations and definitions with LABEL_CALLS_WEBHOOK. */
struct webhook *webhook_new(struct cluster *cluster, const struct webhook_options *options,
                            struct err *err);
/* Takes NULL. */
void webhook_free(struct webhook *webhook);
