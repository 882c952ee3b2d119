/* api.c: a replica's own API, for `knap events` and the console. Kubernetes says who is calling and
 * what they may do. */
#include "apiserver/apiserver.h"
#include "apiserver/credentials.h"
#include "apiserver/links.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cli/kubernetes/exchange.h"
#include "cli/kubernetes/pod_logs.h"
#include "cli/kubernetes/table.h"
#include "cli/wiring/console_api.h"
#include "cli/wiring/events_api.h"
#include "cluster/remote/link.h"
#include "http/server.h"
#include "kube/api/reviewer.h"

#define LINKS_PATH "/knap/v1/console-links"

struct api {
    struct kubernetes *k;
    struct apiserver_options options;
    struct reviewer reviewer;
    struct passes passes;
    struct list requests;
    struct link *link;
    struct credentials credentials;
    struct tls_context *tls;
    struct http_loop *loop;
    struct http_server *http;
};

/* Only a link asks for a path, and it gives nobody more than its maker has. */
static bool check(void *arg, const json_t *user, const struct access *access, struct err *err)
{
    struct api *api = arg;
    if (access->path)
        return text_eq(access->path, LINKS_PATH) || err_set(err, ERR_FORBIDDEN, "forbidden");
    const char *slash = strchr(access->resource, '/');
    json_auto_t *attributes = json_pack(
        "{s:s, s:s, s:s%, s:s*, s:s*, s:s*}", "verb", access->verb, "group", access->group,
        "resource", access->resource, strcspn(access->resource, "/"), "subresource",
        slash ? slash + 1 : NULL, "namespace", access->ns, "name", access->name);
    return reviewer_allows(&api->reviewer, user, attributes, err);
}

static struct slice token_of(const struct api_request *request)
{
    struct slice own = http_fields_get(request->head->fields, SLICE(REVIEWER_TOKEN_HEADER));
    return own.len ? own : api_bearer_token(request);
}

static bool authenticate(struct api *api, struct api_request *request, struct err *err)
{
    const struct console_pass *pass =
        passes_find_token(&api->passes, token_of(request), cluster_now_ms(api->k->cluster));
    request->by_pass = pass;
    request->identity = reviewer_identify(
        &api->reviewer, pass ? slice_of(pass->maker_token) : token_of(request), err);
    request->user = obj_str(request->identity, "username");
    return request->identity;
}

static json_t *report_topics(void *k)
{
    return exchange_totals(k);
}

static void on_console_body(struct api_request *request, struct slice body)
{
    struct kubernetes *k = ((struct api *)request->options->arg)->k;
    console_api_answer(request, body,
                       &(struct console_call){.topics = k->plane ? report_topics : NULL, .arg = k});
}

static bool is_below(const struct api_request *request, const char *path)
{
    return text_has_prefix(request->path, path) && strchr("/", request->path[strlen(path)]);
}

static void dispatch(struct api *api, struct api_request *request)
{
    if (pod_logs_serve(api->link, request))
        return;
    if (is_below(request, API_CONSOLE_PATH))
        api_read_body(request, on_console_body);
    else if (request->by_pass)
        api_refuse(request, 403, "Forbidden", "forbidden: a link to the console does not open %s",
                   request->path);
    else if (text_eq(request->path, LINKS_PATH))
        links_issue(&api->passes, request, token_of(request));
    else if (is_below(request, EVENTS_API_PATH) && api->k->plane)
        events_api_handle(api->k->plane, request);
    else
        api_refuse(request, 404, "NotFound", "this replica does not serve %s", request->path);
}

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    (void)head, (void)end;
    struct api *api = arg;
    struct api_request *request = api_request_new(&api->options, stream, &api->requests);
    scoped(err_fini) struct err err = {0};
    if (text_has_prefix(request->path, LINKS_PAGE_PATH))
        links_serve_page(&api->passes, request);
    else if (authenticate(api, request, &err) && api_check_target(request, &err))
        dispatch(api, request);
    else
        api_fail(request, &err);
}

static void stop_api(struct kubernetes *k, void *state)
{
    (void)k;
    struct api *api = state;
    list_foreach(request, &api->requests, struct api_request, link)
        api_close(request);
    http_server_free(api->http);
    http_loop_free(api->loop);
    tls_context_free(api->tls);
    credentials_fini(&api->credentials);
    link_free(api->link);
    passes_fini(&api->passes);
    reviewer_fini(&api->reviewer);
    free(api);
}

static void *start_api(struct kubernetes *k, struct err *err)
{
    struct api *api = xmalloc(sizeof *api);
    *api = (struct api){
        .k = k,
        .options = {k->cluster, .arg = api, .check = check, .find_page = console_api_find_page},
        .reviewer.cluster = k->cluster,
        .loop = http_loop_new(k->loop),
        .link = link_new(k->loop, &k->access, err),
    };
    list_init(&api->requests);
    if (api->link && credentials_load(&api->credentials, k->options->data_dir, err))
        api->tls = credentials_tls(&api->credentials, &k->options->api.address, err);
    const struct http_server_options http = {
        .fd = k->options->api.fd, .tls = api->tls, .on_request = on_request, .arg = api};
    api->http = api->tls ? http_server_new(api->loop, &http, err) : NULL;
    if (api->http)
        return api;
    stop_api(k, api);
    return NULL;
}

/* An event that is sent this way must not arrive after the hand-over. */
static void drain_api(struct kubernetes *k, void *state)
{
    struct api *api = state;
    list_foreach(request, &api->requests, struct api_request, link)
        api_close(request);
    http_server_free(take(api->http));
    kubernetes_drained(k);
}

const struct part api_part = {PART_REPLICA, PART_BOTH, start_api, drain_api, stop_api};
