/* discovery.h: what the API says about itself, all of it derived from the kind table. */
#pragma once

#include <jansson.h>

/* The document at /version, /api, /apis, a group or a group's version; NULL for any other path. */
json_t *discovery_document(const char *path);
