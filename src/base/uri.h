/* uri.h: URI references, by RFC 3986. */
#pragma once

#include "base/slice.h"

struct buf;

/* Views into the text. A part that is absent has NULL data, unlike an empty one. */
struct uri {
    struct slice scheme, authority, path, query, fragment;
};

/* Any text splits into these parts (appendix B). */
struct uri uri_split(struct slice text);

/* NULL for a well-formed reference, and otherwise the rule that it breaks. */
const char *uri_fault(const char *text);
/* The same, and it must be http or https with a host and a valid port, if any. */
const char *uri_fault_http(const char *text);

/* Section 5.2: what `reference` means below the absolute `base`. The caller frees it. */
char *uri_resolve(const char *base, const char *reference);

/* Appends "?name=value" or "&name=value" to a path, unless `value` is NULL or empty. */
void uri_add_query(struct buf *path, const char *name, const char *value);
