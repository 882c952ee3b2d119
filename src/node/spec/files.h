/* files.h: the contents of secret, configMap, downwardAPI and projected volumes. No I/O. */
#pragma once

#include "cluster/token.h"
#include "node/keeper/keeper.h"
#include "node/spec/plan.h"

/* Start from {0}. It owns the paths and the data. */
struct files {
    struct keeper_file *items;
    size_t count;
    int64_t renew_after_ms; /* when a token among them should be replaced; 0 if there is none */
};

struct files_context {
    const json_t *plan;
    const struct pod_identity *pod;
    const struct token_key *key;
    int64_t wall_ms;
};

/* Whether an item of spec.volumes is of one of those kinds. */
bool files_volume(const json_t *volume);

bool files_build(const struct files_context *context, const json_t *volume, struct files *files,
                 struct err *err);
void files_fini(struct files *files);
