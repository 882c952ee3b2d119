/* oci.h: a container's config.json, by the OCI runtime specification. No I/O.
 *
 * The network, IPC and UTS namespaces and the cgroup are not in it: crun is started inside them. */
#pragma once

#include <jansson.h>

#include "node/keeper/identity.h"

/* Capabilities are sets of bits, by their numbers. */
uint64_t oci_default_capabilities(void);
bool oci_capabilities(const struct keeper_container_spec *spec, uint64_t *set, struct err *err);

struct oci_input {
    const struct keeper_pod_spec *pod;
    const struct keeper_container_spec *container;
    const struct identity *identity;
    const char *root;
    uint64_t capabilities;
    const char *syscall_filter; /* from syscalls_filter, or NULL */
    pid_t share_with;           /* the process whose PID namespace to join, or 0 */
};

json_t *oci_config(const struct oci_input *input);

void oci_add_terminal(json_t *config);

/* Each replaces an earlier mount at the same place. The first takes `mount`. */
void oci_add_mount(json_t *config, json_t *mount);
void oci_add_bind(json_t *config, const char *source, const char *destination, bool read_only);
/* Puts each mount before those that lie inside it. */
void oci_order_mounts(json_t *config);

json_t *oci_strings(const char *const *list);
