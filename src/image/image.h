/* image.h: the images of one machine, and the way to registries.
 *
 * Functions are safe on any thread, except that an operation is started, cancelled and called back
 * on the thread of the loop that it names. Its callback runs once, never inline, and not at all
 * after image_op_cancel; either event ends the handle. `err` is NULL on success. Arguments are
 * copied before the starting function returns, and those of a callback last for that call.
 *
 * ERR_UNAVAILABLE (a registry that is down, slow or overloaded) and ERR_SYSTEM (a full disk) may
 * pass. The rest stay until something is changed: ERR_NOT_FOUND, ERR_UNAUTHORIZED, and for a faulty
 * reference or image ERR_INVALID, ERR_MALFORMED, ERR_TOO_LARGE and ERR_UNSUPPORTED. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "base/err.h"
#include "base/map.h"

struct image_op;
struct image_store;

enum {
    IMAGE_DIGEST_SIZE = sizeof "sha256:" + 64
};

static inline bool image_error_may_pass(const struct err *err)
{
    return err->code == ERR_UNAVAILABLE || err->code == ERR_SYSTEM;
}

struct image_layer {
    char digest[IMAGE_DIGEST_SIZE];  /* of the blob, for image_store_open_blob */
    char diff_id[IMAGE_DIGEST_SIZE]; /* of the tar archive in it, for layer_unpack */
    int64_t size;                    /* of the blob */
};

struct image {
    char *pinned;                       /* "registry/repository@sha256:..." */
    json_t *entrypoint, *cmd, *env;     /* arrays of strings, perhaps empty */
    char *user, *workdir, *stop_signal; /* NULL if the image sets none */
    struct image_layer *layers;         /* the lowest first; one may occur twice */
    size_t layer_count;
};

/* Takes NULL. */
void image_free(struct image *image);
void image_drop(struct image **image);

/* Makes the folder if need be, and clears away what a crash left in it. Starts no thread. */
struct image_store *image_store_open(const char *dir, struct err *err);

/* Call once every operation has ended or been cancelled. Waits briefly for the threads. Takes NULL.
 */
void image_store_close(struct image_store *store);

/* The image that `reference` names if all of it is in the store, else ERR_NOT_FOUND. Reads a few
 * small files, and waits for no operation. The caller frees it. */
struct image *image_store_lookup(struct image_store *store, const char *reference, struct err *err);

/* A read-only descriptor of a layer's blob, or -1. It stays good if the image is removed. */
int image_store_open_blob(struct image_store *store, const char *digest, struct err *err);

/* Adds the diff id of every stored layer to `diff_ids`, as a key whose value is not NULL. A layer
 * that was unpacked and is not among them belongs to no image any more. Reads no file. */
void image_store_diff_ids(struct image_store *store, struct map *diff_ids);

/* An array, sorted by name, of {name, digest, size, source: "import" or "pull", added}. An image
 * that has no tag is named by its digest. Reads no file. */
json_t *image_store_list(struct image_store *store);

/* What to ask for, and how to reach its registry. All but `reference` may be NULL or zero. */
struct image_request {
    const char *reference;
    const json_t *pull_secrets;      /* an array of Secret objects; other types are passed over */
    const char *insecure_registries; /* hosts, with or without a port, separated by commas */
    const char *registry_ca;         /* PEM certificates to trust besides the system's */
    int64_t timeout_ms;              /* for the whole operation; a stall always times out */
};

/* Gives "registry/repository@sha256:...". An imported image and a reference that has a digest are
 * resolved without a registry; any other tag is asked for anew. Never waits behind a pull. */
struct image_op *image_resolve(struct image_store *store, uv_loop_t *loop,
                               const struct image_request *request,
                               void (*done)(void *arg, const char *pinned, const struct err *err),
                               void *arg);

enum image_pull_policy {
    IMAGE_PULL_IF_NOT_PRESENT,
    IMAGE_PULL_ALWAYS, /* asks the registry, unless the image was imported */
    IMAGE_PULL_NEVER,
};

/* Of a container's imagePullPolicy. NULL and anything unknown is IfNotPresent. */
enum image_pull_policy image_pull_policy_of(const char *text);

/* Brings the image into the store, synced. `done` owns `image`, which is NULL on failure. */
struct image_op *image_ensure(struct image_store *store, uv_loop_t *loop,
                              const struct image_request *request, enum image_pull_policy policy,
                              void (*done)(void *arg, struct image *image, const struct err *err),
                              void *arg);

/* The result is an array with the items of image_store_list that were added or removed. */
typedef void image_change_fn(void *arg, const json_t *images, const struct err *err);

/* Takes `fd`, a file, pipe or socket, and reads an OCI or `docker save` archive from it, gzipped or
 * not. With a `name` the archive must hold one image, which gets that name instead of its own. */
struct image_op *image_import(struct image_store *store, uv_loop_t *loop, int fd, const char *name,
                              image_change_fn *done, void *arg);

/* Removes a tag, and the image with its last tag; or, given a digest, the image and its tags. Then
 * deletes the blobs that no image needs. */
struct image_op *image_remove(struct image_store *store, uv_loop_t *loop, const char *reference,
                              image_change_fn *done, void *arg);

/* An array of "registry/repository@digest": the images that were pulled, and that no key of
 * `references` stands for. A key need not be a reference. Reads no file. */
json_t *image_store_unused(struct image_store *store, const struct map *references);

/* Removes the images of such an array, except one that has been imported since. */
struct image_op *image_collect(struct image_store *store, uv_loop_t *loop, const json_t *unused,
                               image_change_fn *done, void *arg);

/* Whether `wanted`, a reference that is in the store, would be gone after removing `reference`. */
bool image_removal_affects(struct image_store *store, const char *reference, const char *wanted);

/* Of a download. `layers` is 0 until the manifest is known. */
struct image_progress {
    int64_t bytes;
    size_t layers, layers_done;
};

struct image_progress image_op_progress(const struct image_op *op);

/* Takes NULL. The loop must turn once more, as after uv_close. */
void image_op_cancel(struct image_op *op);
