/* headroom.h: keeps an image from filling the disk on which objects and events are stored too. */
#pragma once

#include "base/err.h"

/* Call before writing `size` more bytes of a blob or a layer, after `so_far`, to `fd`. Looks once a
 * mebibyte, and fails if less is free than 256 MiB or 10,000 inodes, or 5% of a smaller disk. */
bool headroom_check(int fd, int64_t so_far, size_t size, struct err *err);
