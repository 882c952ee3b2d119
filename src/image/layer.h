/* layer.h: unpacks one image layer into a lower folder for overlayfs. */
#pragma once

#include "base/err.h"

struct layer_limits {
    int64_t max_bytes;   /* of the tar archive, and of the files in it together */
    int64_t max_entries; /* files, folders and links, those that paths only imply included */
};

/* Blocks while it reads a tar archive (plain, gzip or zstd) from `blob`, from where that stands,
 * and unpacks it into `root`, the descriptor of an empty folder. It takes neither descriptor, and
 * starts no thread or program. It needs root's powers over files. It loads libarchive, so call
 * libarchive_load before any chroot. NULL `limits` means 256 GiB and four million entries.
 *
 * Nothing outside `root` is touched, whatever the archive says. Owners, modes, times, hard links,
 * file capabilities and user attributes are kept. Whiteouts become 0/0 character devices and
 * trusted.overlay.opaque. The archive's own device nodes and overlay attributes are left out.
 *
 * Success means that the archive had the digest `diff_id` ("sha256:...") and that the files are on
 * disk. On failure the folder holds a part of the layer: unpack under a temporary name, then rename
 * or remove it. */
bool layer_unpack(int blob, int root, const char *diff_id, const struct layer_limits *limits,
                  struct err *err);
