/* kind_rows.h: what the parts of the kind table share. Private to api. */
#pragma once

#include "api/admission.h"

static const char *const none[] = {NULL};

#define NAMES(name_, singular_, plural_) \
    .name = (name_), .singular = (singular_), .plural = (plural_)
#define CORE .group = "", .version = "v1", .api_version = "v1"
#define GROUP(group_, version_) \
    .group = (group_), .version = (version_), .api_version = group_ "/" version_
#define CUSTOM(group_, version_, ...) \
    GROUP(group_, version_), .custom = true, .categories = WORDS(__VA_ARGS__), .selectable = none
#define NO_EFFECT(name_, why) "knap stores this " name_ " but does not act on it: " why

extern const struct kind eventing_kinds[KIND_FIRST_STORED - KIND_FIRST_EVENTING];
extern const struct kind other_versions[]; /* ends with a row without a name */
extern const struct kind stored_kinds[KIND_COUNT - KIND_FIRST_STORED];
