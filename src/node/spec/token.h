/* token.h: service-account tokens: JWTs with Kubernetes' claims, signed with ES256 (RFC 7518). */
#pragma once

#include "node/spec/plan.h"

struct token_key;

/* Reads the private key at `path`, or makes one there. Blocks. */
struct token_key *token_key_open(const char *path, struct err *err);
/* Takes NULL. */
void token_key_free(struct token_key *key);

/* How long the token of a serviceAccountToken projection lasts. */
int64_t token_lifetime_ms(const json_t *projection);

/* Appends a token for the pod's service account. */
bool token_issue(const struct token_key *key, const json_t *plan, const struct pod_identity *pod,
                 const json_t *projection, int64_t wall_ms, struct buf *out, struct err *err);
