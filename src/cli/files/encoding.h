/* encoding.h: the bytes of a text file as UTF-8. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Appends `bytes`, which are UTF-8 or UTF-16, without the byte order marks that start the file or,
 * where files were joined, a line. A lone CR ends a line too. The error gives the line. */
bool encoding_decode(struct slice bytes, struct buf *out, struct err *err);
