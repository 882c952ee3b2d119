/* documents.h: reads the objects that -f names. A document is {source, object, lines, path}:
 * `lines` is as in yaml.h, and `path` leads from there to the object, if that is a List's item. */
#pragma once

#include <jansson.h>

#include "base/err.h"
#include "base/slice.h"
#include "cli/flags.h"

#define DOCUMENTS_FLAGS(files, recursive)                                                   \
    {"filename", 'f', "PATH", "A file, a folder, or - for standard input; may be repeated", \
     .list = &(files)},                                                                     \
    {                                                                                       \
        "recursive", 'R', NULL, "Also read the folders within a folder", .on = &(recursive) \
    }

/* An array of the documents in YAML, or of the values in JSON, without the empty ones. The array
 * `lines`, which may be NULL, gains an item for each. */
json_t *documents_parse(struct slice bytes, json_t *lines, struct err *err);

/* An array of the documents in these files and folders, in order; "-" is standard input. The items
 * of a List take its place, and exports are adapted. Each object has an apiVersion, a kind and a
 * name. What is malformed is left out and becomes a finding. Fails if a file cannot be read, or if
 * there is nothing at all. */
json_t *documents_read(const struct flag_list *paths, bool recursive, json_t *findings,
                       struct err *err);

/* The same for a command that needs every file to be good. Prints the findings. */
json_t *documents_read_all(const struct flag_list *paths, bool recursive, struct err *err);
