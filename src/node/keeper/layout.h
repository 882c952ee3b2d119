/* layout.h: the data folder, and who may use which part of it.
 *
 *     kubeconfig           the invoking user's
 *     server/              the server's: state/ and images/. The keeper never looks inside
 *     keeper/              root's, and the keeper's working folder
 *       keeper.sock        where a server finds a keeper that has outlived the last one
 *       format, reserve    format.h and space.h
 *       layers/HEX/fs      unpacked layers; the server can see which exist
 *       claims/NAME        PersistentVolumeClaims
 *       logs/POD/NAME/     the server can read these
 *       scratch/POD/       emptyDirs, and what containers write to their roots
 *       skeleton/          empty mount points, below every image
 *       trash/             on its way in or out: half-unpacked layers, removed folders
 *       run/               a tmpfs in the keeper's own mount namespace: secrets, OCI bundles
 */
#pragma once

#include <sys/types.h>

#include "base/err.h"
#include "base/slice.h"

struct layout {
    char *data_dir, *kubeconfig, *server_dir, *state_dir, *image_dir, *keeper_dir; /* absolute */
    bool rootless; /* then both processes are the user who started knap, who owns all of it */
    uid_t server_uid;
    gid_t server_gid;
    uint32_t instance; /* tells this folder's links, table and cgroups from another's; never 0 */
    int server_lock, keeper_lock; /* each process closes the other's */
};

/* Makes the folder and takes the server's lock. Call layout_close even if this fails. */
bool layout_open(struct layout *layout, const char *data_dir, struct err *err);
/* Only sets the paths, from an absolute one. */
void layout_name(struct layout *layout, const char *data_dir);
/* Waits until it has the keeper's lock, or until `joined`, which it calls again and again while an
 * earlier keeper lives, is true. */
bool layout_await_keeper(struct layout *layout, bool (*joined)(void *), void *arg, struct err *err);
void layout_close(struct layout *layout);

/* Removes all that belongs to pods. Blocks. */
bool layout_sweep(const struct layout *layout, struct err *err);

bool layout_write_kubeconfig(const struct layout *layout, struct slice text, struct err *err);
