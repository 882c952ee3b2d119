/* protobuf.h: request bodies of type application/vnd.kubernetes.protobuf. */
#pragma once

#include <jansson.h>

#include "base/err.h"
#include "base/slice.h"

/* The object as JSON, with its apiVersion and kind. Reads the built-in kinds of the kind table,
 * without their status, and DeleteOptions, Scale, TokenRequest and the reviews; any other is
 * ERR_UNSUPPORTED. Damaged input is ERR_MALFORMED. */
json_t *protobuf_decode(struct slice body, struct err *err);
