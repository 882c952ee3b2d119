/* names.h: the names that Kubernetes allows, and those that Knative derives. */
#pragma once

#include "base/macro.h"

enum {
    DNS_LABEL_MAX = 63,
    DNS_NAME_MAX = 253,
};

/* Returned by value, so that child_name(a, b).text can be an argument. */
struct name_text {
    char text[DNS_LABEL_MAX + 1];
};

/* parent + suffix, shortened with a hash exactly as upstream does if that is too long. */
struct name_text child_name(const char *parent, const char *suffix);

/* Each gives NULL for a good name, and otherwise the rule that it breaks, in Kubernetes' words:
 * "must be no more than 63 characters". NULL reads as the empty name. */
const char *name_fault_label(const char *name);      /* RFC 1123 */
const char *name_fault_label_1035(const char *name); /* also starts with a letter */
const char *name_fault_subdomain(const char *name);  /* labels joined by dots */
const char *name_fault_rooted(const char *name);     /* the same, and may end with a dot */
const char *name_fault_host(const char *name);       /* also no label above 63 characters */
const char *name_fault_qualified(const char *name);  /* the key of a label or an annotation */
const char *name_fault_label_value(const char *value);
const char *name_fault_data_key(const char *key); /* of a ConfigMap or a Secret */
const char *name_fault_path_segment(const char *name);

/* How many single-character edits lie between two names, ignoring case. Reads at most
 * DNS_NAME_MAX characters of each. */
size_t name_distance(const char *a, const char *b);
