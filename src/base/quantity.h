/* quantity.h: Kubernetes resource quantities, such as "250m", "1.5Gi" and "1e3". */
#pragma once

#include <jansson.h>

#include "base/err.h"

/* In thousandths, rounded away from zero, and capped at the range of int64_t. */
bool quantity_parse(const char *text, int64_t *milli, struct err *err);

/* The same for a JSON string or number. */
bool quantity_from_json(const json_t *value, int64_t *milli, struct err *err);
