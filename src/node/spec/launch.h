/* launch.h: turns a plan into the keeper's requests. No I/O.
 *
 * Each struct owns what its `spec` points to, apart from what it borrows from the arguments that
 * it was built from. Start from {0}, and call _fini also after a failure. */
#pragma once

#include "image/image.h"
#include "node/spec/files.h"
#include "node/spec/strings.h"

struct sandbox_launch {
    struct keeper_pod_spec spec;
    int64_t renew_after_ms; /* as in struct files */

    struct keeper_volume *volumes;
    struct files *files;
    size_t volume_count;
    char hostname[64];
    struct buf hosts, resolv_conf;
    struct strings sysctls;
};

/* `host_search` is an array of the host's search domains, and may be NULL. */
bool sandbox_launch_build(struct sandbox_launch *launch, const struct files_context *context,
                          const json_t *host_search, struct err *err);
void sandbox_launch_fini(struct sandbox_launch *launch);

struct container_launch {
    struct keeper_container_spec spec; /* the caller sets `run` and `devices` */

    struct strings layers, args, env, cap_add, cap_drop, sub_paths;
    char *user, *group;
    uint32_t *groups;
    struct keeper_mount *mounts;
};

/* `env` is from env_resolve. */
bool container_launch_build(struct container_launch *launch, const json_t *pod_spec,
                            const json_t *container, const json_t *env, const struct image *image,
                            struct err *err);
void container_launch_fini(struct container_launch *launch);

/* The number of an image's stop signal, such as "SIGQUIT" or "3". SIGTERM if NULL or unknown. */
int launch_stop_signal(const char *name);
