/* image_ref.h: references to container images, normalised as Docker does it. */
#pragma once

#include "base/err.h"

#define IMAGE_REF_DOCKER_HUB "index.docker.io"

struct image_ref {
    char registry[256];   /* host[:port]; IMAGE_REF_DOCKER_HUB for none and for "docker.io" */
    char repository[264]; /* "library/nginx" for Docker Hub's "nginx" */
    char tag[129];        /* "latest" if there is neither tag nor digest; may be empty otherwise */
    char digest[72];      /* "sha256:" and 64 hex digits, or empty */
};

struct image_ref_text {
    char text[sizeof(struct image_ref)];
};

/* Fails with ERR_INVALID. */
bool image_ref_parse(const char *text, struct image_ref *ref, struct err *err);

/* "registry/repository@digest" if there is a digest, and otherwise "registry/repository:tag". */
struct image_ref_text image_ref_format(const struct image_ref *ref);
