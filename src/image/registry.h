/* registry.h: the pull side of the OCI distribution spec, for one repository. Everything blocks. */
#pragma once

#include "api/image_ref.h"
#include "image/fetch.h"
#include "image/manifest.h"

/* For one thread. It remembers the scheme and the login that worked. */
struct registry;

/* What a registry is reached with. Borrowed for as long as a `struct registry` lives. */
struct registry_access {
    const json_t *logins; /* from credentials_for */
    const char *insecure_registries, *registry_ca;
    const struct cutoff *cutoff;
};

struct registry *registry_new(const struct image_ref *ref, const struct registry_access *access,
                              struct err *err);
/* Another one, for another thread, that starts with what this one has learnt. */
struct registry *registry_clone(const struct registry *registry, struct err *err);
void registry_free(struct registry *registry);
void registry_drop(struct registry **registry);

/* The digest that the reference has now. Docker Hub does not count this as a pull. */
bool registry_resolve(struct registry *registry, struct digest *digest, struct err *err);

/* The index or manifest of the reference, checked against its digest if it has one. */
bool registry_get_manifest(struct registry *registry, struct buf *out, struct err *err);

/* Fills and seals `draft`, and checks its size and digest. A broken transfer is resumed. */
bool registry_download(struct registry *registry, const struct descriptor *wanted, bool is_manifest,
                       struct draft *draft, struct err *err);
