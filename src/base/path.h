/* path.h: file paths as text. No I/O. */
#pragma once

/* An absolute path without empty and "." steps, which the caller frees. ".." is left as it is. */
char *path_clean(const char *path);
