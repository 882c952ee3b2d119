/* hosts.h: the names under which a Route is reached. */
#pragma once

#include "cluster/controller.h"

/* An array with the Route's own entry first, then one for each tag in alphabetical order:
 *
 *     tag       "" for the Route itself
 *     name      of its placeholder Service
 *     local     name.namespace.svc.cluster.local
 *     external  its public host; absent if it is cluster-local
 *     tls       see https.h
 *
 * Fails, naming the cause, if a template does not give each a valid name of its own. */
json_t *hosts_of_route(struct pass *pass, const json_t *route, struct err *err);

/* The URL of an entry. The caller frees it. */
char *hosts_url(const struct pass *pass, const json_t *entry);
