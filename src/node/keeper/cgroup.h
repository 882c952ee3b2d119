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
};

struct cgroup_tree {
    bool unified;
    char name[16];
    char *roots[CGROUP_CONTROLLERS]; /* absolute; all the same on v2 */
};

/* Works out where the tree belongs, and changes nothing. */
bool cgroup_tree_find(struct cgroup_tree *tree, uint32_t instance, struct err *err);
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

/* For a process with one thread that is about to exec. It may return in a child, in which case the
 * caller waits for that and exits as it does. */
bool cgroup_enter(const struct cgroup_tree *tree, const char *cgroup, struct err *err);

/* Kills every process in it and below it, and removes it. Absent is success. */
bool cgroup_remove(const struct cgroup_tree *tree, const char *cgroup, struct err *err);

bool cgroup_saw_oom_kill(const struct cgroup_tree *tree, const char *cgroup);
bool cgroup_usage(const struct cgroup_tree *tree, const char *cgroup, struct keeper_usage *usage);
