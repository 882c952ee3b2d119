/* cgroup.h: this instance's cgroups, on v1, hybrid and v2. A cgroup is named by its path below the
 * instance's own: "pod-UID/7". Everything here blocks, if briefly. */
#pragma once

#include "node/keeper/keeper.h"

enum cgroup_controller {
    CGROUP_CPU,
    CGROUP_CPUACCT,
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_DEVICES,
    CGROUP_CONTROLLERS,
    /* On v1, two more trees that only some containers are in. */
    CGROUP_GRANTED = CGROUP_CONTROLLERS, /* in place of CGROUP_DEVICES, which allows too little */
    CGROUP_FREEZER,
    CGROUP_ROOTS,
};

struct cgroup_tree {
    bool unified;
    bool rootless, delegated;
    uint32_t lacks; /* of enum keeper_lack. A limit that is lacking is passed over */
    char name[16];
    /* Absolute; all the same on v2. The last may be NULL, and with KEEPER_LACKS_CGROUPS all are. */
    char *roots[CGROUP_ROOTS];
};

/* Works out where the tree belongs, and changes nothing. `parent` is that of keeper_options. */
bool cgroup_tree_find(struct cgroup_tree *tree, uint32_t instance, const char *parent,
                      struct err *err);
void cgroup_tree_fini(struct cgroup_tree *tree);

/* Makes the tree, which allows only the standard devices. Its place is noted in the file `record`,
 * since a later run may belong elsewhere. */
bool cgroup_tree_make(const struct cgroup_tree *tree, const char *record, struct err *err);
/* Kills every process in the tree, and in the one noted in `record`, and removes both. */
bool cgroup_tree_remove(const struct cgroup_tree *tree, const char *record, struct err *err);

/* The caller frees it. */
char *cgroup_of_pod(const char *uid);

/* Makes a container's cgroup with the limits of `spec`, and its pod's if that is absent. The pod
 * is weighed by the CPU that all its containers request. */
bool cgroup_make(const struct cgroup_tree *tree, const char *cgroup,
                 const struct keeper_container_spec *spec, int64_t pod_request_milli,
                 struct err *err);

/* Sets the CPU limit, which also grants a whole new period's worth. */
bool cgroup_limit_cpu(const struct cgroup_tree *tree, const char *cgroup, int64_t milli,
                      struct err *err);

/* Lets a container open these devices, an array of struct device_rule, besides the standard ones.
 */
bool cgroup_grant(const struct cgroup_tree *tree, const char *cgroup, struct slice rules,
                  struct err *err);

struct cgroup_traits {
    bool granted; /* cgroup_grant was called */
    bool freezable;
};

/* For a process with one thread that is about to exec. It may return in a child, in which case the
 * caller waits for that and exits as it does. */
bool cgroup_enter(const struct cgroup_tree *tree, const char *cgroup, struct cgroup_traits traits,
                  struct err *err);

/* Of a pod whose containers entered as freezable. */
bool cgroup_freeze(const struct cgroup_tree *tree, const char *pod, bool frozen, struct err *err);

/* Has the kernel take back what memory it can, which may take long. A signal ends that. */
bool cgroup_reclaim(const struct cgroup_tree *tree, const char *pod, struct err *err);
/* Of a container with a memory limit, which otherwise has no swap. */
void cgroup_allow_swap(const struct cgroup_tree *tree, const char *cgroup, bool allowed);

/* Kills every process in it and below it, and removes it. Absent is success. */
bool cgroup_remove(const struct cgroup_tree *tree, const char *cgroup, struct err *err);

bool cgroup_saw_oom_kill(const struct cgroup_tree *tree, const char *cgroup);
bool cgroup_usage(const struct cgroup_tree *tree, const char *cgroup, struct keeper_usage *usage);
