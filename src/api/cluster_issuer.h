/* cluster_issuer.h: the part of cert-manager's ClusterIssuer that a standalone knap acts on, for
 * the kind table. Private to api. */
#pragma once

#include "api/admission.h"

extern const struct field cluster_issuer_schema[];
admission_hook cluster_issuer_validate;
