/* watcher.h: a running ApiServerSource, which turns writes to objects into events, in their order.
 *
 * It asks for each event whether the service account may watch that object. So no event leaves
 * after a right was withdrawn, however far behind the reconciler is. On Kubernetes the
 * account itself watches. */
#pragma once

#include "eventing/source/reconcilers.h"

/* It watches nothing yet. `controller` gives its source a pass when watcher_problem changes. */
struct watcher *watcher_new(struct sources *sources, struct controller *controller, const char *ns,
                            const char *name);
/* Takes NULL. */
void watcher_free(struct watcher *watcher);

/* Makes it follow the source's spec and resolved sink, keeping the events that wait. After a
 * failure, such as a kind that does not exist, it watches nothing. */
bool watcher_configure(struct watcher *watcher, const json_t *source, struct err *err);

/* The kind that an item of spec.resources names, or NULL. */
const struct kind *watcher_kind(struct sources *sources, const json_t *resource, struct err *err);

/* NULL while it watches, empty while it is about to, and else why it cannot. */
const char *watcher_problem(const struct watcher *watcher);

/* The three types of its events, and NULL. */
const char *const *watcher_event_types(const json_t *source);
