/* libarchive.h: libarchive, loaded on first use. `libarchive.read_new` stands for archive_read_new.
 */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/err.h"

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X) \
    X(entry_filetype) X(entry_gid) X(entry_hardlink) X(entry_mtime) X(entry_mtime_nsec) \
    X(entry_pathname) X(entry_perm) X(entry_size) X(entry_symlink) X(entry_uid) \
    X(entry_xattr_next) X(entry_xattr_reset) X(error_string) X(read_data_block) X(read_free) \
    X(read_new) X(read_next_header) X(read_open) X(read_support_filter_gzip) \
    X(read_support_filter_zstd) X(read_support_format_empty) X(read_support_format_raw) \
    X(read_support_format_tar)
/* clang-format on */

#define LIBARCHIVE_SLOT(name) __typeof__(archive_##name) *(name);

extern struct libarchive {
    LIBARCHIVE_FUNCTIONS(LIBARCHIVE_SLOT)
} libarchive;

/* Safe on any thread. Call before using `libarchive`. */
bool libarchive_load(struct err *err);
