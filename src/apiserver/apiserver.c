#include "apiserver/apiserver.h"

#include "apiserver/credentials.h"
#include "apiserver/router.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "http/server.h"

struct apiserver {
    struct apiserver_options options;
    struct credentials credentials;
    struct tls_context *tls;
    struct http_loop *loop;
    struct http_server *http;
    struct list requests;
};

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    (void)end;
    static const char *const health_paths[] = {"/healthz", "/livez", "/readyz", NULL};
    struct apiserver *server = arg;
    struct api_request *request = api_request_new(&server->options, stream, &server->requests);
    if (!request)
        return;
    request->user = credentials_user(&server->credentials,
                                     http_fields_get(head->fields, SLICE("Authorization")));
    if (text_in(request->path, health_paths))
        api_respond(request, 200, "text/plain", SLICE("ok"));
    else if (!request->user)
        api_refuse(
            request, 401, "Unauthorized",
            "the bearer token is missing or wrong; use the kubeconfig in knap's data folder");
    else
        router_dispatch(request);
}

struct apiserver *apiserver_new(const struct apiserver_options *options, struct err *err)
{
    struct apiserver *server = xcalloc(1, sizeof *server);
    server->options = *options;
    server->loop = http_loop_new(cluster_loop(options->cluster));
    list_init(&server->requests);
    if (credentials_load(&server->credentials, options->state_dir, err))
        server->tls = credentials_tls(&server->credentials, &options->address, err);
    const struct http_server_options http = {
        .fd = options->fd, .tls = server->tls, .on_request = on_request, .arg = server};
    if (server->tls)
        server->http = http_server_new(server->loop, &http, err);
    if (server->http)
        return server;
    apiserver_free(server);
    return NULL;
}

char *apiserver_kubeconfig(const struct apiserver *server)
{
    return credentials_kubeconfig(&server->credentials, &server->options.address);
}

void apiserver_free(struct apiserver *server)
{
    if (!server)
        return;
    list_foreach(request, &server->requests, struct api_request, link)
        api_close(request);
    http_server_free(server->http);
    http_loop_free(server->loop);
    tls_context_free(server->tls);
    credentials_fini(&server->credentials);
    free(server);
}
