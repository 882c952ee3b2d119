/* kinds.h: what is wrong with an apiVersion and a kind that the kind table lacks. No I/O. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

/* Adds an error and returns true if the document's object is misspelt, of a retired version, or of
 * Knative Eventing. False if it is simply of a kind that knap does not know. */
bool kinds_explain(const json_t *document, json_t *findings);
