/* cluster.h: the one way to objects. For the control loop only.
 *
 * HTTP clients and controllers share it. Reads come from this process, and a write has taken
 * effect when its call returns; cluster_sync waits for the disk. Every json_t that is returned is
 * a fresh tree that the caller owns and may edit; those passed in are borrowed and not changed.
 * `ns` is ignored for cluster-scoped kinds. cluster/local.h makes one, cluster/watch.h follows
 * changes, and cluster/controller.h builds reconcilers on it. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "api/kind.h"
#include "api/ownership.h"
#include "base/err.h"
#include "base/slice.h"

struct cluster;
struct config;
struct selector;

/* Takes NULL. Free controllers, subscriptions, watches and syncs first, and run the loop
 * afterwards to release its handles. Writes that still wait for the disk are flushed. */
void cluster_free(struct cluster *cluster);

uv_loop_t *cluster_loop(const struct cluster *cluster);

/* Wall time in milliseconds. Tests can set it, so reconcilers use no other clock. */
int64_t cluster_now_ms(const struct cluster *cluster);

/* The settings in force, never NULL. Valid until control returns to the loop. */
const struct config *cluster_config(const struct cluster *cluster);

/* The same, read anew, for another thread. The caller calls config_fini on it, and frees it. */
struct config *cluster_read_config(struct cluster *cluster);

/* The resourceVersion of the latest write, which is the version of any list made now. */
uint64_t cluster_version(const struct cluster *cluster);

/* NULL if it is absent, or if `name` is NULL. */
json_t *cluster_get(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name);
bool cluster_has(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name);

/* Every member but `kind` may be NULL. Only `fields` makes the search parse objects. */
struct cluster_query {
    enum kind_id kind;
    const char *ns;            /* NULL or empty: every namespace */
    const char *name;          /* only this object */
    const char *label, *value; /* those with this label value */
    const char *owner_uid;     /* those that name this owner */
    const struct selector *labels, *fields;
    const char *after; /* resume a scan after the item with this key */
};

/* Arrays in the order of their keys, never NULL. */
json_t *cluster_list(struct cluster *cluster, const struct cluster_query *query);
json_t *cluster_list_labeled(struct cluster *cluster, enum kind_id kind, const char *ns,
                             const char *label, const char *value);
json_t *cluster_list_owned(struct cluster *cluster, enum kind_id kind, const json_t *owner);

/* An object as it rests. Valid for one visit. */
struct cluster_item {
    const char *ns; /* empty if cluster-scoped */
    const char *name;
    const char *key;    /* "ns/name" */
    struct slice bytes; /* compact JSON; empty in cluster_scan_names */
};

/* Returns false to end the scan. It may read the cluster, but not write to it. */
typedef bool cluster_visit_fn(void *arg, const struct cluster_item *item);

/* Visit the matches in the order of their keys. The second form reads no object. */
void cluster_scan(struct cluster *cluster, const struct cluster_query *query,
                  cluster_visit_fn *visit, void *arg);
void cluster_scan_names(struct cluster *cluster, const struct cluster_query *query,
                        cluster_visit_fn *visit, void *arg);

/* What to do about fields that the schema does not know. */
enum cluster_fields {
    CLUSTER_FIELDS_IGNORE,
    CLUSTER_FIELDS_WARN,
    CLUSTER_FIELDS_STRICT,
};

enum cluster_propagation {
    CLUSTER_BACKGROUND,
    CLUSTER_FOREGROUND,
    CLUSTER_ORPHAN,
};

/* Every write takes NULL for its options, which is how controllers write. */
struct cluster_options {
    const char *user; /* the client; NULL for knap itself */
    bool dry_run;
    enum cluster_fields fields;
    json_t *warnings; /* an array that gains strings, or NULL */
    /* Who comes to own the fields. Without a name, metadata.managedFields stays as it is. */
    struct author author;

    /* Optional: has the last word on a create (`old` is NULL) or an update that was admitted. */
    bool (*permit)(const void *arg, const json_t *object, const json_t *old, struct err *err);
    const void *permit_arg;

    /* For cluster_delete. */
    enum cluster_propagation propagation;
    const char *if_uid, *if_version;
};

enum {
    CLUSTER_OBJECT_MAX = 3 * 512 * 1024 /* bytes as stored; more is ERR_TOO_LARGE */
};

/* These return the object as stored, or NULL. They fill in apiVersion and kind.
 *
 * Create keeps a UUID in metadata.uid only if knap itself chose it, as it does for a pod that runs
 * before its object exists. It ignores the status of a kind that has a status subresource, and so
 * does update. Update status changes nothing else. A metadata.resourceVersion or uid that differs
 * from the stored one is ERR_CONFLICT; an absent one makes the update unconditional. A write that
 * changes nothing keeps its version. An update that takes the last finalizer off a deleted object
 * removes it. */
json_t *cluster_create(struct cluster *cluster, enum kind_id kind, const json_t *object,
                       const struct cluster_options *options, struct err *err);
json_t *cluster_update(struct cluster *cluster, enum kind_id kind, const json_t *object,
                       const struct cluster_options *options, struct err *err);
json_t *cluster_update_status(struct cluster *cluster, enum kind_id kind, const json_t *object,
                              const struct cluster_options *options, struct err *err);

/* Returns the object's last state, which has a deletionTimestamp only if finalizers still hold it
 * (or, for a Namespace, its contents). Dependents go on later turns of the loop. */
json_t *cluster_delete(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                       const struct cluster_options *options, struct err *err);

/* A background delete for controllers: an absent object is success. */
bool cluster_remove(struct cluster *cluster, enum kind_id kind, const char *ns, const char *name,
                    struct err *err);

/* Calls `done` once, never inline, when every earlier write is on disk (`err` is NULL) or could
 * not be put there. The call or a cancel ends the handle. */
struct cluster_sync *cluster_sync(struct cluster *cluster,
                                  void (*done)(void *arg, const struct err *err), void *arg);
void cluster_sync_cancel(struct cluster_sync *sync);

/* Edits the object of a create or an update before it is admitted, as a mutating webhook does, and
 * so also what pass_apply_child compares. It may read the cluster. NULL removes it. */
typedef void cluster_mutate_fn(void *arg, enum kind_id kind, json_t *object);
void cluster_set_mutator(struct cluster *cluster, cluster_mutate_fn *mutate, void *arg);
