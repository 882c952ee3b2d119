/* catalog.h: which images the store has, and under which names. Safe on any thread.
 *
 * It is one file, catalog.json, that is replaced as a whole:
 *
 *   version  1
 *   images   "registry/repository@digest": {source, size, added, blobs, diffIds}
 *   tags     "registry/repository:tag": {source, digest}
 *
 * Readers see an immutable snapshot, so they never wait for a writer's sync. */
#pragma once

#include "api/image_ref.h"
#include "image/manifest.h"

struct catalog;

/* Borrows `dir`. Changes nothing in it if the catalog cannot be read. */
struct catalog *catalog_open(int dir, struct err *err);
void catalog_close(struct catalog *catalog);

/* Deletes the blobs that belong to no image and no lease. */
bool catalog_collect(struct catalog *catalog, struct blobs *blobs, struct err *err);

struct catalog_match {
    struct image_ref pinned;
    bool imported; /* under the name that was asked for */
};

bool catalog_find(struct catalog *catalog, const struct image_ref *ref,
                  struct catalog_match *match);

/* As image_store_list, image_store_unused, image_store_diff_ids and image_removal_affects. */
json_t *catalog_unused(struct catalog *catalog, const struct map *references);
json_t *catalog_list(struct catalog *catalog);
void catalog_diff_ids(struct catalog *catalog, struct map *diff_ids);
bool catalog_removal_affects(struct catalog *catalog, const struct image_ref *removed,
                             const struct image_ref *wanted);

struct catalog_addition {
    struct image_ref name; /* with a tag or a digest */
    struct contents contents;
};

/* Each blocks until the change is on disk, and returns the rows that it added or removed. The blobs
 * of the additions must be leased and synced. A pull never displaces an import. */
json_t *catalog_add(struct catalog *catalog, const struct catalog_addition *additions, size_t count,
                    bool imported, struct err *err);
json_t *catalog_remove(struct catalog *catalog, const struct image_ref *ref, struct err *err);
json_t *catalog_remove_pulled(struct catalog *catalog, const json_t *names, struct err *err);

/* The reference to `digest` in the repository of `ref`. */
struct image_ref catalog_pin(const struct image_ref *ref, const char *digest);

/* For a backup, beside a running store: the catalog as it is on disk, or only what was imported.
 * Adds the digests of the blobs that it needs to `blobs`, as keys. */
json_t *catalog_read(int dir, bool only_imported, struct map *blobs, struct err *err);
