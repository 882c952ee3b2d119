/* template.h: the part of Go's text/template that Knative's name templates use: fields, string
 * literals, index, eq, ne, not, and, or, pipelines, if, with, else, comments and trim marks. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/err.h"

/* Appends the result. `values` is an object: "{{.Name}}" reads its key "Name". */
bool template_render(const char *text, const json_t *values, struct buf *out, struct err *err);

/* domain-template and tag-template. The caller frees the result; NULL on failure. `object` gives
 * .Namespace, .Labels and .Annotations. */
char *template_domain(const char *text, const char *name, const json_t *object, const char *domain,
                      struct err *err);
char *template_tag(const char *text, const char *name, const char *tag, struct err *err);

/* container-name-template, over the metadata of `object`, which may be NULL. */
char *template_container(const char *text, const json_t *object, struct err *err);
