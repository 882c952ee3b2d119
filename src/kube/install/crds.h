/* crds.h: the CustomResourceDefinitions of the kind table. No I/O. */
#pragma once

#include "api/kind.h"

/* With every version that is served. The caller owns it. */
json_t *crd_new(enum kind_id id);
