/* trials.h: the settings that a simulation tries. */
#pragma once

#include "autoscale/simulation.h"
#include "cli/flags.h"

/* An array of objects, one for each combination of the values in `sets`, whose items are
 * "KEY=VALUE[,VALUE...]". The first is empty: it changes nothing. */
json_t *trials_new(const struct flag_list *sets, struct err *err);

/* What the files say: {name, config, annotations, containerConcurrency, timeoutSeconds},
 * each of which may be absent. `documents` (may be NULL) is as in files/documents.h. Of several
 * Services it takes the one named `service`. */
json_t *trials_base(const json_t *documents, const char *service, struct err *err);

/* Sets all of *setting but the start time. */
bool trial_apply(const json_t *base, const json_t *trial, struct simulation_setting *setting,
                 struct err *err);

/* "window=5m min-scale=1"; the caller frees it. */
char *trial_describe(const json_t *trial);
