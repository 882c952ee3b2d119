/* collector.h: deletes objects whose owners or namespaces are gone, and sees foreground, orphaning
 * and namespace deletions through. */
#pragma once

#include "cluster/local/state.h"

/* Starts with whatever an earlier run left half done. */
struct collector *collector_new(struct local *local);
void collector_free(struct collector *collector);

/* An object has been written. `before` is NULL for a new one, `after` for one that is gone. */
void collector_note(struct collector *collector, enum kind_id kind, const json_t *before,
                    const json_t *after);
