/* standing.h: what a revision's Pod object says about the pod. No I/O. */
#pragma once

#include "api/keys.h"
#include "base/address.h"
#include "base/json.h"

/* On a pod that the leader is about to remove: since when, in RFC 3339. */
#define ANNOTATION_DRAINING PREFIX_KNAP "draining"

/* It counts as a replica of its ReplicaSet. Takes NULL. */
bool standing_live(const json_t *pod);

/* Where it takes requests. False until it has an address. */
bool standing_address(const json_t *pod, union address *address);

/* The probes that must pass before it takes requests, as an array of {container, probe}: empty if
 * the kubelet's word is enough, and NULL if no probe from outside can show it ready now. */
json_t *standing_probes(const json_t *pod);

/* Whether it keeps failing to start. The caller frees *message, which any client may see. */
bool standing_failure(const json_t *pod, const char **reason, char **message);

/* How many devices of this name, such as "nvidia.com/gpu", it asks for. */
int64_t standing_devices(const json_t *pod, const char *resource);

/* The device for lack of which no node takes it, or NULL. Borrowed from the pod. */
const char *standing_awaited_device(const json_t *pod);
