/* kind_rows.h: what the two halves of the kind table share. Private to api. */
#pragma once

#include "api/admission.h"

static const char *const none[] = {NULL};

#define NAMES(name_, singular_, plural_) \
    .name = (name_), .singular = (singular_), .plural = (plural_)
#define CORE .group = "", .version = "v1", .api_version = "v1"
#define GROUP(group_, version_) \
    .group = (group_), .version = (version_), .api_version = group_ "/" version_
#define NO_EFFECT(name_, why) "knap stores this " name_ " but does not act on it: " why

extern const struct kind stored_kinds[KIND_COUNT - KIND_FIRST_STORED];
