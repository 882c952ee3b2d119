/* why_sources.h: where the objects that api/why.h explains are found. */
#pragma once

#include "api/keys.h"
#include "api/kind.h"

/* Each kind, and the label whose value is the Service's name. */
static const struct why_source {
    enum kind_id kind;
    const char *label;
} why_sources[] = {
    {KIND_CONFIGURATION, LABEL_SERVICE},
    {KIND_ROUTE, LABEL_SERVICE},
    {KIND_INGRESS, LABEL_ROUTE},
    {KIND_REVISION, LABEL_SERVICE},
    {KIND_POD_AUTOSCALER, LABEL_SERVICE},
    {KIND_DEPLOYMENT, LABEL_SERVICE},
    {KIND_POD, LABEL_SERVICE},
};
