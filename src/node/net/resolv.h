/* resolv.h: the host's resolver settings, as resolv.conf(5) gives them. */
#pragma once

#include <jansson.h>

#include "base/address.h"
#include "base/slice.h"

#define RESOLV_PATH "/etc/resolv.conf"

struct resolv {
    union address servers[3]; /* at least one: this machine, if the file names none */
    size_t server_count;
    json_t *search; /* an array of domains */
};

struct resolv resolv_parse(struct slice text);
/* A file that cannot be read counts as empty. Blocks. */
struct resolv resolv_read(const char *path);
void resolv_fini(struct resolv *resolv);
