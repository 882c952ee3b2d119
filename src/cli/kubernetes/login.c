#include "cli/kubernetes/login.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"

enum {
    CA_BYTES_MAX = 1 << 20
};

bool login_in_pod(void)
{
    return text_empty(getenv("KUBECONFIG")) && !text_empty(getenv("KUBERNETES_SERVICE_HOST"));
}

static bool load_account(struct kubeconfig *config, struct err *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST") ?: "";
    const char *port = getenv("KUBERNETES_SERVICE_PORT") ?: "443";
    config->server = strchr(host, ':') ? xasprintf("https://[%s]:%s", host, port)
                                       : xasprintf("https://%s:%s", host, port);
    return file_read(AT_FDCWD, ACCOUNT_DIR "/ca.crt", CA_BYTES_MAX, &config->ca, err) ||
           err_wrap(err, "knap's pod needs automountServiceAccountToken");
}

bool login_load(struct login *login, struct remote_access *access, struct err *err)
{
    struct kubeconfig *config = &login->config;
    login->in_pod = login_in_pod();
    if (login->in_pod ? !load_account(config, err) : !kubeconfig_load(config, NULL, NULL, err))
        return false;
    if (config->proxy_url)
        return err_set(err, ERR_UNSUPPORTED,
                       "the kubeconfig has a proxy-url, and `knap serve` needs a direct way to the "
                       "API server");
    *access = (struct remote_access){
        .server = config->server,
        .server_name = config->tls_server_name,
        .ca = buf_slice(&config->ca),
        .certificate = buf_slice(&config->certificate),
        .key = buf_slice(&config->key),
        .insecure = config->skip_verify,
        .authorization = config->authorization,
        .token_file = login->in_pod ? ACCOUNT_DIR "/token" : NULL,
    };
    return true;
}

void login_fini(struct login *login)
{
    kubeconfig_fini(&login->config);
}
