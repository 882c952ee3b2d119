/* json_scan.h: finds the ends of JSON values (RFC 8259) without building them. Private to this
 * folder. Each scan skips white space first, and takes what it found off *rest. On failure *rest
 * starts at the fault. */
#pragma once

#include "base/buf.h"

/* Whether `c` comes next. */
bool scan_char(struct slice *rest, char c);
/* Whether nothing comes next. */
bool scan_end(struct slice *rest);

/* One value of any kind. *value is its text, quotes included. */
bool scan_value(struct slice *rest, struct slice *value);
/* A member's name, with its quotes, and the colon. */
bool scan_key(struct slice *rest, struct slice *key);

/* Decodes a string that a scan found into `out`, which has room for its text. Half a surrogate pair
 * becomes U+FFFD. */
struct slice scan_unescape(struct slice string, char *out);

/* The reverse, for UTF-8: appends it with its quotes. */
void scan_escape(struct buf *out, struct slice text);
