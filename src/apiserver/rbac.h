/* rbac.h: what a user may do, by the roles and bindings as they are now. A `user` is a UserInfo:
 * {username, uid, groups, extra}. */
#pragma once

#include "api/kind.h"
#include "apiserver/rules.h"

/* Its members may do everything, whatever becomes of the roles. */
#define GROUP_MASTERS "system:masters"
#define GROUP_AUTHENTICATED "system:authenticated"

struct cluster;

/* A new array of the rules that hold in `ns`; for NULL, of those that hold everywhere. */
json_t *rbac_rules(struct cluster *cluster, const json_t *user, const char *ns);

bool rbac_allows(struct cluster *cluster, const json_t *user, const struct access *access);
/* The same, with ERR_FORBIDDEN in Kubernetes' words. */
bool rbac_check(struct cluster *cluster, const json_t *user, const struct access *access,
                struct err *err);

/* Refuses a role or a binding that grants what the user does not hold, unless the user may
 * `escalate` that role, or `bind` it. Objects of other kinds pass. */
bool rbac_check_grant(struct cluster *cluster, const json_t *user, const struct kind *kind,
                      const json_t *object, struct err *err);
