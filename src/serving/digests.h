/* digests.h: pins the image tags of a Revision to digests, once and for good.
 *
 * The digests go into the Revision's status, and count as pinned only once that is on disk:
 * otherwise a crash could give one Revision two images. Only Revisions that are on their way there
 * take memory. */
#pragma once

#include "cluster/controller.h"

struct digests;
struct image_store;

/* `revisions` is told when there is news of one. */
struct digests *digests_new(struct cluster *cluster, struct image_store *images,
                            struct controller *revisions);
void digests_free(struct digests *digests);

enum digests_state {
    DIGESTS_PINNED,
    DIGESTS_PENDING, /* no answer yet */
    DIGESTS_DELAYED, /* the last try failed for a cause that may pass */
    DIGESTS_MISSING, /* the last try failed, and something has to change */
};

/* For each pass over a Revision; it may edit the status. A failure is tried again with back-off,
 * and *cause describes it until the next call. */
enum digests_state digests_pin(struct digests *digests, struct pass *pass, json_t *revision,
                               const char **cause);

/* The Revision is gone. */
void digests_forget(struct digests *digests, const char *ns, const char *name);

/* Cuts every back-off short. */
void digests_retry_now(struct digests *digests);
