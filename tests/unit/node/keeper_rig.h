/* keeper_rig.h: a real keeper with a BusyBox layer, for a test that runs as root in a network of
 * its own. The test process is confined, as the server is. Every wait fails the test after a
 * minute. */
#pragma once

#include "node/keeper/keeper.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

extern struct keeper_rig {
    struct keeper *keeper;
    uv_loop_t loop;
    /* Diff IDs of unpacked layers. The second replaces /etc/motd and deletes /bin/yes. */
    char *busybox, *patch;
} rig;

/* Runs `tests` in a child between a rig's start and its stop, and cleans up after that child. */
int rig_main(int (*tests)(void));

void rig_await(const bool *flag);

/* Collects the verdict of a call: pass rig_done and one of these, then call rig_wait. */
struct rig_verdict {
    bool known;
    struct err err;
};
keeper_done_fn rig_done;
/* Fails the test unless the call failed with a message that contains `failure`, or with NULL,
 * succeeded. */
void rig_wait(struct rig_verdict *verdict, const char *failure);

/* A descriptor of the archive of one of the rig's layers. */
int rig_open_blob(const char *diff_id);

struct rig_pod {
    struct keeper_pod *handle;
    char uid[32];
    union address address;
    bool ended;
    struct rig_verdict created, started;
    struct keeper_exit exit;
    char message[64];
};

/* Fills in the UID and the hostname, unless they are set. Does not wait. */
void rig_pod_create(struct rig_pod *pod, struct keeper_pod_spec spec);
void rig_pod_remove(struct rig_pod *pod);

/* Starts `sh -c script`; by default as "main", on the BusyBox layer. Does not wait. */
void rig_start(struct rig_pod *pod, struct keeper_container_spec spec, const char *script);

/* The same, but waits for the end, and returns what it printed. The caller frees that. */
char *rig_run(struct rig_pod *pod, struct keeper_container_spec spec, const char *script);

/* Runs a script in the container "main", and fails the test unless it prints `want`. */
void rig_expect(struct rig_pod *pod, const char *script, const char *want);

struct rig_exec {
    struct rig_verdict verdict;
    struct keeper_exec_result result;
    char output[16384];
};
void rig_exec(struct rig_pod *pod, const char *const *args, int64_t timeout_ms,
              struct rig_exec *exec);
