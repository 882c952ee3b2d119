/* login.h: how a replica reaches its API server. */
#pragma once

#include "cli/kubeconfig.h"
#include "cluster/remote.h"

/* Start from {0}. */
struct login {
    struct kubeconfig config;
    bool in_pod;
};

/* Whether this process is to use a pod's ServiceAccount: it runs in one, without $KUBECONFIG. */
bool login_in_pod(void);

/* That account's, or else a kubeconfig's. `access` points into `login`. */
bool login_load(struct login *login, struct remote_access *access, struct err *err);
void login_fini(struct login *login);
