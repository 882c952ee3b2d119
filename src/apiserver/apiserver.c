#include "apiserver/apiserver.h"

#include "apiserver/credentials.h"
#include "apiserver/discovery.h"
#include "apiserver/links.h"
#include "apiserver/rbac.h"
#include "apiserver/roles.h"
#include "apiserver/router.h"
#include "apiserver/user.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "cluster/token.h"
#include "cluster/watch.h"
#include "http/server.h"

enum {
    RECHECK_SOON_MS = 1000, /* after a change that may end a right, so that a burst costs one */
    RECHECK_MS = 60 * 1000, /* for tokens that expire, or lose their Pod or Secret */
};

static const enum kind_id kinds_of_rights[] = {KIND_SERVICE_ACCOUNT, KIND_ROLE, KIND_ROLE_BINDING,
                                               KIND_CLUSTER_ROLE, KIND_CLUSTER_ROLE_BINDING};

struct apiserver {
    struct apiserver_options options;
    struct credentials credentials;
    struct tls_context *tls;
    struct http_loop *loop;
    struct http_server *http;
    struct controller *aggregation;
    struct list requests;
    struct passes passes;

    struct cluster_subscription *rights[countof(kinds_of_rights)];
    struct delay *recheck; /* armed while a request with grants may be open */
    bool recheck_soon;
};

static bool authenticate(const struct apiserver *server, struct api_request *request,
                         struct err *err)
{
    struct cluster *cluster = server->options.cluster;
    struct slice token = api_bearer_token(request);
    const struct console_pass *pass =
        passes_find_token(&server->passes, token, cluster_now_ms(cluster));
    if (pass)
        token = slice_of(pass->maker_token);
    request->credentials = &server->credentials;
    request->by_pass = pass;
    request->by_admin = credentials_is_admin(&server->credentials, token);
    json_auto_t *user = request->by_admin ? user_admin()
                                          : user_of_token(cluster, server->credentials.account_key,
                                                          token, TOKEN_ISSUER, err);
    json_auto_t *disguise =
        pass ? json_incref(pass->disguise) : user_disguise(request->head->fields);
    json_auto_t *identity = user ? user_acting(cluster, user, disguise, err) : NULL;
    if (identity && !request->identity) {
        request->identity = json_incref(identity);
        request->user = obj_str(identity, "username");
        /* Nothing but a rotation ends the administrator's own rights. */
        if (!request->by_admin || pass || json_array_size(disguise))
            request->grants = json_array();
    }
    return identity;
}

/* A watch, a session or a slow upload must not outlast the token or the right that opened it. */
static void recheck(void *arg)
{
    struct apiserver *server = arg;
    server->recheck_soon = false;
    list_foreach(request, &server->requests, struct api_request, link) {
        if (!request->grants)
            continue;
        scoped(err_fini) struct err err = {0};
        if (authenticate(server, request, &err) && api_recheck(request, &err)) {
            delay_start(server->recheck, RECHECK_MS);
        } else {
            log_info("api", "cut an open request of %s: %s", request->user, err.message);
            api_close(request);
        }
    }
}

static void on_rights_change(void *arg, const struct cluster_change *change)
{
    struct apiserver *server = arg;
    if (change->before && delay_armed(server->recheck) && !server->recheck_soon) {
        server->recheck_soon = true;
        delay_start(server->recheck, RECHECK_SOON_MS);
    }
}

static char *kubeconfig_of(const struct apiserver *server)
{
    return credentials_kubeconfig(&server->credentials, &server->options.address);
}

static bool publish_kubeconfig(const struct apiserver *server, struct err *err)
{
    scoped(free_drop) char *text = kubeconfig_of(server);
    return server->options.publish_kubeconfig(server->options.arg, slice_of(text), err);
}

/* A crash between the two files does no harm, since each start writes the kubeconfig. */
static bool replace_token(struct apiserver *server, struct err *err)
{
    const char *dir = server->options.state_dir;
    scoped(free_drop) char *old = xstrdup(server->credentials.token);
    scoped(free_drop) char *token = credentials_make_token();
    scoped(err_fini) struct err undoing = {0};
    if (!credentials_set_token(&server->credentials, dir, token, err))
        return err_wrap(err, "the token is unchanged");
    if (publish_kubeconfig(server, err))
        return true;
    return err_wrap(err, credentials_set_token(&server->credentials, dir, old, &undoing)
                             ? "the token is unchanged"
                             : "restart knap to get a kubeconfig with the new token");
}

/* The answer holds the new token, so no role can grant this. */
static void rotate_token(struct apiserver *server, struct api_request *request)
{
    scoped(err_fini) struct err err = {0};
    if (!request->by_admin || !obj_lists(request->identity, "groups", GROUP_MASTERS)) {
        api_refuse(request, 403, "Forbidden",
                   "forbidden: User \"%s\" cannot rotate the administrator's token: only its "
                   "holder can",
                   request->user);
    } else if (!api_method_is(request, "POST")) {
        api_refuse(request, 405, "MethodNotAllowed", "%s takes only POST", request->path);
    } else if (!replace_token(server, &err)) {
        api_refuse(request, 500, "InternalError", "%s", err.message);
    } else {
        list_foreach(other, &server->requests, struct api_request, link)
            if (other != request && other->by_admin)
                api_close(other);
        log_info("api", "the administrator's token was rotated");
        scoped(free_drop) char *kubeconfig = kubeconfig_of(server);
        json_auto_t *answer =
            json_pack("{s:s, s:s}", "token", server->credentials.token, "kubeconfig", kubeconfig);
        api_respond_json(request, 200, answer);
    }
}

static void tell_version(struct api_request *request)
{
    json_auto_t *version = discovery_document("/version");
    api_respond_json(request, 200, version);
}

static void dispatch(struct apiserver *server, struct api_request *request)
{
    if (request->grants && !delay_armed(server->recheck))
        delay_start(server->recheck, RECHECK_MS);
    if (request->by_pass)
        router_dispatch_pass(request);
    else if (text_eq(request->path, "/knap/v1/console-links"))
        links_issue(&server->passes, request, api_bearer_token(request));
    else if (text_eq(request->path, "/knap/v1/token"))
        rotate_token(server, request);
    else
        router_dispatch(request);
}

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    (void)head, (void)end;
    static const char *const health_paths[] = {"/healthz", "/livez", "/readyz", NULL};
    static const char *const version_paths[] = {"/version", "/version/", NULL};
    struct apiserver *server = arg;
    scoped(err_fini) struct err err = {0};
    struct api_request *request = api_request_new(&server->options, stream, &server->requests);
    if (text_in(request->path, health_paths))
        api_respond(request, 200, "text/plain", SLICE("ok"));
    else if (text_in(request->path, version_paths) && api_method_is(request, "GET"))
        tell_version(request);
    else if (text_has_prefix(request->path, LINKS_PAGE_PATH))
        links_serve_page(&server->passes, request);
    else if (authenticate(server, request, &err) && api_check_target(request, &err))
        dispatch(server, request);
    else
        api_fail(request, &err);
}

struct apiserver *apiserver_new(const struct apiserver_options *options, struct err *err)
{
    struct apiserver *server = xcalloc(1, sizeof *server);
    server->options = *options;
    server->loop = http_loop_new(cluster_loop(options->cluster));
    list_init(&server->requests);
    server->recheck = delay_new(cluster_loop(options->cluster), recheck, server);
    for (size_t i = 0; i < countof(kinds_of_rights); i++)
        server->rights[i] =
            cluster_subscribe(options->cluster, kinds_of_rights[i], on_rights_change, server);
    server->aggregation = controller_new(options->cluster, &roles_aggregation_controller, NULL);
    if (roles_ensure_defaults(options->cluster, err) &&
        credentials_load(&server->credentials, options->state_dir, err))
        server->tls = credentials_tls(&server->credentials, &options->address, err);
    const struct http_server_options http = {
        .fd = options->fd, .tls = server->tls, .on_request = on_request, .arg = server};
    if (server->tls)
        server->http = http_server_new(server->loop, &http, err);
    if (server->http && publish_kubeconfig(server, err))
        return server;
    apiserver_free(server);
    return NULL;
}

void apiserver_shed(struct apiserver *server, void (*done)(void *arg), void *arg)
{
    http_server_shed(server->http, done, arg);
}

bool apiserver_is_busy(const struct apiserver *server)
{
    list_foreach(request, &server->requests, struct api_request, link)
        if (!request->on_room && !text_eq(request->subresource, "exec"))
            return true;
    return false;
}

void apiserver_free(struct apiserver *server)
{
    if (!server)
        return;
    list_foreach(request, &server->requests, struct api_request, link)
        api_close(request);
    for (size_t i = 0; i < countof(kinds_of_rights); i++)
        cluster_unsubscribe(server->rights[i]);
    delay_free(server->recheck);
    controller_free(server->aggregation);
    http_server_free(server->http);
    http_loop_free(server->loop);
    tls_context_free(server->tls);
    passes_fini(&server->passes);
    credentials_fini(&server->credentials);
    free(server);
}
