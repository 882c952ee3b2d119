/* wildcard.h: the wildcard Certificates of the namespaces that namespace-wildcard-cert-selector
 * picks. */
#pragma once

#include "cluster/controller.h"

/* The name of the wildcard Certificate that covers `host` in the pass's namespace, whether or not
 * it exists yet; or NULL. It points into `host`. */
const char *wildcard_for(struct pass *pass, const char *host);
