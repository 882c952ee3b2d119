/* replicas.h: the commands' way to knap's own endpoints. Standalone, the API server has them. On
 * Kubernetes each replica does, and is reached through the API server's proxy for pods. */
#pragma once

#include "cli/client.h"

/* Start from {0}. */
struct replicas {
    struct client *client;
    size_t count;
    json_t *pods; /* their names, the leader's first; NULL if standalone */
    char *token;
};

/* On Kubernetes, they see the caller as `account`, "NAME" in the client's namespace or "NS/NAME".
 * NULL is the install's operator. A replica that is not ready is left out, with a warning. */
bool replicas_find(struct replicas *replicas, struct client *client, const char *account,
                   struct err *err);
void replicas_fini(struct replicas *replicas);

/* NULL if standalone. */
const char *replicas_name(const struct replicas *replicas, size_t index);

/* client_call, to one of them. */
json_t *replicas_call(const struct replicas *replicas, size_t index, struct client_request request,
                      struct err *err);

#define REPLICAS_ACCOUNT_FLAG(field)                                                               \
    {                                                                                              \
        "account", 0, "NAME", "On Kubernetes: the ServiceAccount to act as, if not knap-operator", \
            .text = &(field)                                                                       \
    }
