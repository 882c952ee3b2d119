/* user.h: who makes a request. A user is a UserInfo, {username, uid, groups, extra}. Each function
 * gives a new value, or NULL. */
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

/* What a request's Impersonate- fields ask for: an array, empty if there are none. */
json_t *user_disguise(struct http_fields fields);

/* Whom `user` acts as: the one that `disguise` describes, if `user` may impersonate every part of
 * it; with an empty one, `user`. */
json_t *user_acting(struct cluster *cluster, json_t *user, const json_t *disguise, struct err *err);
