/* archive.h: the ends of the logs of pods that have gone, in a folder of bounded size.
 *
 * Each container has one file, which never changes: a line of JSON that describes it, and then its
 * records. So the thread that adds files shares nothing with those that read. All of this blocks,
 * briefly, and syncs nothing. */
#pragma once

#include <jansson.h>

#include "base/slice.h"

enum {
    LOG_ARCHIVE_CONTAINER_BYTES = 256 << 10,
    LOG_ARCHIVE_BYTES = 64 << 20,
    LOG_ARCHIVE_FILES = 1000,
};

/* For the thread that adds. Set `state_dir`, which is borrowed, and zero the rest. */
struct log_archive {
    const char *state_dir;
    bool counted;
    size_t bytes, files;
};

/* `about` has at least `namespace`. When the folder is full, the oldest files make room. A log that
 * cannot be written is lost. */
void log_archive_add(struct log_archive *archive, const json_t *about, struct slice records,
                     int64_t now_ns);

/* The `about` of each file that the namespace has had since then, oldest first, with its `path`.
 * It has `newer` if this knap cannot read its records. */
json_t *log_archive_list(const char *state_dir, const char *ns, int64_t since_ns);
