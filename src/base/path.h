/* path.h: file paths as text. No I/O. */
#pragma once

#include <stdbool.h>

/* An absolute path without empty and "." steps, which the caller frees. ".." is left as it is. */
char *path_clean(const char *path);

/* Whether one of its steps is "..". */
bool path_climbs(const char *path);
