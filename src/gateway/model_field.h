/* model_field.h: finds the model that the body of an OpenAI-style request names. It skips over the
 * rest, which is the app's to check, and builds no tree of it. No I/O. */
#pragma once

#include "base/buf.h"

/* The first "model" of a JSON object's own members, or the part of that name if `content_type` is
 * multipart/form-data. Appends it to `name`. False if there is none, or it is no string. */
bool model_field_find(struct slice content_type, struct slice body, struct buf *name);
