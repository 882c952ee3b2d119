/* openapi.h: OpenAPI v3 documents of the kinds, as far as kubectl and helm read them. */
#pragma once

#include <jansson.h>

/* The index at /openapi/v3, or the document of one group's version below it; NULL otherwise. */
json_t *openapi_document(const char *path);
