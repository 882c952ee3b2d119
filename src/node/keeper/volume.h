/* volume.h: the folders behind a pod's volumes. */
#pragma once

#include "node/keeper/pod.h"

/* Writes the volumes that the server supplies the files of. */
bool kept_volumes_write(const struct kept_pod *pod, struct err *err);

/* For an errand inside the sandbox: makes the others, unless an earlier one has. */
bool kept_volumes_prepare(const struct kept_pod *pod, struct err *err);

/* For an errand with a mount namespace of its own: the absolute path to bind for one of the
 * container's mounts, or NULL. The caller frees it. */
char *kept_volume_source(const struct kept_container *container, size_t mount_index,
                         bool *read_only, struct err *err);

bool kept_volume_update(struct kept_pod *pod, struct keep_order *order, struct err *err);
bool kept_claim_remove(struct keep *keep, struct keep_order *order, struct err *err);
