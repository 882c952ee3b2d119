/* blobs.h: files named by the digest of their contents. Safe on any thread; everything blocks.
 *
 * A blob is written as a draft in tmp/, checked, synced, and only then renamed into blobs/,
 * so a file there is always whole. Digests that are passed in must be valid. */
#pragma once

#include "base/buf.h"
#include "image/cutoff.h"
#include "image/digest.h"

struct blobs;

/* Borrows `dir`. Removes the drafts of an earlier run. */
struct blobs *blobs_open(int dir, struct err *err);
void blobs_close(struct blobs *blobs);

/* -1 if there is no such blob. */
int64_t blobs_size(struct blobs *blobs, const char *digest);
int blobs_open_one(struct blobs *blobs, const char *digest, struct err *err);

/* Makes the names of the blobs that were added so far last through a power cut. */
bool blobs_sync(struct blobs *blobs, struct err *err);

/* Deletes every blob that is neither a key of `keep` nor leased. */
bool blobs_collect(struct blobs *blobs, const struct map *keep, struct err *err);

/* Shields the blobs of an image that is not in the catalog yet from collection. Set `blobs` and
 * zero the rest. Several threads may use one lease. */
struct lease {
    struct blobs *blobs;
    struct map digests;
};

void lease_fini(struct lease *lease);

/* A blob in the making. */
struct draft {
    struct blobs *blobs;
    int fd;
    char name[17];
    struct hasher hasher;
    struct digest digest; /* once it is sealed */
    int64_t size;
};

struct draft *draft_new(struct blobs *blobs, struct err *err);
/* Deletes the file, unless it became a blob. Takes NULL. */
void draft_free(struct draft *draft);
void draft_drop(struct draft **draft);

bool draft_write(struct draft *draft, struct slice data, struct err *err);
/* Starts over from the first byte. */
bool draft_rewind(struct draft *draft, struct err *err);
/* Ends the writing, and sets `digest`. It then holds no descriptor. */
void draft_seal(struct draft *draft);
/* A read-only descriptor, or -1. */
int draft_open(const struct draft *draft, struct err *err);

/* Makes a sealed draft a blob of the lease. */
bool lease_add_draft(struct lease *lease, struct draft *draft, struct err *err);
bool lease_add_bytes(struct lease *lease, struct slice bytes, struct digest *digest,
                     struct err *err);

/* Leases the blob, and has `make` add it if it is absent. Of all who want one blob only one makes
 * it at a time, while the others wait. */
bool lease_obtain(struct lease *lease, const char *digest, const struct cutoff *cutoff,
                  bool (*make)(void *arg, struct err *err), void *arg, struct err *err);
