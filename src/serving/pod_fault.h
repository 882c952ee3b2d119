/* pod_fault.h: why a Pod is not ready, as its status tells it. No I/O. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

/* Ordered by weight. */
enum pod_fault_kind {
    POD_FAULT_NONE,
    POD_FAULT_STARTING,  /* it runs, and its probe does not pass yet */
    POD_FAULT_PASSING,   /* no room, or no registry, for now */
    POD_FAULT_RESOURCES, /* something that it needs is missing */
    POD_FAULT_CONTAINER, /* the image or the program is at fault */
};

struct pod_fault {
    enum pod_fault_kind kind;
    char *reason, *message; /* NULL for POD_FAULT_NONE */
};

struct pod_fault_rules {
    bool always_schedulable; /* a Pod that no node takes is waiting for a new node */
    bool kubelet;            /* the status is in Kubernetes' own words */
};

/* Takes NULL. */
struct pod_fault pod_fault_of(const json_t *pod, struct pod_fault_rules rules);
void pod_fault_fini(struct pod_fault *fault);
