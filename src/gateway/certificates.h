/* certificates.h: gives the hosts of an Ingress the certificates that its spec.tls names. Each
 * Secret is parsed once, however many hosts share it. For the control loop. */
#pragma once

#include "gateway/secrets.h"

/* Start from {0}. */
struct certificates {
    struct map by_secret; /* "namespace/name" */
};

/* For an Ingress that no request can see yet. A host whose Secret is missing has no certificate;
 * one whose Secret went bad keeps the last good one. The object's owner reports both. */
void certificates_attach(struct certificates *certificates, struct ingress *ingress,
                         const json_t *object, const struct secrets *secrets);

/* The Secret was deleted. */
void certificates_forget(struct certificates *certificates, const char *ns, const char *name);
void certificates_fini(struct certificates *certificates);
