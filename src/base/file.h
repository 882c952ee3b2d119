/* file.h: whole files and folders. `dir` is a folder's descriptor or AT_FDCWD, as in openat(2).
 * Everything here blocks. */
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/err.h"

/* For scoped(): closes the descriptor unless it is negative, and sets it to -1. Keeps errno. */
void fd_drop(int *fd);

/* Writes all of `data`. On failure errno says why. */
bool fd_write_all(int fd, struct slice data);

/* Appends what is left to read. More than `max` bytes is ERR_TOO_LARGE. */
bool fd_read_all(int fd, size_t max, struct buf *out, struct err *err);
bool file_read(int dir, const char *path, size_t max, struct buf *out, struct err *err);

/* Creates or truncates, without syncing, and refuses a symbolic link. Also for /proc and /sys. */
bool file_write(int dir, const char *path, struct slice data, mode_t mode, struct err *err);

/* Replaces atomically, and syncs the file and its folder. */
bool file_replace(int dir, const char *path, struct slice data, mode_t mode, struct err *err);

/* Like mkdir -p. */
bool dir_make(int dir, const char *path, mode_t mode, struct err *err);

/* Like rm -rf --one-file-system. Follows no symbolic link below `path`. Absent is success. */
bool dir_remove(int dir, const char *path, struct err *err);
