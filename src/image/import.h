/* import.h: brings the images of an OCI or `docker save` archive into the store. */
#pragma once

#include "image/catalog.h"

/* Blocks while it reads `fd`, which it borrows. `name` may be NULL. Returns the rows that were
 * added to the catalog: all of the archive's images, or none. */
json_t *import_archive(struct blobs *blobs, struct catalog *catalog, int fd,
                       const struct image_ref *name, const struct cutoff *cutoff, struct err *err);
