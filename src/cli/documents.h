/* documents.h: reads the objects that -f names. */
#pragma once

#include <jansson.h>

#include "base/err.h"
#include "base/slice.h"
#include "cli/flags.h"

/* An array of the documents in YAML, or of the values in JSON, without the empty ones. */
json_t *documents_parse(struct slice text, struct err *err);

/* An array of {source, object} for the objects in these files and folders, in order; "-" is
 * standard input. The items of a List take its place. Each object has an apiVersion, a kind and a
 * name. Finding none is an error. */
json_t *documents_read(const struct flag_list *paths, bool recursive, struct err *err);
