/* quote.h: strings for JSON that is written where a tree would cost too much. */
#pragma once

#include "base/buf.h"

/* Appends the inside of a JSON string. `text` must be UTF-8. The ASCII characters in `also` are
 * written as \u escapes too. */
void quote_escape(struct buf *out, struct slice text, const char *also);

/* Appends a whole JSON string of any bytes: those that are not UTF-8 become U+FFFD. */
void quote_json(struct buf *out, struct slice bytes);
