/* export.h: makes an object that was exported from a cluster, or written for Cloud Run, into the
 * manifest that means the same here. No I/O. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

/* Changes the document's object, and adds a warning for each setting that it takes out. False if
 * the object is to be left out, since its owner makes it again. */
bool export_adapt(const json_t *document, json_t *findings);
