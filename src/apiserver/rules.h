/* rules.h: what RBAC's PolicyRules allow. No I/O. */
#pragma once

#include "base/json.h"

/* What someone wants to do: to a resource, or else to `path`. */
struct access {
    const char *verb;
    const char *group;
    const char *resource;  /* "pods" or "pods/log"; NULL for a path */
    const char *ns, *name; /* each may be NULL */
    const char *path;
};

/* Whether one of the array's rules allows it. Namespaces are the business of bindings. */
bool rules_allow(const json_t *rules, const struct access *access);

/* Whether `held` allows all that `wanted` does. The error lists rights that are not held. */
bool rules_cover(const json_t *held, const json_t *wanted, struct err *err);
