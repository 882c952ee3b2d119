/* engine.h: runs pods, on a thread of its own.
 *
 * The control loop tells it what each workload (a Deployment, or a bare Pod) should be, and hears
 * back what became of each pod. Neither ever waits for the other. Every function but the first and
 * the last only posts a message, and is safe on any thread. */
#pragma once

#include <jansson.h>

#include "base/mailbox.h"
#include "node/node.h"

struct engine;

enum {
    ENGINE_MAX_PODS = 1000
};

/* A report is an object that says all there is to say about one pod:
 *
 *     namespace, name, uid
 *     deployment, ownerUID, hash, template   unless it is a bare Pod; the template only once
 *     status      of the Pod object
 *     events      [{type, reason, message}] since the last report
 *     stopping    it will not be ready again
 *     crashing    it was failing when it was told to stop
 *     gone        it has ended and its logs are removed; this is the last report
 *     logs        with `gone`, if it was crashing: container → the last records of its log
 */
struct engine_events {
    struct mailbox *mailbox; /* they run on its loop */
    void (*on_report)(void *arg, const json_t *report);
    void (*on_unknown_wake)(void *arg, const char *ns, const char *deployment);
    void (*on_claim_removed)(void *arg, const char *ns, const char *name, const char *failure);
    /* Takes `fd`, which is -1 if `failure` is set. */
    void (*on_listening)(void *arg, const union address *address, int fd, const char *failure);
    void (*on_yield)(void *arg, const char *ns, const char *revision, int pods);
    void (*on_found_awake)(void *arg, const char *ns, const char *revision);
    void (*on_devices)(void *arg, json_t *report); /* as node_report_devices gives it */
    void (*on_stopped)(void *arg);
    void *arg;
};

/* `devices` is the keeper's inventory, and is copied. Takes `survivors`, from
 * keeper_take_survivors, and adopts them. Their workloads are left as they are until engine_set. */
struct engine *engine_new(const struct node_options *options, const json_t *devices,
                          json_t *survivors, const struct engine_events *events, struct err *err);

enum workload_kind {
    WORKLOAD_DEPLOYMENT = 'd',
    WORKLOAD_POD = 'p',
};

/* `plan` is packed, and gains a reference. NULL removes the workload and stops its pods. */
void engine_set(struct engine *engine, enum workload_kind kind, const char *ns, const char *name,
                json_t *plan, int replicas);

/* As node_wake. */
void engine_wake(struct engine *engine, const char *ns, const char *deployment);

/* As node_reconsider. */
void engine_reconsider(struct engine *engine);

/* Stops a pod gracefully. A Deployment gets another in its place. */
void engine_stop_pod(struct engine *engine, const char *uid);

/* These three pass requests on to the keeper, which only the engine's loop talks to. */
void engine_remove_claim(struct engine *engine, const char *ns, const char *name, const char *uid);
void engine_listen(struct engine *engine, const union address *address);
void engine_prune_layers(struct engine *engine);

/* `started` runs exactly once, on the loop of the events, even if that is after engine_free. */
void engine_exec(struct engine *engine, const char *uid, const struct command_spec *spec,
                 command_started_fn *started, void *arg);

/* Stops every pod, starts no more, and ends with on_stopped. */
void engine_stop(struct engine *engine);

/* Waits for the thread. Pods that are left stay with the keeper, for the next server. Takes NULL.
 */
void engine_free(struct engine *engine);
