/* controller.h: level-triggered reconcilers, each declared as one table row.
 *
 * A controller keeps a queue of object names without duplicates. An object is queued at the start,
 * when it changes (but not for its own controller's status write), and when something that it
 * owns, tracks or is mapped from changes. Passes run in short slices of the control loop. A failed
 * pass is logged and tried again with back-off. */
#pragma once

#include "cluster/watch.h"

struct controller;

/* One visit to one object. */
struct pass {
    struct cluster *cluster;
    struct controller *controller;
    const struct config *config;
    void *context; /* as given to controller_new */
    enum kind_id kind;
    const char *ns, *name;
    int64_t now_ms; /* wall time */
};

/* When an object of `kind` changes, queues those that it concerns. Set `label` or `map`. */
struct controller_watch {
    enum kind_id kind;
    const char *label; /* its value names the object, in the same namespace */
    void (*map)(struct controller *controller, void *context, const struct cluster_change *change);
};

/* For the members below: `.owns = CONTROLLER_OWNS(KIND_ROUTE, KIND_CONFIGURATION)` and
 * `.watches = CONTROLLER_WATCHES({KIND_POD, .label = "app"}, {KIND_NODE, .map = on_node})`. */
#define CONTROLLER_LIST(type, ...)                                          \
    {                                                                       \
        (const type[]){__VA_ARGS__}, countof(((const type[]){__VA_ARGS__})) \
    }
#define CONTROLLER_OWNS(...) CONTROLLER_LIST(enum kind_id, __VA_ARGS__)
#define CONTROLLER_WATCHES(...) CONTROLLER_LIST(struct controller_watch, __VA_ARGS__)

/* Of the controllers that have work, the lowest goes first. So an owner hears of what became of
 * its children once, and does not write a status for each step on their way. */
enum controller_height {
    HEIGHT_LEAF,
    HEIGHT_AUTOSCALER,
    HEIGHT_REVISION,
    HEIGHT_CONFIGURATION,
    HEIGHT_ROUTE,
    HEIGHT_SERVICE,
    HEIGHT_TIDYING,
};

struct controller_type {
    const char *name; /* in the log and in Events */
    enum kind_id kind;

    /* Brings the world in line with `object`, a private copy, and edits its status in place. The
     * status is written afterwards if it changed, even when the pass failed. An object that is
     * being deleted goes to `finalize` instead. */
    bool (*reconcile)(struct pass *pass, json_t *object, struct err *err);

    /* Optional: whether the object is this controller's business at all. */
    bool (*accepts)(const json_t *object);

    /* Optional. `finalize` runs for an object that is being deleted. `finalizer` is put on each
     * object before its first pass, and taken off when `finalize` succeeds without asking for
     * another pass through pass_requeue_after. */
    const char *finalizer;
    bool (*finalize)(struct pass *pass, json_t *object, struct err *err);

    /* Optional: the object named by the pass does not exist, or is not accepted. */
    void (*gone)(struct pass *pass);

    /* Knative's status rules: Ready and `dependents` (NULL-terminated, or NULL) are initialised,
     * observedGeneration is set after every pass, and Ready is Unknown with NewObservedGenFailure
     * if the pass over a new generation does not say otherwise. */
    bool conditions;
    const char *const *dependents;

    enum controller_height height;

    /* Then only the status of `object` is a copy, and the rest is shared as in cluster/peek.h. */
    bool edits_only_status;

    bool resync_on_config; /* queue every object when cluster_config changes */

    /* A change to an object of these kinds queues its controlling owner. */
    struct {
        const enum kind_id *kinds;
        size_t count;
    } owns;

    struct {
        const struct controller_watch *rows;
        size_t count;
    } watches;
};

/* `type` must outlive the controller. No pass runs inline. */
struct controller *controller_new(struct cluster *cluster, const struct controller_type *type,
                                  void *context);
/* Takes NULL. Not from within one of its own passes. */
void controller_free(struct controller *controller);

/* For a controller that every replica runs. While it is muted its passes write no status,
 * finalizer or Event. When that ends, every object is queued. */
void controller_mute(struct controller *controller, bool muted);
bool pass_muted(const struct pass *pass);

void controller_enqueue(struct controller *controller, const char *ns, const char *name);
/* Puts it ahead of other objects, for work that a request waits for. */
void controller_enqueue_first(struct controller *controller, const char *ns, const char *name);
/* Every object in `ns`, or in all namespaces for NULL. */
void controller_enqueue_all(struct controller *controller, const char *ns);

/* Every object of every controller of the cluster. */
void controller_resync(struct cluster *cluster);

/* Asks for another pass after this long, unless one comes sooner. The shortest wish of a pass
 * counts, and each pass starts with none. */
void pass_requeue_after(struct pass *pass, int64_t after_ms);

/* Queues the pass's object when the named one changes, appears or goes. Holds until the next pass,
 * which must ask again. pass_get is pass_track and cluster_get in one. A copy of a pass whose
 * `controller` is NULL tracks nothing, and serves only for these two. */
void pass_track(struct pass *pass, enum kind_id kind, const char *ns, const char *name);
json_t *pass_get(struct pass *pass, enum kind_id kind, const char *ns, const char *name);

/* Makes the child `want` exist, and returns it as stored (the caller owns it), or NULL.
 *
 * `want` needs a name. Its namespace defaults to the owner's, and it gains a controlling reference
 * to `owner`. A child that exists is written only if its defaulted form would differ: its labels,
 * annotations and everything outside metadata and status become those of `want`. A child that
 * `owner` does not control is left alone and gives ERR_EXISTS, the cue for NotOwned; or
 * ERR_CONFLICT if it was left by an earlier owner of that name, and so is about to go.
 *
 * `keep` (may be NULL) is a NULL-terminated list of fields that others own once the child exists:
 * paths such as "spec.replicas", or "metadata.labels.KEY" and "metadata.annotations.KEY", where KEY
 * may hold dots. */
json_t *pass_apply_child(struct pass *pass, const json_t *owner, enum kind_id kind,
                         const json_t *want, const char *const *keep, struct err *err);

/* Deletes the children of this kind that `owner` controls and that this pass has not applied. */
bool pass_prune_children(struct pass *pass, const json_t *owner, enum kind_id kind,
                         struct err *err);

/* cluster_event_record of cluster/event.h, in the controller's name. */
void pass_event(struct pass *pass, const json_t *object, const char *type, const char *reason,
                const char *fmt, ...) printf_like(5, 6);
