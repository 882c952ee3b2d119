/* keeper.h: the server's side of the keeper, the one privileged process.
 *
 * The keeper is the parent of every container and owns all that knap adds to the host. The server
 * asks it for a few narrow things, and it checks every request as if the server were hostile.
 *
 * Life: keeper_start, keeper_confine, then threads may start. One loop calls keeper_attach and
 * makes all requests; it ends with keeper_detach. Last comes keeper_stop. A keeper that is not
 * stopped keeps its pods and listeners for the next server, for a while.
 *
 * Requests never block and never call back inline. Their arguments are copied. They take effect in
 * the order they were made, but a slow one does not hold up the next. `failure` is NULL on
 * success and lasts for the call. Lists of strings end with NULL, and a NULL list is empty. */
#pragma once

#include <jansson.h>
#include <sys/types.h>
#include <uv.h>

#include "base/address.h"
#include "base/command.h"
#include "base/err.h"
#include "base/slice.h"

struct keeper;
struct keeper_call;
struct keeper_pod;

/* Start-up and shutdown: for the main thread. These block. */

enum {
    KEEPER_LISTENERS = 5
};

struct keeper_options {
    const char *data_dir; /* made if it is absent */
    const char *pod_cidr; /* NULL: a free subnet */
    const char *cgroup;   /* a v2 cgroup that is delegated to knap, or NULL */
    const char *binary;   /* for keeper_open_binary: absolute, or NULL */
    /* May be NULL. Opens the listeners, unless an earlier keeper has them for the same `addresses`,
     * which is any text. The descriptors are -1 at first, and are taken also on failure. */
    bool (*listen)(void *arg, int fds[KEEPER_LISTENERS], struct err *err);
    /* May be NULL. Says whether `listen` could work once an earlier keeper has been stopped. */
    bool (*check)(void *arg, struct err *err);
    void *arg;
    const char *addresses;
    const char *const *cdi_dirs; /* read after /etc/cdi and /var/run/cdi, which they override */
    size_t cdi_dir_count;
};

/* Call before any thread or uv loop exists. Locks the data folder and joins its keeper. If
 * there is none, or one of another protocol or with other options, which is stopped, it prepares
 * the host and forks one. The error is one sentence that says what to do. */
struct keeper *keeper_start(const struct keeper_options *options, struct err *err);

/* What a server keeps open when it executes a new binary, which needs no privileges. */
struct keeper_ties {
    int control, lock;
};

void keeper_ties_close(struct keeper_ties *ties);

/* Opens the file that is now at the path of `binary`, with O_PATH. Returns -1 on failure. */
int keeper_open_binary(struct keeper *keeper, struct err *err);
/* Gives the ties to the caller, closes the rest and frees `keeper`. The pods run on. */
struct keeper_ties keeper_leave(struct keeper *keeper);
/* In place of keeper_start and keeper_confine. Takes the ties, unless it fails. */
struct keeper *keeper_resume(struct keeper_ties ties, struct err *err);

/* A server and its keeper must agree on this number. */
uint32_t keeper_protocol(void);

/* Makes the calling process unprivileged for good, still before any thread exists. Afterwards it
 * can write only below state_dir and image_dir. */
bool keeper_confine(struct keeper *keeper, struct err *err);

/* What cannot be enforced, for want of root or of a cgroup controller. */
enum keeper_lack {
    KEEPER_LACKS_CPU = 1 << 0,
    KEEPER_LACKS_MEMORY = 1 << 1,
    KEEPER_LACKS_PIDS = 1 << 2,
    KEEPER_LACKS_CGROUPS = 1 << 3, /* any at all, and with them freezing and usage */
    KEEPER_LACKS_USERS = 1 << 4,   /* but for ID 0 */
};

struct keeper_info {
    const char *data_dir, *kubeconfig; /* absolute, for messages */
    const char *state_dir, *image_dir; /* absolute; they exist and are the server's own */
    const char *pod_cidr;
    /* The upper half of pod_cidr, which no pod gets: for the cluster IPs of Services. */
    uint32_t service_network; /* in host order */
    int service_prefix;
    const char *runtime; /* "crun://1.8.1" */
    const char *warning; /* NULL, or what on this host will hinder pods, and the fix */
    uint32_t lacks;      /* of enum keeper_lack */
    bool fed;            /* pod_cidr is reached through base/socket_feed.h */
    /* JSON: {devices: [{resource, name, product}], warnings}, from the CDI specs at the start. */
    const char *inventory;
    union address bridge; /* this machine as pods see it; port 0 */
    /* Non-blocking sockets on the bridge address, ports 80 and 53; the TCP ones listen. They are
     * closed by keeper_stop, so dup() one to own it. */
    int gateway_fd, dns_udp_fd, dns_tcp_fd;
    int listeners[KEEPER_LISTENERS]; /* likewise; -1 where there is none */
    bool inherited;                  /* from an earlier server */
    int gone_fd; /* poll it, never read it: it becomes readable if the keeper dies */
    pid_t pid;
};

/* Constant, so safe on any thread. */
const struct keeper_info *keeper_info(const struct keeper *keeper);

/* Replaces DIR/kubeconfig: mode 0600, owned by whoever ran knap, through sudo or not. */
bool keeper_publish_kubeconfig(struct keeper *keeper, struct slice text, struct err *err);

/* Has the keeper kill the pods that are left and clean up the host, waits for it to exit, and frees
 * `keeper`, which may be NULL. Fails if the keeper did not end well. */
bool keeper_stop(struct keeper *keeper, struct err *err);

/* For a server that could not start. Stops a keeper that it has forked, and leaves an inherited one
 * to wait for the next attempt. */
void keeper_give_up(struct keeper *keeper);

/* The loop that makes requests. If the keeper dies, every request fails with ERR_UNAVAILABLE. */

void keeper_attach(struct keeper *keeper, uv_loop_t *loop);
/* Sends what is pending, and ends every keeper_call and keeper_pod without calling back. Run the
 * loop once more afterwards. */
void keeper_detach(struct keeper *keeper);

/* May be NULL wherever it is an argument. */
typedef void keeper_done_fn(void *arg, const struct err *failure);

/* The callback will not run. The request still takes effect. */
void keeper_cancel(struct keeper_call *call);

/* Layers are named by diff ID, "sha256:<hex>", and outlast a restart. */

/* Safe on any thread. */
bool keeper_layer_present(const struct keeper *keeper, const char *diff_id);

/* Takes `blob_fd`. Succeeds once the layer is on disk, and at once if it already is. Requests for
 * one layer share the work. */
struct keeper_call *keeper_layer_unpack(struct keeper *keeper, const char *diff_id, int blob_fd,
                                        keeper_done_fn *done, void *arg);

/* Removes each layer that is not in `keep` and that no container uses. */
struct keeper_call *keeper_layers_prune(struct keeper *keeper, const char *const *keep,
                                        keeper_done_fn *done, void *arg);

/* Removes the folder of a KEEPER_VOLUME_CLAIM. Fails with ERR_CONFLICT while a pod has it. */
struct keeper_call *keeper_claim_remove(struct keeper *keeper, const char *claim,
                                        keeper_done_fn *done, void *arg);

/* Gives `done` a non-blocking listening socket, its to close, that receives the TCP connections
 * which pods and this machine make to `address`: any port of an address in service_network. It
 * replaces an earlier socket for the same address. `fd` is -1 if `failure` is set. */
struct keeper_call *
keeper_service_listen(struct keeper *keeper, const union address *address,
                      void (*done)(void *arg, int fd, const struct err *failure), void *arg);

/* Pods. The names of pods, containers, volumes and claims are up to 128 letters, digits and "-_.",
 * and begin with a letter or a digit. */

struct keeper_file {
    const char *path; /* relative; may name folders, but not ".." */
    struct slice data;
    uint32_t mode;
};

enum keeper_volume_kind {
    KEEPER_VOLUME_FILES,  /* secret, configMap, projected, downwardAPI: in memory, read-only */
    KEEPER_VOLUME_DISK,   /* emptyDir */
    KEEPER_VOLUME_MEMORY, /* emptyDir with medium Memory */
    KEEPER_VOLUME_CLAIM,  /* a folder that outlasts pods and restarts, made on first use */
    KEEPER_VOLUME_HOST,   /* hostPath */
};

struct keeper_volume {
    const char *name;
    enum keeper_volume_kind kind;
    const struct keeper_file *files; /* FILES */
    size_t file_count;
    int64_t size_bytes;    /* MEMORY; 0: the kernel's default */
    const char *source;    /* CLAIM: its name, such as the claim's UID. HOST: an absolute path */
    const char *host_type; /* HOST: hostPath.type, or NULL */
};

struct keeper_pod_spec {
    const char *uid; /* its name here; unique among the pods that exist */
    const char *hostname;
    const char *runtime;     /* a runtimeClassName; NULL: crun */
    const char *hosts;       /* lines to add to /etc/hosts, or NULL */
    const char *resolv_conf; /* the whole file */
    const struct keeper_volume *volumes;
    size_t volume_count;
    bool has_fs_group; /* owns the volumes, and is added to each container's groups */
    uint32_t fs_group;
    bool share_processes; /* one PID namespace for all containers */
    bool freezable;
    const char *const *sysctls; /* "name=value"; only those that Kubernetes calls safe */
};

struct keeper_exit {
    int code;   /* 128 + the signal, if one ended it */
    int signal; /* or 0 */
    bool oom_killed;
    const char *message; /* what it wrote to termination_path; never NULL */
};

/* What happens to a pod. None comes after keeper_pod_remove. A callback may remove the pod. */
struct keeper_pod_events {
    /* The sandbox exists and has `address` (port 0), or else `failure` is set. Either way the pod
     * must be removed in the end. */
    void (*created)(void *arg, const union address *address, const struct err *failure);
    /* Each keeper_container_start gives `start_failed`, or `started` and later `exited`. The app
     * may be listening a moment before `started`. At `exited` its log is complete. */
    void (*started)(void *arg, const char *container, pid_t pid);
    void (*start_failed)(void *arg, const char *container, const struct err *failure);
    void (*exited)(void *arg, const char *container, const struct keeper_exit *exit);
};

/* `events` must outlive the pod. Containers may be started without waiting for `created`. */
struct keeper_pod *keeper_pod_create(struct keeper *keeper, const struct keeper_pod_spec *spec,
                                     const struct keeper_pod_events *events, void *arg);

/* Sends the pod's later events elsewhere. */
void keeper_pod_redirect(struct keeper_pod *pod, const struct keeper_pod_events *events, void *arg);

enum keeper_note {
    KEEPER_NOTE_PLAN,
    KEEPER_NOTE_STATE,
    KEEPER_NOTES,
};

/* Leaves JSON for the next server, in place of the last of its kind. A pod that lacks a note when
 * that server comes is removed. */
void keeper_pod_note(struct keeper_pod *pod, enum keeper_note which, const json_t *note);

/* For the main thread, once, before keeper_attach. The pods of the last server, as a new array:
 *
 *     plan, state   its notes, which may be a little behind the rest
 *     id, frozen
 *     sandbox       {ip}
 *     runs          by container, the latest: {number, failure: {code, message}} or
 *                   {number, exit: {code, signal, oomKilled, message}} if it is over
 *
 * A sandbox or a run that is still being started has a `call`, and its event is yet to come. */
json_t *keeper_take_survivors(struct keeper *keeper);

/* In place of keeper_pod_create. Call it for each survivor straight after keeper_attach. */
struct keeper_pod *keeper_pod_adopt(struct keeper *keeper, const json_t *survivor,
                                    const struct keeper_pod_events *events, void *arg);

/* Kills what still runs, and removes the sandbox with its logs and emptyDirs. Ends the handle at
 * once. The pod's other calls still call back unless they are cancelled. */
struct keeper_call *keeper_pod_remove(struct keeper_pod *pod, keeper_done_fn *done, void *arg);

/* Replaces the contents of a KEEPER_VOLUME_FILES in one step. */
struct keeper_call *keeper_volume_update(struct keeper_pod *pod, const char *volume,
                                         const struct keeper_file *files, size_t file_count,
                                         keeper_done_fn *done, void *arg);

struct keeper_port {
    uint16_t port;
    bool loopback_only; /* bound to 127.0.0.1, so the pod's address does not reach it */
    bool unreachable;   /* bound only to IPv6, or to another loopback address */
};

/* The TCP ports that the pod listens on, in order; none on failure. Cheap enough to ask every few
 * milliseconds while a pod starts. */
struct keeper_call *
keeper_pod_ports(struct keeper_pod *pod,
                 void (*done)(void *arg, const struct keeper_port *ports, size_t count), void *arg);

/* From now on, this machine's connections to the pod's address at `port` go to its 127.0.0.1. */
struct keeper_call *keeper_pod_expose_loopback(struct keeper_pod *pod, uint16_t port,
                                               keeper_done_fn *done, void *arg);

/* Stops every process of a pod that is `freezable`, unknown to them, until keeper_pod_thaw. */
struct keeper_call *keeper_pod_freeze(struct keeper_pod *pod, keeper_done_fn *done, void *arg);
/* Pages a frozen pod out, as far as the kernel can. A thaw cuts that short. */
struct keeper_call *keeper_pod_reclaim(struct keeper_pod *pod, keeper_done_fn *done, void *arg);
/* Also fails if a container was killed meanwhile. */
struct keeper_call *keeper_pod_thaw(struct keeper_pod *pod, keeper_done_fn *done, void *arg);

/* Containers */

struct keeper_mount {
    const char *volume, *path;
    const char *sub_path; /* or NULL */
    bool read_only;
};

struct keeper_container_spec {
    const char *name;
    uint32_t run;              /* its restart count; names the log */
    const char *const *layers; /* diff IDs, lowest first, all unpacked */
    const char *const *args;
    const char *const *env; /* "NAME=value"; PATH, HOME and HOSTNAME are added if absent */
    const char *cwd;        /* NULL: "/" */
    /* Each a number, or a name from the image's /etc/passwd or /etc/group. A NULL user is root; a
     * NULL group is the user's own. */
    const char *user, *group;
    const uint32_t *groups; /* supplementary */
    size_t group_count;
    bool non_root;              /* fail to start if the user is root */
    const char *const *cap_add; /* "NET_ADMIN", "ALL" */
    const char *const *cap_drop;
    bool no_new_privileges, read_only_root;
    bool seccomp_unconfined;
    /* 0: none. The request is the container's weight when CPU is short. */
    int64_t cpu_request_milli, cpu_limit_milli, memory_limit_bytes;
    int64_t pids_limit; /* 0: a default that stops a fork bomb */
    const struct keeper_mount *mounts;
    size_t mount_count;
    const char *const *devices;   /* names from the inventory */
    const char *termination_path; /* terminationMessagePath, or NULL */
};

/* Starts a container on a fresh root. An earlier run of the same name must have ended. */
void keeper_container_start(struct keeper_pod *pod, const struct keeper_container_spec *spec);

/* Creates a container without running its command, which makes a keeper_container_start with the
 * very same `spec` quick. Any other start of that name replaces it. It causes no event, not even if
 * it fails. Only for crun, and not with devices. */
void keeper_container_prepare(struct keeper_pod *pod, const struct keeper_container_spec *spec);

/* Signals its first process, if it runs; one that is still starting gets it once it has. */
void keeper_container_signal(struct keeper_pod *pod, const char *container, int signal);

struct keeper_exec_result {
    int code;
    bool timed_out;
    const char *output; /* the first 10 KiB of stdout and stderr, as UTF-8 */
};

/* Runs a command inside a running container. `result` is NULL if `failure` is set. */
struct keeper_call *keeper_container_exec(
    struct keeper_pod *pod, const char *container, const char *const *args, int64_t timeout_ms,
    void (*done)(void *arg, const struct keeper_exec_result *result, const struct err *failure),
    void *arg);

/* Starts a command inside a running container, with no bound on its time or its output. */
struct keeper_call *keeper_session_start(struct keeper_pod *pod, const struct command_spec *spec,
                                         command_started_fn *started, void *arg);

/* What the server reads by itself: safe on any thread. */

/* The log of one run; the caller frees the path. The file exists from `started` or `start_failed`
 * until the pod is removed or run + 2 starts. It only grows, by whole records, so inotify can
 * follow it. When it is full it is renamed to "<path>.1", replacing the one before, and a new one
 * begins. A record is a line in the CRI's format, where P marks part of a line and F its end:
 *
 *     2026-01-02T03:04:05.123456789Z stdout F text
 */
char *keeper_log_path(const struct keeper *keeper, const char *pod_uid, const char *container,
                      uint32_t run);

struct keeper_usage {
    int64_t cpu_us;       /* a running total */
    int64_t memory_bytes; /* the working set */
};

/* Of all the pod's containers together. */
bool keeper_pod_usage(const struct keeper *keeper, const char *pod_uid, struct keeper_usage *usage);
