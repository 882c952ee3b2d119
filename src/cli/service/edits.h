/* edits.h: what `knap deploy`'s flags do to a Service. What they do not name stays. No I/O. */
#pragma once

#include <jansson.h>

#include "cli/flags.h"

/* As typed; NULL or empty if not given. */
struct edits {
    const char *image, *port, *min_scale, *max_scale, *target, *concurrency;
    struct flag_list env, traffic, tags, untags;
    bool no_traffic;
};

/* Edits a stored Service, or a new one that has only a name. An image that is named by a tag makes
 * a new Revision even if it is the same, since the tag may have moved. */
bool edits_apply(const struct edits *edits, json_t *service, int64_t now_ns, struct err *err);

void edits_fini(struct edits *edits);
