/* sidecar.h: what `knap sidecar`, the pods that have it and the leader agree on. */
#pragma once

#include "api/keys.h"

/* On a Revision: "true" or "false". */
#define ANNOTATION_SIDECAR PREFIX_KNAP "sidecar"
#define PREFIX_QUEUE_SIDECAR "queue.sidecar.serving.knative.dev/"

/* Upstream's name and ports, which admission keeps free. */
#define SIDECAR_CONTAINER "queue-proxy"

enum {
    SIDECAR_PORT = 8012,
    SIDECAR_ADMIN_PORT = 8022,
    /* How long a pod that is going waits for one more request. Its address leaves the public
     * Service through the leader, so this covers a change of leader. */
    SIDECAR_QUIET_S = 15,
};

/* On the admin port. The first is answered when the app may be stopped. The second gives
 * {requests, requestMicroseconds, open} of the requests that no gateway has counted. */
#define SIDECAR_PATH_DRAIN "/wait-for-drain"
#define SIDECAR_PATH_DEMAND "/demand"
