/* state.h: what the files of the engine share. All of it belongs to the engine's thread.
 *
 * A workload has pods, and a pod has containers. Each level is level-triggered: an event changes
 * some state, and then pod_advance or the workload's next pass does whatever has become possible.
 * Workloads are passed over, and pods are freed, only from the top of the loop, so no callback
 * loses an object under its feet. */
#pragma once

#include "api/napping.h"
#include "base/delay.h"
#include "base/loop_thread.h"
#include "base/random.h"
#include "http/probe/prober.h"
#include "node/engine/engine.h"
#include "node/engine/pull.h"
#include "node/keeper/keeper.h"
#include "node/log/archive.h"
#include "node/spec/plan.h"
#include "node/spec/share.h"

struct engine {
    struct loop_thread thread;
    struct keeper *keeper;
    struct node_hooks hooks;
    struct engine_events events;
    struct token_key *token_key;
    struct clock_watch *clock_watch;
    struct address_text host_ip;
    json_t *host_search; /* the host's search domains */
    struct checker checker;
    struct puller puller;
    struct drain_door *door;
    struct log_archive log_archive;

    struct map workloads; /* by "kind/ns/name" */
    struct map pods;      /* by UID */
    json_t *committed;    /* the sum of the scheduled pods' requests */
    unsigned starting;    /* containers that are launched and have not been ready yet */
    bool room_changed;    /* an unscheduled pod may fit now */
    bool warned_of_swap;

    json_t *devices;  /* the keeper's inventory */
    struct list line; /* pods that wait for room */
    struct delay *arbiter_timer;
    int64_t arbitrated_ms;
    _Atomic bool contended; /* the line is not empty; the one field that other threads use */

    struct list standbys;
    struct delay *standby_timer;
    int64_t standbys_gone_ms; /* monotonic: by then, those that gave way have been removed */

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
    bool adopted;            /* it has pods from the last server, and has not been set since */
    bool served;             /* by a pod, since it was last at zero */
    struct standby *standby; /* only while it has no pod */

    /* After a pod has given way, it is not replaced until a request or the autoscaler asks. */
    int64_t capped_until_ms;
    int cap;
    bool given_up;     /* it gave way before it had ever been ready */
    int64_t proven_ms; /* these three as in struct share_service */
    int64_t start_ms, leave_ms;
    int64_t wake_ms; /* in place of start_ms, for a pod that comes back from a nap */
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

/* Amounts are objects of resource → thousandths. */
struct room {
    json_t *holds;    /* NULL unless it is scheduled */
    json_t *lent;     /* what it has let go of for a nap */
    json_t *devices;  /* the names of its own */
    struct list line; /* in engine->line, while it waits for `wants` */
    json_t *wants;
    bool admitted;
    int64_t since_ms; /* monotonic: since when it has waited, held, or been ready */
    int64_t asked_ms; /* when it was asked to give way, or 0 */
};

struct prefetch {
    struct pull_wait pull;
    size_t done; /* the containers whose images are there */
};

enum nap_stage {
    NAP_AWAKE,
    NAP_DRAINING,
    NAP_SLEEP_HOOK,
    NAP_FREEZING,
    NAP_RESTING,
    NAP_THAWING,
    NAP_WAKE_HOOK,
};

struct nap {
    struct napping settings; /* within the pod's plan */
    enum nap_stage stage;
    bool dismissed;           /* it counts as no replica, and heads for NAP_RESTING */
    bool yielding, then_stop; /* it drains for another pod's sake */
    bool frozen, reclaim_due;
    int64_t ends_ms; /* monotonic */
    size_t calls_made;
    struct check *hook;
    struct keeper_call *call;
    struct delay *timer; /* made on demand */
};

enum timing_mark {
    TIMING_ROOM,
    TIMING_THAW,
    TIMING_SANDBOX,
    TIMING_PULL,
    TIMING_INIT,
    TIMING_CONTAINER,
    TIMING_MARKS,
};

/* Of the start or the wake-up that is under way; monotonic. */
struct timing {
    int64_t begin_us, end_us[TIMING_MARKS];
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
    struct room room;
    struct prefetch prefetch;
    struct nap nap;
    struct timing timing;
    struct keeper_pod *sandbox;
    struct keeper_call *removal;
    struct delay *timer; /* back-off for a pull or the sandbox, renewal of tokens, or the end */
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
    bool hurried;       /* its end is waited for */
    unsigned drains;    /* begun so far */
    int64_t kill_at_ms; /* monotonic */
    struct delay *drain_timer;

    bool reported;
    bool plan_noted; /* the keeper has this plan for this sandbox */
    json_t *events, *logs;
};

#define pod_each_container(item, pod)                   \
    for (struct container * (item) = (pod)->containers; \
         (item) < (pod)->containers + (pod)->container_count; (item)++)

/* engine.c */
void engine_post_report(struct engine *engine, json_t *report); /* takes it */
void engine_post_yield(struct engine *engine, const char *ns, const char *revision, int pods);
void engine_post_found_awake(struct engine *engine, const char *ns, const char *revision);
void engine_post_devices(struct engine *engine);
void engine_notice_idle(struct engine *engine);

/* adopt.c */
void adopt_note(struct pod *pod); /* leaves the keeper what the next server needs */
void adopt_all(struct engine *engine, const json_t *survivors);

/* exec.c */
void execs_abandon(struct engine *engine);

/* workload.c */
struct workload *workload_ensure(struct engine *engine, const char *key);
void workload_set(struct workload *workload, json_t *packed, int replicas);
void workload_wake(struct workload *workload);
void workload_touch(struct workload *workload); /* asks for a pass */
void workload_note_yield(struct pod *pod);
void workload_free(struct workload *workload);
void workloads_pass(void *arg); /* of the engine */

/* pod.c */
extern const struct keeper_pod_events pod_keeper_events;
/* One that has not been advanced. Its name and UID are made up if they are NULL. */
struct pod *pod_make(struct workload *workload, json_t *plan, const char *name, const char *uid);
void pod_start(struct workload *workload);
char *pod_new_name(const struct workload *workload, const json_t *plan); /* in a Deployment */
void pod_replan(struct pod *pod, json_t *plan);
void pod_advance(struct pod *pod);
void pod_stop(struct pod *pod);
/* Cuts the grace period of a pod that is stopping short, but not its drain. */
void pod_hurry(struct pod *pod);
/* `passing`: other pods are in its way, and callers keep waiting. */
void pod_set_unscheduled(struct pod *pod, const char *cause, bool passing);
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

/* standby.c */
void standby_offer(struct workload *workload); /* whose last pod has gone; its plan is open */
void standby_renew(struct workload *workload); /* whose plan has changed */
/* Gives a new pod the name, UID and sandbox of its workload's standby, if that is ready. */
bool standby_hand_over(struct pod *pod, union address *address);
void standby_drop(struct workload *workload);
void standbys_drop(struct engine *engine);
/* Drops them for a pod that got no sandbox, and returns whether that may yet help it. */
bool standbys_give_way(struct engine *engine);
void standbys_make(void *arg); /* of the engine */

/* room.c */
bool room_is_free(const struct pod *pod, const json_t *wants); /* and nobody waits */
/* Whether the pod may take that now. If not it stands in line, and is advanced when it may. */
bool room_ask(struct pod *pod, json_t *wants);
void room_leave_line(struct pod *pod);
void room_take(struct pod *pod, json_t *requests); /* and picks its devices */
void room_release(struct pod *pod);
bool room_kept_in_nap(const struct pod *pod, const char *resource);
void room_lend(struct pod *pod);
bool room_regain(struct pod *pod); /* asks for what it has lent, and takes it */
void room_fini(struct pod *pod);
void room_note_change(struct engine *engine);
int64_t room_free(const struct pod *pod, const char *resource); /* on the pod's machine */
char *room_describe_wait(const struct pod *pod);
json_t *room_describe_devices(const struct engine *engine);

/* prefetch.c */
bool prefetch_advance(
    struct pod *pod); /* whether it has its images; if not, it is advanced later */
void prefetch_stop(struct pod *pod);

/* arbiter.c. The first two ask for a run: at once, and at a bounded rate. */
void arbiter_wake(struct engine *engine);
void arbiter_reconsider(struct engine *engine);
void arbiter_run(void *arg); /* of the engine */
enum share_state arbiter_state_of(const struct pod *pod);

/* nap.c */
struct napping nap_settings_of(const json_t *plan);
void nap_read_settings(struct pod *pod);
bool nap_possible(const struct pod *pod);
bool nap_is_near(const struct pod *pod);  /* it is leaving service, but will not stop */
bool nap_is_quiet(const struct pod *pod); /* its containers are to be left alone */
void nap_dismiss(struct pod *pod);
void nap_rouse(struct pod *pod);
void nap_give_way(struct pod *pod, bool then_stop);
void nap_take_back(struct pod *pod); /* if it is still draining to give way */
void nap_on_drained(struct pod *pod);
void nap_advance(struct pod *pod);
/* Takes an adopted pod on from `stage`, and does again whatever was under way there. */
void nap_resume(struct pod *pod, enum nap_stage stage);
void nap_abandon(struct pod *pod); /* for a pod that stops */
void nap_fini(struct pod *pod);

/* timing.c */
void timing_begin(struct pod *pod);
void timing_mark(struct pod *pod, enum timing_mark mark);
void timing_end(struct pod *pod); /* of a revision's pod that is about to be announced */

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
void health_begin(struct container *container);   /* of a run, once the pod has its address */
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
void report_hurry(struct engine *engine);
void report_devices_soon(struct engine *engine);
void report_now(struct pod *pod, bool gone);
void report_event(struct pod *pod, const char *type, const char *reason, const char *fmt, ...)
    printf_like(4, 5);
void reports_flush(void *arg); /* of the engine */
