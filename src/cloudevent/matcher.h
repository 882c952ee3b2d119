/* matcher.h: which of many filters an event passes, without trying each.
 *
 * A filter that needs some attribute to equal, start with or end with a text is indexed by that
 * text, and is tried only on events that have it. The rest are tried on every event. A matcher is
 * immutable, so any number of threads may run it; build a new one when the filters change. */
#pragma once

#include "cloudevent/filter.h"

struct ce_matcher;

/* Refs the filters. A NULL among them passes everything. */
struct ce_matcher *ce_matcher_new(struct ce_filter *const *filters, size_t count);
void ce_matcher_free(struct ce_matcher *matcher);

/* Writes the indexes of the filters that the event passes, in ascending order, and returns how
 * many. `passed` has room for one index for each filter. */
size_t ce_matcher_run(const struct ce_matcher *matcher, const struct ce_event *event,
                      uint32_t *passed);

/* How many filters that run would try. */
size_t ce_matcher_candidates(const struct ce_matcher *matcher, const struct ce_event *event);
