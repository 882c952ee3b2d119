/* tar.h: reads a tar archive that may be compressed with gzip or zstd, front to back, and takes the
 * digest of its uncompressed bytes. Everything here blocks. */
#pragma once

#include "image/digest.h"
#include "image/libarchive.h"

struct tar;

struct tar_source {
    int fd;            /* borrowed */
    int stop_fd;       /* reading fails once this is readable; -1 for none */
    int stall_ms;      /* reading fails after this long without a byte; -1 for never */
    int64_t max_bytes; /* uncompressed */
    bool hash;         /* whether tar_finish gives a digest */
};

struct tar *tar_open(const struct tar_source *source, struct err *err);
void tar_drop(struct tar **tar);

/* The next entry, valid until the one after it. At the end it succeeds, with NULL in *entry. */
bool tar_next(struct tar *tar, struct archive_entry **entry, struct err *err);

/* The next piece of the current entry, and its place in the file; empty at the entry's end. */
bool tar_read(struct tar *tar, struct slice *piece, int64_t *offset, struct err *err);

/* Reads whatever is left of the input. `digest` may be NULL. */
bool tar_finish(struct tar *tar, struct digest *digest, struct err *err);

/* An entry's path without empty, "." and ".." segments, and with no slash at either end: "" for the
 * archive's root. NULL if it climbs out of that root. The caller frees it. */
char *tar_clean_path(const char *path);
