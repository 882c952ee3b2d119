/* secrets.h: how the parts that complete an Ingress read Secrets. */
#pragma once

#include "base/map.h"
#include "cluster/controller.h"
#include "gateway/ingress.h"

struct secrets {
    struct cluster *cluster;
    struct pass *pass; /* that is to run again when the Secret changes; NULL during start-up */
};

/* Only of the Ingress's own namespace, so the right to write an Ingress opens no other's keys. */
static inline json_t *secrets_get(const struct secrets *secrets, const struct ingress *ingress,
                                  const char *name)
{
    if (secrets->pass)
        pass_track(secrets->pass, KIND_SECRET, ingress->ns, name);
    return cluster_get(secrets->cluster, KIND_SECRET, ingress->ns, name);
}
