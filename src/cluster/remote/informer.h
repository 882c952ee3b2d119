/* informer.h: keeps the mirror of one kind up to date. It lists in pages, then watches from the
 * list's version. A watch that ends resumes where it was; one whose version is no longer kept lists
 * again. Failures are tried again with back-off, or when the server says. */
#pragma once

#include "cluster/remote/state.h"

/* `listed` is called after the first list. Nothing starts inline. */
struct informer *informer_new(struct remote *remote, const struct remote_kind *spec,
                              void (*listed)(struct remote *remote));
/* Takes NULL. */
void informer_free(struct informer *informer);

bool informer_has_listed(const struct informer *informer);

/* Why it is not watching; NULL if it is. */
const char *informer_problem(const struct informer *informer);
