/* control.h: what the node's parts on the control loop share. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "cluster/controller.h"
#include "node/engine/engine.h"

#define NODE_NAME "knap"

struct node {
    struct cluster *cluster;
    struct keeper *keeper;
    struct engine *engine;
    struct network *network;
    struct mailbox *mailbox;
    struct address_text bridge_ip;
    struct controller *machine, *self, *deployments, *pods, *claims, *volumes, *services;

    json_t *devices;       /* the keeper's inventory */
    json_t *device_report; /* the engine's latest */
    void (*on_yield)(void *arg, const char *ns, const char *revision, int32_t pods);
    void (*on_found_awake)(void *arg, const char *ns, const char *revision);
    void *arg; /* of these two */

    struct image_store *images;
    struct controller *image_collector;
    struct image_op *image_collection;
    json_t *images_unused_ms; /* an image → since when, on the monotonic clock */
    int64_t images_swept_ms;

    struct map plan_parts; /* what plans share, by what it is made from */
    struct map linked;     /* "ns/name" → the controller of an object that uses service links */

    struct map records;  /* "ns/name" → struct pod_record */
    struct list remains; /* the records of crashed pods, the oldest first */
    struct list log_readers;
    json_t *pod_summaries; /* a Deployment's UID → a pod's name → rollout_pod_summary */

    struct map removed_claims; /* the UIDs of those whose folder is gone */
    struct map services_seen;  /* "ns/name" → struct service_record */
    struct map cluster_ips;    /* address → the same */
    uint32_t next_cluster_ip;

    void (*on_stopped)(void *arg);
    void *stopped_arg;
    bool stopping, closing;
};

/* A pod that the engine has been given or has told of, or the remains of one. */
struct pod_record {
    const char *key;
    char *uid;
    bool bare;
    json_t *logs; /* set for remains: container → records */
    struct list link;
};

/* machine.c: the Node object. */
extern const struct controller_type machine_controller, self_controller;
bool machine_ensure(struct node *node, struct err *err);

/* planner.c. `owner` is a Deployment or a bare Pod. The pass runs again when anything that the plan
 * was made from changes. *refusal is NULL, or a new {reason, message}. Returns a packed plan. */
json_t *planner_build(struct pass *pass, const json_t *owner, json_t **refusal);
void planner_forget(struct pass *pass);
void planner_on_node_change(struct controller *controller, void *context,
                            const struct cluster_change *change);
void planner_on_autoscaler_change(struct controller *controller, void *context,
                                  const struct cluster_change *change);
void planner_on_links_change(struct node *node, const char *ns);
void planner_fini(struct node *node);

/* images.c */
extern const struct controller_type image_collector;

/* deployments.c */
extern const struct controller_type deployment_controller;
void deployments_note_pod(struct node *node, const json_t *pod); /* one that was there first */

/* pods.c: Pod objects. */
extern const struct controller_type pod_controller;
/* Deletes the Pods that are not among the survivors, and has the owners of the others looked at. */
void pods_sweep(struct node *node, const json_t *survivors);
void pods_on_report(void *arg, const json_t *report);
struct pod_record *pods_find_record(struct node *node, const char *ns, const char *name);
void pods_fini(struct node *node);

/* logs.c: the container that was asked for, or else the default one. Borrowed. */
const char *pods_choose_container(const json_t *pod, const char *asked, struct err *err);

/* claims.c */
extern const struct controller_type claim_controller;
void claims_on_removed(void *arg, const char *ns, const char *name, const char *failure);

/* volumes.c: PersistentVolumes. `volume` may be NULL. */
extern const struct controller_type volume_controller;
json_t *volume_host_path(const json_t *volume); /* new, or NULL if it is no folder of the host */
bool volume_is_bound_to(const json_t *volume, const json_t *claim);
/* The error completes "The volume …". */
bool volume_suits(const json_t *volume, const json_t *claim, struct err *err);
/* The smallest one that a claim without a volumeName asks for. New, or NULL. */
json_t *volume_find(struct cluster *cluster, const json_t *claim);

/* services.c: core Services. */
extern const struct controller_type core_service_controller;
bool services_begin(struct node *node, struct err *err);
json_t *services_links(struct node *node, const char *ns); /* variable → value */
void services_on_listening(void *arg, const union address *address, int fd, const char *failure);
void services_fini(struct node *node);
