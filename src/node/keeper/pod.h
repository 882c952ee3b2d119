/* pod.h: pods and their containers, as the keeper holds them. pod.c and container.c share it.
 *
 *     run/pods/UID/        hosts, hostname, resolv.conf, volumes/NAME
 *     run/pods/UID/N/      the bundle of the container with serial number N
 *     scratch/UID/         volumes/NAME, and N/ for what that container writes
 */
#pragma once

#include "node/keeper/keep.h"
#include "node/keeper/logfile.h"
#include "node/keeper/sandbox.h"

struct kept_pod {
    struct list link;
    struct keep *keep;
    struct keep_order order; /* its call is the pod's ID */
    const struct keeper_pod_spec *spec;
    char *run_dir, *scratch_dir, *cgroup;
    char *runtime;           /* the program that runs its containers; NULL: crun */
    struct sandbox *sandbox; /* NULL until it has been made, and for good if that failed */
    struct err failure;      /* why no container can start */
    struct list containers;
    struct kept_container *pause; /* holds the PID namespace, if the containers share one */
    unsigned execs, sessions;     /* the first counts the second too */
    unsigned errands;             /* those that must end before the pod can be removed */
    bool frozen;
    struct errand *reclaimer; /* pages it out */
    uint64_t reclaim_call;
    bool ending;
    uint64_t removal_call;
};

enum kept_state {
    KEPT_WAITING, /* for the sandbox, or for the pause container */
    KEPT_LAUNCHING,
    KEPT_CREATED, /* prepared: its first process is crun, which waits to become the command */
    KEPT_RUNNING,
    KEPT_ENDED, /* its leftovers are being removed */
};

struct kept_container {
    struct list link;
    struct kept_pod *pod;
    struct keep_order order;
    const struct keeper_container_spec *spec;
    enum kept_state state;
    char *bundle, *scratch_dir, *cgroup;
    struct errand *launcher;
    struct reaper_watch process;
    struct logfile *log;
    int pending_signal;
};

/* One that is not being removed, or NULL. */
struct kept_pod *kept_pod_find(struct keep *keep, uint64_t id);

bool kept_pod_create(struct keep *keep, struct keep_order *order, struct err *err);
bool kept_pod_remove(struct keep *keep, struct keep_order *order, struct err *err);
bool kept_pod_list_ports(struct kept_pod *pod, struct keep_order *order, struct err *err);
bool kept_pod_expose_loopback(struct kept_pod *pod, struct keep_order *order, struct err *err);

/* Kills the containers and removes the pod. */
void kept_pod_end(struct kept_pod *pod);

/* Call after any change: launches the containers that can start, or carries a removal on. It may
 * free the pod. */
void kept_pod_advance(struct kept_pod *pod);

/* One that has not ended, or NULL. */
struct kept_container *kept_container_find(struct kept_pod *pod, const char *name);

bool kept_container_start(struct kept_pod *pod, struct keep_order *order, struct err *err);
bool kept_container_prepare(struct kept_pod *pod, struct keep_order *order, struct err *err);
bool kept_container_signal(struct kept_pod *pod, struct keep_order *order, struct err *err);

void kept_container_add_pause(struct kept_pod *pod);
/* Of a container that waits. The second frees it. */
void kept_container_launch(struct kept_container *container);
void kept_container_refuse(struct kept_container *container, const struct err *failure);
void kept_container_kill(struct kept_container *container);

/* Whether it was only prepared, and no start has asked for it yet. */
static inline bool kept_container_is_ahead(const struct kept_container *container)
{
    return container->order.request.verb == KEEPER_PREPARE;
}

static inline bool kept_container_has_devices(const struct kept_container *container)
{
    return container->spec->devices && *container->spec->devices;
}
