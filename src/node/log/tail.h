/* tail.h: the end of a container's log. These block, briefly. A missing file is an empty one. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

/* Where the last *lines lines of the file begin, looking back no further than `max_bytes`. Takes
 * the lines that it found off *lines. */
off_t log_tail_offset(int fd, int64_t *lines, off_t max_bytes);

/* Each appends at most `lines` lines and `bytes` bytes: as whole records, or as plain text. */
void log_tail_records(const char *path, int64_t lines, size_t bytes, struct buf *out);
void log_tail_text(const char *path, int64_t lines, size_t bytes, struct buf *out);
