/* kubeconfig.h: where the API server is and how to log in to it, as kubectl finds that out. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Where `knap serve` writes its kubeconfig unless it is given another data folder. */
#define SYSTEM_DATA_DIR "/var/lib/knap"
#define KUBECONFIG_OF_SERVE SYSTEM_DATA_DIR "/kubeconfig"

/* That of `knap serve`: the system's for root and in a pod, else the user's own. Static. */
const char *kubeconfig_default_data_dir(void);

/* Start from {0}. What is not set is NULL or empty. */
struct kubeconfig {
    char *server; /* a URL, without a slash at its end */
    char *tls_server_name, *proxy_url;
    bool skip_verify;
    struct buf ca, certificate, key; /* PEM */
    char *authorization;             /* the header's value */
    char *ns;                        /* never NULL */
};

/* Reads the file `path` if that is given; else the files that $KUBECONFIG lists, of which the first
 * to define something wins; else ~/.kube/config if there is one; else that in the default data
 * folder if there is one; else KUBECONFIG_OF_SERVE. A NULL
 * `context_name` is the current one. */
bool kubeconfig_load(struct kubeconfig *config, const char *path, const char *context_name,
                     struct err *err);
void kubeconfig_fini(struct kubeconfig *config);
