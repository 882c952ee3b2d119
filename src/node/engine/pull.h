/* pull.h: gets an image ready to run: in the store, and its layers unpacked. */
#pragma once

#include "base/list.h"
#include "image/image.h"

struct keeper;
struct pull;

struct puller {
    uv_loop_t *loop;
    struct image_store *store;
    struct keeper *keeper;
    struct map pulls; /* those under way, so that the pods of one plan share one */
};

/* The container's image, if it can run as it is and its pull policy allows that; else NULL. Reads
 * two small files. The caller frees it. */
struct image *puller_ready_image(struct puller *puller, const json_t *container);
/* The same, whatever the policy. */
struct image *puller_unpacked_image(struct puller *puller, const json_t *container);
bool puller_has_image(struct puller *puller, const json_t *container);

/* A member of its owner. */
struct pull_wait {
    /* Runs once, never inline. Either argument is NULL, and both last for the call. */
    void (*done)(struct pull_wait *wait, const struct image *image, const struct err *failure);
    /* Every second until then: how far it has come, as a sentence. */
    void (*progress)(struct pull_wait *wait, const char *text);
    struct pull *pull;
    struct list link;
};

void pull_wait_start(struct pull_wait *wait, struct puller *puller, const json_t *plan,
                     const json_t *container);
/* Harmless if it does not wait. A pull that nobody waits for carries on, so that a caller who gave
 * up on a large image finds it there the next time. */
void pull_wait_cancel(struct pull_wait *wait);

/* Removes the unpacked layers that belong to no stored image. */
void puller_prune(struct puller *puller);

/* Cancels every pull. Nobody may be waiting. */
void puller_fini(struct puller *puller);
