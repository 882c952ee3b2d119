/* exposition.h: lines of Prometheus' text format, version 0.0.4. Each function appends. */
#pragma once

#include "base/buf.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Once, before all samples of that name. `help` has no backslash and no line end. */
void exposition_family(struct buf *out, const char *name, const char *type, const char *help);

/* Adds to a list of labels. `value` is any text; an empty one is left out, as Prometheus would. */
void exposition_label(struct buf *labels, const char *name, const char *value);

void exposition_sample(struct buf *out, const char *name, const char *suffix,
                       const struct buf *labels, double value);
