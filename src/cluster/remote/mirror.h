/* mirror.h: what is known of the API server's objects.
 *
 * News comes two ways that overtake each other, from watches and as the answers to knap's own
 * calls. Versions put it in order. Kubernetes calls them opaque, but those of one kind are etcd's
 * revisions, and knap relies on that. */
#pragma once

#include "cluster/remote/state.h"

/* An object's resourceVersion, or a list's; 0 if it has none. */
int64_t mirror_version(const json_t *object);

/* Gives the object its apiVersion and kind, which lists leave out, and drops its managedFields,
 * which an update keeps if they are not sent. */
void mirror_trim(enum kind_id kind, json_t *object);

/* Whether objects of that kind and namespace are mirrored. */
bool mirror_covers(const struct remote *remote, enum kind_id kind, const char *ns);

/* A whole object, from an answer. One that is not mirrored is ignored. */
void mirror_put(struct remote *remote, enum kind_id kind, const json_t *object);
/* knap has deleted it. */
void mirror_forget(struct remote *remote, enum kind_id kind, const char *key, const char *uid);

/* From a list or a watch. Fails if the whole object is needed and cannot be fetched. */
bool mirror_observe(struct remote *remote, enum kind_id kind, json_t *object, struct err *err);
void mirror_observe_gone(struct remote *remote, enum kind_id kind, const json_t *object);

/* Removes what a list did not have, unless it is newer than the list. `listed` is a set of keys. */
void mirror_sweep(struct remote *remote, enum kind_id kind, const struct map *listed,
                  int64_t version);

/* Asks the API server for the object, and mirrors it. */
json_t *mirror_fetch(struct remote *remote, enum kind_id kind, const char *key, struct err *err);
