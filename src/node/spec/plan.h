/* plan.h: all that the engine needs to run the pods of one Deployment, or one bare Pod.
 *
 * At rest a plan is packed: a JSON array of strings, each the text of an object. Nobody changes a
 * packed plan, and jansson counts references atomically, so threads share it, and plans share the
 * strings that they have in common: a ConfigMap is held once however many Deployments use it.
 * Opening a plan merges its parts into one tree, which lives only while there are pods:
 *
 *     namespace, name     of the Deployment or the bare Pod
 *     ownerUID            of the Deployment; a bare Pod has podUID instead
 *     revision            the Knative revision that the pods serve, if any
 *     template, hash      the pod's metadata and spec, and what tells its versions apart
 *     strategy, minReadySeconds, paused
 *     refusal             {reason, message}: why no pod may be made
 *     secrets, configMaps name → object, for those that are used and exist
 *     claims              name → UID, or the hostPath of its PersistentVolume; if it is bound
 *     pullSecrets         names, those of the service account included
 *     serviceAccountUID
 *     links               the variables of enableServiceLinks
 *     node                the Node object
 *     registries          {insecure, ca}
 *     sharing             {leastStay, longestWait}, in milliseconds
 *     share               of a revision: {floor, onTrial, unreachable, deadline}; see share.h
 */
#pragma once

#include "base/json.h"

enum {
    PLAN_USUAL_DEADLINE_S = 600 /* where share.deadline is absent */
};

/* A string for a packed plan. */
json_t *plan_pack_part(const json_t *part);

json_t *plan_open(const json_t *packed);

static inline const json_t *plan_spec(const json_t *plan)
{
    return obj_get(plan, "template.spec");
}

/* The Secret or ConfigMap, borrowed. `group` is "secrets" or "configMaps". If it is absent the
 * result is NULL, and `err` is set unless it is optional. */
const json_t *plan_source(const json_t *plan, const char *group, const char *name, bool optional,
                          struct err *err);

struct plan_hash {
    char text[11];
};

/* Of a pod template. Fit for a name and a label value. */
struct plan_hash plan_hash(const json_t *template);

/* What tells one pod of a plan from the others. */
struct pod_identity {
    const char *name, *uid;
    const char *ip; /* NULL until it has one */
    const char *host_ip;
};

/* Init containers first. NULL past the last one. */
json_t *spec_container(const json_t *spec, size_t index);

/* Declares `container` and visits the init containers and then the others. */
#define spec_each_container(container, spec)                                              \
    for (size_t container##_index = 0, container##_go_ = 1;                               \
         container##_go_ && spec_container(spec, container##_index); container##_index++) \
        for (const json_t *(container) =                                                  \
                 (container##_go_ = 0, spec_container(spec, container##_index));          \
             !container##_go_; container##_go_ = 1)

const char *spec_service_account(const json_t *spec);

/* The number of a port that is given as a number, or by the name of one of the container's ports.
 * 0 if there is none. */
/* What a container asks for or is limited to, in thousandths; 0 if nothing. A limit stands in for
 * a request that is absent. */
int64_t spec_request_milli(const json_t *container, const char *resource);
int64_t spec_limit_milli(const json_t *container, const char *resource);

/* A quantity in thousandths; 0 if it is absent or malformed. */
int64_t spec_milli(const json_t *quantity);
