/* serving.h: the reconcilers of Service, Configuration, Revision, Route, DomainMapping,
 * Certificate and KnativeServing. For the control loop. */
#pragma once

#include "base/macro.h"

struct cluster;
struct image_store;
struct serving;

struct serving_options {
    struct image_store *images; /* resolves tags to digests */
    uint16_t http_port;         /* of the public listener; part of status.url unless it is 80 */
    uint16_t https_port;        /* of the TLS listener, or 0 if there is none */
    bool kubernetes;            /* the objects are a real cluster's, and kubelets run the pods */
    const char *sidecar_image;  /* knap's own; NULL if no pod can have a sidecar. Not copied */
};

struct serving *serving_new(struct cluster *cluster, const struct serving_options *options);
/* Takes NULL. */
void serving_free(struct serving *serving);

/* The image store has gained an image: Revisions that lack theirs look again at once. */
void serving_images_changed(struct serving *serving);
