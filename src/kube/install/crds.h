/* crds.h: the CustomResourceDefinitions of the kind table. No I/O. */
#pragma once

#include "api/kind.h"
#include "kube/install/install.h"

/* Whether it is one of Knative's kinds, and of a half that is installed. */
bool crd_is_wanted(enum kind_id id, const struct install *install);

/* With every version that is served. The caller owns it. */
json_t *crd_new(enum kind_id id);
