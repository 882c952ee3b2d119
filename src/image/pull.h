/* pull.h: brings an image from its registry into the store. */
#pragma once

#include "image/catalog.h"
#include "image/registry.h"

/* Blocks until the image is in the catalog, under `ref`, and gives its digest. Blobs that the store
 * has are not fetched, so a pull that failed goes on where it stopped. */
bool pull_image(struct blobs *blobs, struct catalog *catalog, const struct image_ref *ref,
                const struct registry_access *access, struct digest *digest, struct err *err);
