/* yaml.h: YAML to JSON values and back, with YAML 1.1 scalars as Kubernetes reads them: `yes` is
 * true, `0755` is octal, and a timestamp stays a string. Anchors and merge keys work. Depth and
 * alias growth are bounded. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/err.h"

/* An array of the documents in `text`, without the empty ones. The error gives the line. */
json_t *yaml_parse_all(struct slice text, struct err *err);

/* The same. The array `lines` gains an object for each document, from the path of each value, such
 * as "spec.ports[0].name" or "" for the whole, to its line. The text starts at `first_line`. What
 * an alias brings in has no entries. */
json_t *yaml_parse_lines(struct slice text, size_t first_line, json_t *lines, struct err *err);

/* At most one document. None gives JSON null. */
json_t *yaml_parse_one(struct slice text, struct err *err);

/* Appends one block-style document, with sorted keys, that reads back as `value`. */
void yaml_write(struct buf *out, const json_t *value);
