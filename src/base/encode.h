/* encode.h: hex, base64 and percent encoding. Each function appends to `out`. */
#pragma once

#include "base/buf.h"

/* Lower case. */
void hex_encode(struct buf *out, const void *data, size_t size);
/* The value of a hex digit, or -1. */
int hex_digit(char c);

/* RFC 4648: section 4 with padding, and section 5 without. */
void base64_encode(struct buf *out, const void *data, size_t size);
void base64url_encode(struct buf *out, const void *data, size_t size);
/* Section 4, with or without padding. Line ends are skipped. */
bool base64_decode(struct buf *out, struct slice text);
/* The same for section 5. */
bool base64url_decode(struct buf *out, struct slice text);

/* Escapes all but RFC 3986's unreserved characters. */
void percent_encode(struct buf *out, struct slice text);
/* In a query, '+' is a space. Fails on a bad escape and on NUL. */
bool percent_decode(struct buf *out, struct slice text, bool query);
