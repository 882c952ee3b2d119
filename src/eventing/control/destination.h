/* destination.h: from a Destination, {ref, uri, CACerts, audience}, to where events are sent. */
#pragma once

#include "cluster/controller.h"

struct destination {
    char *url;                 /* absolute */
    char *ca_certs, *audience; /* each may be NULL */
};

/* Fills an empty *out. A `ref` without a namespace is in that of the pass, which runs again when
 * the target changes, appears or goes: so a caller marks its condition, and does not fail the pass.
 * ERR_NOT_FOUND if the target does not exist, ERR_UNAVAILABLE while it has no address, and
 * ERR_INVALID if it never can. The message is fit for a condition. */
bool destination_resolve(struct pass *pass, const json_t *spec, struct destination *out,
                         struct err *err);

/* Leaves an empty one. */
void destination_fini(struct destination *destination);

/* Sets or removes the members PREFIXUri, PREFIXCACerts and PREFIXAudience of `object`, where
 * `prefix` is a path such as "status.sink". An empty destination removes all three. */
void destination_write(const struct destination *destination, json_t *object, const char *prefix);

/* NULL if knap has no such kind. */
const struct kind *reference_kind(const json_t *ref);
/* The object that a reference names, tracked by the pass, or NULL with the errors above. */
json_t *reference_get(struct pass *pass, const json_t *ref, struct err *err);

/* A new reference to the object; NULL for NULL. */
json_t *reference_to(const json_t *object);

/* Sets status.address and status.addresses, or removes them for NULL. */
void address_write(json_t *object, const char *url);
