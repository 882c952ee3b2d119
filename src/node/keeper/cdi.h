/* cdi.h: devices, as the Container Device Interface describes them
 * (https://github.com/cncf-tags/container-device-interface/blob/main/SPEC.md).
 *
 * A spec names host files to mount and programs to run as root, so only the keeper reads one. The
 * server knows a device by its qualified name, "nvidia.com/gpu=0". Everything here blocks. */
#pragma once

#include "base/json.h"
#include "node/keeper/devices.h"

/* Reads the specs in `dirs`, of which a later one overrides an earlier one, into a new catalog:
 * qualified name → {spec, device, file}. A file or a device that cannot be used is left out, and
 * the array `warnings` (may be NULL) gains a sentence about it. */
json_t *cdi_load(const char *const *dirs, json_t *warnings);

/* A new array with each piece of hardware once, whatever names and groups it is listed under:
 * {resource, name, product}. `name` is qualified, and `product` is absent if it is not known.
 * `nvidia_dir` is where NVIDIA's driver describes its cards. */
json_t *cdi_inventory(const json_t *catalog, const char *nvidia_dir);

/* Makes the edits of the named devices in an OCI configuration, and appends a struct device_rule
 * to `rules` for each node that the container may open. */
bool cdi_apply(json_t *config, const json_t *catalog, const char *const *names, struct buf *rules,
               struct err *err);
