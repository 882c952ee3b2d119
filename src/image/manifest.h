/* manifest.h: follows an index to a manifest to a config, in OCI's formats and in Docker's. */
#pragma once

#include "image/blobs.h"

#define MEDIA_OCI_INDEX "application/vnd.oci.image.index.v1+json"
#define MEDIA_OCI_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define MEDIA_OCI_CONFIG "application/vnd.oci.image.config.v1+json"
#define MEDIA_OCI_LAYER "application/vnd.oci.image.layer.v1.tar"
#define MEDIA_DOCKER_INDEX "application/vnd.docker.distribution.manifest.list.v2+json"
#define MEDIA_DOCKER_MANIFEST "application/vnd.docker.distribution.manifest.v2+json"
#define MEDIA_DOCKER_CONFIG "application/vnd.docker.container.image.v1+json"

enum {
    MANIFEST_MAX_SIZE = 8 << 20, /* of an index and a config too */
    MANIFEST_MAX_LAYERS = 499,
};

struct descriptor {
    struct digest digest;
    int64_t size;
};

bool descriptor_parse(const json_t *json, struct descriptor *descriptor, struct err *err);
struct descriptor descriptor_of_layer(const struct image_layer *layer);

/* The document in `fd`, which errors call `name`. A negative `fd` fails and leaves `err` alone. */
json_t *manifest_read_json(int fd, const char *name, struct err *err);

/* Whether an entry of an index is for this machine, or names no platform. */
bool manifest_entry_fits(const json_t *entry);

/* The entry of an index's `manifests` that suits this machine best. Borrowed. */
json_t *manifest_choose(const json_t *entries, struct err *err);

/* Brings a document into the store before it is read. */
struct manifest_source {
    bool (*fetch)(void *arg, const struct descriptor *descriptor, bool is_manifest,
                  struct err *err);
    void *arg;
};

/* What an image is made of. Start from {0}. */
struct contents {
    struct digest digest; /* of the index, or of the manifest if there is none */
    json_t *documents;    /* the digests of the indexes, the manifest and the config */
    struct image *image;  /* without `pinned` */
};

void contents_fini(struct contents *contents);

/* Starts at the blob `digest`, which is in the store. With a NULL `source` the other documents must
 * be there too. The layers are not looked at. */
bool contents_read(struct blobs *blobs, const char *digest, const struct manifest_source *source,
                   struct contents *contents, struct err *err);

/* Fails unless every layer is in the store, with the size that the manifest gives. */
bool contents_check_layers(struct blobs *blobs, const struct contents *contents, struct err *err);
