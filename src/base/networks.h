/* networks.h: a set of IP networks, as a setting lists them. */
#pragma once

#include "base/address.h"

/* Start from {0}, which is the empty set. */
struct networks {
    struct network *items;
    size_t count;
};

/* Addresses and CIDR blocks, IPv4 or IPv6, separated by commas or white space: "10.0.0.0/8, ::1".
 * NULL is the empty set. */
bool networks_parse(const char *text, struct networks *networks, struct err *err);
void networks_fini(struct networks *networks);

/* An IPv4 address matches in its IPv4-mapped form too. */
bool networks_have(const struct networks *networks, const union address *address);
