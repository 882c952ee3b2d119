/* state.h: what the files of the engine share. All of it belongs to the engine's thread.
 *
 * A workload has pods, and a pod has containers. Each level is level-triggered: an event changes
 * some state, and then pod_advance or the workload's next pass does whatever has become possible.
 * Workloads are passed over, and pods are freed, only from the top of the loop, so no callback
 * loses an object under its feet. */
#pragma once

#include "base/delay.h"
#include "base/loop_thread.h"
#include "base/random.h"
#include "node/engine/engine.h"
#include "node/engine/prober.h"
#include "node/engine/pull.h"
#include "node/log/archive.h"
#include "node/spec/plan.h"

struct engine {
    struct loop_thread thread;
    struct keeper *keeper;
    struct node_hooks hooks;
    struct engine_events events;
    struct token_key *token_key;
    struct address_text host_ip;
    json_t *host_search; /* the host's search domains */
    struct checker checker;
    struct puller puller;
    struct drain_door *door;
    struct log_archive log_archive;

    struct map workloads;   /* by "kind/ns/name" */
    struct map pods;        /* by UID */
    json_t *committed;      /* the sum of the scheduled pods' requests */
    unsigned starting;      /* containers that are launched and have not been ready yet */
    bool room_changed;      /* an unscheduled pod may fit now */
    _Atomic bool contended; /* some pod waits for room; the one field that other threads use */

    struct list touched; /* workloads that are due a pass */
    struct delay *pass_timer;
    struct list changed; /* pods that are due a report */
    struct delay *report_timer;
    struct list errands; /* requests made for the control loop */
    struct list execs;   /* clients' commands that are being started */

    bool stopping, stopped;
};

struct workload {
    struct engine *engine;
    const char *key;
    json_t *packed; /* NULL: not known yet, or removed */
    json_t *plan;   /* open while it has pods, or wants some */
    int replicas;
    int64_t awake_until_ms; /* monotonic; until then it has at least one pod */
    struct delay *timer;    /* made on demand */
    struct list pods;       /* the oldest first */
    struct list touched;
};

enum container_role {
    CONTAINER_INIT,
    CONTAINER_SIDECAR, /* an init container with restartPolicy Always */
    CONTAINER_APP,
};

enum container_state {
    CONTAINER_WAITING, /* for its turn, for a better plan, or for `timer` */
    CONTAINER_PULLING,
    CONTAINER_LAUNCHED, /* the keeper is starting it */
    CONTAINER_RUNNING,
    CONTAINER_DONE, /* for good */
};

/* What the probes of one run have found. */
struct health {
    struct check_target target;
    struct prober *startup, *readiness, *liveness;
    struct prober *port; /* a revision's serving port, where no other probe connects to it */
    struct check *post_start;
    bool probing, post_started, started, probe_ready, port_ready;
    bool was_ready; /* at some time in this run */
    char *cause;    /* why it is not ready */
};

struct container {
    struct pod *pod;
    const json_t *spec; /* within the pod's plan */
    enum container_role role;
    enum container_state state;
    const char *reason; /* why it waits, or NULL */
    char *message;
    struct delay *timer; /* back-off while it waits, and the time left to stop while it runs */
    unsigned setbacks;   /* in a row; sets the back-off */
    struct pull_wait pull;

    uint32_t runs; /* launched so far */
    json_t *env;
    char *image_id;
    int stop_signal;
    int64_t started_ns, started_wall_ms;
    struct health health;
    bool counted; /* in engine->starting */

    bool ending;        /* it has been asked to stop */
    int64_t kill_at_ms; /* monotonic */
    bool signal_due;    /* at `timer`, since it was too young for it */
    struct check *pre_stop;
    char *killed_for;             /* the failed probe or hook that ends this run */
    json_t *ended, *ended_before; /* its last two ContainerStateTerminated */
    uint32_t ended_run;
};

enum pod_stage {
    POD_UNSCHEDULED,
    POD_SCHEDULED, /* and has no sandbox */
    POD_SANDBOXED,
    POD_RESETTING, /* a sandbox that failed is being removed */
    POD_REMOVING,
};

enum pod_condition {
    POD_CONDITION_SCHEDULED,
    POD_CONDITION_SANDBOX,
    POD_CONDITION_INITIALIZED,
    POD_CONDITION_READY,
    POD_CONDITION_COUNT,
};

/* What the pod listens on, looked at while a probe is refused. */
struct port_watch {
    struct keeper_call *call;
    int64_t next_ms;
    int64_t waited_ms; /* for the serving port */
    json_t *exposed;   /* the ports whose loopback is reached, as keys */
    char *mismatch;    /* set while it listens on another port than the declared one */
};

struct pod {
    struct engine *engine;
    struct workload *workload;
    struct list link, changed;
    json_t *plan;
    char *name;
    char uid[UUID_SIZE];
    struct address_text ip;
    struct pod_identity identity;
    uint16_t serving_port; /* of a revision's pod; else 0 */

    enum pod_stage stage;
    json_t *requests; /* while they are committed */
    struct keeper_pod *sandbox;
    struct keeper_call *removal;
    struct delay *timer; /* back-off for the sandbox, renewal of tokens, or the end */
    unsigned setbacks;
    struct port_watch ports;

    struct container *containers;
    size_t container_count;

    bool conditions[POD_CONDITION_COUNT];
    int64_t condition_ms[POD_CONDITION_COUNT]; /* wall time of each one's last change */
    int64_t start_ms;
    char *unscheduled_message;
    const char *finished; /* a bare Pod's last phase */

    /* What a waiting caller is told, while it cannot start. */
    char *failure_reason, *failure_message;

    bool announced; /* the gateway has heard of it */
    bool stopping, draining, crashing;
    int64_t kill_at_ms; /* monotonic */
    struct delay *drain_timer;

    bool reported;
    json_t *events, *logs;
};

#define pod_each_container(item, pod)                   \
    for (struct container * (item) = (pod)->containers; \
         (item) < (pod)->containers + (pod)->container_count; (item)++)

/* engine.c */
void engine_post_report(struct engine *engine, json_t *report); /* takes it */
void engine_notice_idle(struct engine *engine);

/* exec.c */
void execs_abandon(struct engine *engine);

/* workload.c */
struct workload *workload_ensure(struct engine *engine, const char *key);
void workload_set(struct workload *workload, json_t *packed, int replicas);
void workload_wake(struct workload *workload);
void workload_touch(struct workload *workload); /* asks for a pass */
void workload_free(struct workload *workload);
void workloads_pass(void *arg); /* of the engine */

/* pod.c */
void pod_start(struct workload *workload);
void pod_replan(struct pod *pod, json_t *plan);
void pod_advance(struct pod *pod);
void pod_stop(struct pod *pod);
void pod_drained(struct pod *pod);
void pod_free(struct pod *pod);
int64_t pod_grace_ms(const struct pod *pod);
/* Tells the callers that wait for its revision, now and on each wake-up, that it cannot start. */
void pod_fail(struct pod *pod, const char *reason, const char *fmt, ...) printf_like(3, 4);
void pod_repeat_failure(struct pod *pod);
void pod_clear_failure(struct pod *pod);

static inline const char *pod_namespace(const struct pod *pod)
{
    return obj_str(pod->plan, "namespace");
}

/* NULL unless it serves a Knative revision. */
static inline const char *pod_revision(const struct pod *pod)
{
    return obj_str(pod->plan, "revision");
}

/* drain.c */
struct drain_door *drain_door_new(struct engine *engine);
void drain_door_close(struct drain_door *door);
void drain_start(struct pod *pod); /* leads to pod_drained */

/* container.c */
void container_init(struct container *container, struct pod *pod, size_t index);
void container_fini(struct container *container);
void container_start(struct container *container);
void container_on_started(struct container *container);
void container_on_start_failed(struct container *container, const struct err *failure);
void container_on_exited(struct container *container, const struct keeper_exit *exit);
/* Runs its preStop hook, sends its stop signal, and kills it after `grace_ms`. */
void container_stop(struct container *container, int64_t grace_ms);
/* Drops whatever is under way, without a word to the keeper, and has it wait. */
void container_reset(struct container *container);
void container_set_waiting(struct container *container, const char *reason, const char *message);
int64_t backoff_ms(unsigned setbacks);

static inline const char *container_name(const struct container *container)
{
    return obj_str(container->spec, "name");
}

static inline bool container_alive(const struct container *container)
{
    return container->state == CONTAINER_LAUNCHED || container->state == CONTAINER_RUNNING;
}

/* Whether its last run ended in failure. */
static inline bool container_failed(const struct container *container)
{
    return obj_int(container->ended, "exitCode", 0) != 0;
}

/* health.c */
void health_advance(struct container *container); /* starts the probes whose time has come */
void health_hurry(struct container *container);
void health_stop(struct container *container);
bool health_ready(const struct container *container);

/* ports.c */
void ports_on_refused(struct pod *pod, uint16_t port, int64_t waited_ms, bool readiness);
void ports_on_reached(struct pod *pod, uint16_t port);
void ports_fini(struct pod *pod);

/* report.c */
void report_soon(struct pod *pod);
void report_now(struct pod *pod, bool gone);
void report_event(struct pod *pod, const char *type, const char *reason, const char *fmt, ...)
    printf_like(4, 5);
void reports_flush(void *arg); /* of the engine */
