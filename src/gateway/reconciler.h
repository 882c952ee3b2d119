/* reconciler.h: turns Ingress objects into routes. For the control loop. */
#pragma once

#include "gateway/backends.h"
#include "gateway/gateway.h"
#include "gateway/routes.h"

/* The pointers must outlive the reconciler, but for `internal_ip`, which is copied. */
struct reconciler_options {
    struct routes *routes;
    struct backends *backends;
    const char *internal_ip;
    enum gateway_classes classes;

    /* Takes what routes_replace returned. */
    void (*discard)(void *arg, struct routes_litter *litter);
    void *arg;
};

/* The routes of every Ingress that exists are in force when it returns. */
struct reconciler *reconciler_new(struct cluster *cluster,
                                  const struct reconciler_options *options);

/* Takes NULL. Removes the routes, of which there must be no reader left. */
void reconciler_free(struct reconciler *reconciler);

/* As controller_mute. */
void reconciler_mute(struct reconciler *reconciler, bool muted);
