/* filter.h: a Trigger's filter, compiled. It is immutable, so any thread may use, ref or unref it.
 * NULL is a filter that passes everything. */
#pragma once

#include <jansson.h>

#include "cloudevent/event.h"

struct ce_filter;

/* Compiles `filter.attributes` and `filters` of a Trigger's or a source's spec; either may be
 * absent. A `filters` that is not empty decides, but both are checked. Keeps nothing of `spec`.
 * On failure it returns NULL, and err->path is such as "filters[0].all[1].cesql"; the message of a
 * CESQL fault gives its position. */
struct ce_filter *ce_filter_new(const json_t *spec, struct err *err);

/* The same check with nothing kept, for admission. */
bool ce_filter_check(const json_t *spec, struct err *err);

struct ce_filter *ce_filter_ref(struct ce_filter *filter);
void ce_filter_unref(struct ce_filter *filter);
/* For scoped(). */
void ce_filter_drop(struct ce_filter **filter);

bool ce_filter_passes(const struct ce_filter *filter, const struct ce_event *event);
