/* template.h: the part of Go's text/template that Knative's templates use: fields, strings and
 * numbers, index, js, comparisons, not, and, or, pipelines, if, with, else, comments and trim
 * marks. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/err.h"

/* Appends the result. `values` is an object: "{{.Name}}" reads its key "Name". */
bool template_render(const char *text, const json_t *values, struct buf *out, struct err *err);

/* The key under which a struct has the text that it prints as. */
#define TEMPLATE_STRING "String"

/* Marks an object as a struct, and returns it. A field that a struct lacks is an error, while an
 * absent key of a map reads as empty. */
json_t *template_struct(json_t *object);

/* Go's http.Header: lists under canonical names, and the method Get. Adding takes `value`; getting
 * gives a new reference to the first value, or to an empty string. */
json_t *template_headers_new(void);
void template_headers_add(json_t *headers, struct slice name, json_t *value);
json_t *template_headers_get(const json_t *headers, struct slice name);

/* domain-template and tag-template. The caller frees the result; NULL on failure. `object` gives
 * .Namespace, .Labels and .Annotations. */
char *template_domain(const char *text, const char *name, const json_t *object, const char *domain,
                      struct err *err);
char *template_tag(const char *text, const char *name, const char *tag, struct err *err);

/* container-name-template, over the metadata of `object`, which may be NULL. */
char *template_container(const char *text, const json_t *object, struct err *err);
