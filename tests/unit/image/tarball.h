/* tarball.h: tar archives, made in memory. */
#pragma once

#include "base/buf.h"

/* A list of these ends with a row without a path. */
struct tarball_entry {
    const char *path;
    char type;        /* f file, d folder, l symbolic link, h hard link, p pipe, c and b devices */
    const char *text; /* the contents, or what a link leads to */
    size_t size;      /* of the contents, if they are not a C string */
    int mode;         /* 0 is 0755 */
    uint32_t owner;   /* the group is the next number, unless this is root */
    const char *attribute;
    struct slice value;
};

enum tarball_compression {
    TARBALL_PLAIN,
    TARBALL_GZIP,
    TARBALL_ZSTD,
};

enum {
    TARBALL_MTIME = 1700000000
};

struct buf tarball_make(const struct tarball_entry *entries);
struct buf tarball_compress(struct slice bytes, enum tarball_compression compression);

/* A descriptor from which `bytes` can be read. */
int tarball_fd(struct slice bytes);
