/* user.h: who makes a request. Each function gives a new UserInfo, {username, uid, groups, extra},
 * or NULL. */
#pragma once

#include "base/json.h"
#include "http/head.h"

struct cluster;
struct token_key;

json_t *user_admin(void);

/* A service account, as RBAC sees it. */
json_t *user_of_account(const char *ns, const char *name);

/* The service account that a token proves, if the account and what the token is bound to still
 * exist. Fails with ERR_UNAUTHORIZED. */
json_t *user_of_token(struct cluster *cluster, const struct token_key *key, struct slice token,
                      const char *audience, struct err *err);

/* Whom `user` acts as: the one that the Impersonate- fields describe, if `user` may impersonate
 * every part of it; without such fields, `user`. */
json_t *user_acting(struct cluster *cluster, json_t *user, struct http_fields fields,
                    struct err *err);
