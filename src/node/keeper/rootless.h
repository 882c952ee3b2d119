/* rootless.h: a keeper that was started without root.
 *
 * It enters a user and a network namespace of its own, and there does all that it would do on the
 * host. The server stays outside, so its listeners, registries and sinks are the host's. Two small
 * processes join the sides: knap-feed, inside, makes the sockets with which the server reaches pods
 * (base/socket_feed.h), and knap-outpost, outside, maps the IDs, runs the uplink, and kills the
 * pods should the keeper die, since there may be no cgroup to find them by later. */
#pragma once

#include "base/buf.h"
#include "base/json.h"
#include "node/keeper/idmap.h"

struct keep;
struct keeper_pod_spec;

/* All zero with root. */
struct rootless {
    bool active;
    struct id_counts ids;
    int feed, outpost; /* sockets */
    pid_t feed_pid, outpost_pid;
    struct buf remarks; /* what is amiss with the IDs or the uplink, and the fix */
};

/* Both do nothing with root. Enter before any other namespace, and leave even if that failed. */
bool rootless_enter(struct keep *keep, const char *pod_cidr, struct err *err);
void rootless_leave(struct keep *keep);

/* Of enum keeper_lack. */
uint32_t rootless_lacks(const struct keep *keep);
/* For the log: what is not enforced here, and why. NULL with root. The caller frees it. */
char *rootless_describe(const struct keep *keep);

/* Where there is only one ID, all that is asked for becomes that one. Where there is a range, an ID
 * beyond it is refused. `config` is a container's OCI configuration. */
bool rootless_fit_pod(const struct keep *keep, struct keeper_pod_spec *pod, struct err *err);
bool rootless_fit_container(const struct keep *keep, json_t *config, struct err *err);
