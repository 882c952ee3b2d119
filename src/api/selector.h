/* selector.h: label and field selectors. A NULL selector matches everything. */
#pragma once

#include "api/kind.h"
#include "base/err.h"

struct selector;

/* "a=b,c!=d,e in (f,g),h notin (i),j,!k,n>1". NULL and "" match everything. */
struct selector *selector_parse(const char *text, struct err *err);

/* From a LabelSelector: matchLabels and matchExpressions. A NodeSelectorTerm's Gt and Lt work too.
 * NULL and {} match everything. */
struct selector *selector_from_json(const json_t *label_selector, struct err *err);

/* "metadata.name=a,status.phase!=Running". A field that `kind` cannot select by is refused. */
struct selector *selector_parse_fields(const struct kind *kind, const char *text, struct err *err);

/* A label selector against a map of labels, which may be NULL. */
bool selector_matches(const struct selector *selector, const json_t *labels);
/* Either sort of selector against a whole object. */
bool selector_matches_object(const struct selector *selector, const json_t *object);
/* Either sort, for a caller with an index of its own. `get` gives the value of a label or a field
 * path, or NULL. */
bool selector_matches_with(const struct selector *selector,
                           const char *(*get)(const void *arg, const char *key), const void *arg);

/* Whether it has no terms. */
bool selector_empty(const struct selector *selector);
/* The one value that `key` must have, or NULL. Lets a caller use an index. */
const char *selector_required(const struct selector *selector, const char *key);

void selector_free(struct selector *selector);
void selector_drop(struct selector **selector);

/* Whether `labels` has every pair of the map `wanted`, as in a Service's selector. */
bool labels_contain(const json_t *labels, const json_t *wanted);
