/* status.h: the Status objects in which the API reports an outcome. */
#pragma once

#include "api/kind.h"
#include "base/err.h"

/* `code` is the HTTP status. */
json_t *status_failure(int code, const char *reason, const char *message);

/* `kind` and `name` say what the error is about, and may be NULL. */
json_t *status_from_error(const struct err *err, const struct kind *kind, const char *name);

/* The answer to a delete that took effect. */
json_t *status_deleted(const struct kind *kind, const json_t *object);
