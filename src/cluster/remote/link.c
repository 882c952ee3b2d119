#include "cluster/remote/link.h"

#include <netdb.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/discovery.h"
#include "http/pool.h"
#include "http/tls.h"
#include "http/url.h"

enum {
    CONNECT_TIMEOUT_MS = 3000,
    TOKEN_FRESH_MS = 60 * 1000, /* the kubelet replaces a token minutes before it expires */
    TOKEN_BYTES_MAX = 64 * 1024,
    RETRY_AFTER_MAX_S = 60,
};

struct link {
    char *host, *authority, *prefix, *server_name;
    uint16_t port;
    struct tls_context *tls; /* NULL for plain HTTP */
    char *authorization, *token_file;
    int64_t token_stale_ms;

    struct http_loop *http;
    struct http_pool *pool; /* NULL until it is needed */
    unsigned pools_made;
};

struct link *link_new(uv_loop_t *loop, const struct remote_access *access, struct err *err)
{
    struct http_url url;
    if (!http_url_parse(slice_of(access->server), &url, err)) {
        err_wrap(err, "the API server's URL");
        return NULL;
    }
    const struct tls_client_options trust = {.ca = access->ca,
                                             .chain = access->certificate,
                                             .key = access->key,
                                             .insecure = access->insecure};
    struct tls_context *tls = url.secure ? tls_client_new(&trust, err) : NULL;
    if (url.secure && !tls)
        return NULL;
    struct link *link = xmalloc(sizeof *link);
    *link = (struct link){
        .host = slice_dup(url.host),
        .authority = slice_dup(url.authority),
        .prefix = slice_dup(slice_eq(url.target, SLICE("/")) ? SLICE("") : url.target),
        .server_name = xstrdup(access->server_name),
        .port = url.port,
        .tls = tls,
        .authorization = xstrdup(access->authorization),
        .token_file = xstrdup(access->token_file),
        .http = http_loop_new(loop),
    };
    return link;
}

void link_free(struct link *link)
{
    if (!link)
        return;
    http_pool_free(link->pool);
    http_loop_free(link->http);
    tls_context_free(link->tls);
    free(link->host);
    free(link->authority);
    free(link->prefix);
    free(link->server_name);
    free(link->authorization);
    free(link->token_file);
    free(link);
}

void link_reset(struct link *link)
{
    http_pool_free(take(link->pool));
    link->token_stale_ms = 0;
}

/* A token that cannot be read leaves the last one in use. */
static void refresh_token(struct link *link)
{
    if (!link->token_file || clock_mono_ms() < link->token_stale_ms)
        return;
    link->token_stale_ms = clock_mono_ms() + TOKEN_FRESH_MS;
    scoped(buf_fini) struct buf text = {0};
    scoped(err_fini) struct err err = {0};
    if (!file_read(AT_FDCWD, link->token_file, TOKEN_BYTES_MAX, &text, &err)) {
        log_warn("cluster", "the token for the API server: %s", err.message);
        return;
    }
    free(link->authorization);
    link->authorization =
        xasprintf("Bearer %.*s", (int)strcspn(text.data ?: "", " \r\n"), text.data ?: "");
}

/* Inside a cluster the host is an IP address, so this does not block there. Each new pool takes the
 * next of a name's addresses. */
static bool make_pool(struct link *link, struct err *err)
{
    struct addrinfo *found;
    int failure =
        getaddrinfo(link->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return err_set(err, ERR_UNAVAILABLE, "cannot resolve the API server's name %s: %s",
                       link->host, gai_strerror(failure));
    unsigned count = 1;
    for (const struct addrinfo *at = found->ai_next; at; at = at->ai_next)
        count++;
    const struct addrinfo *chosen = found;
    for (unsigned skip = link->pools_made++ % count; skip > 0 && chosen->ai_next; skip--)
        chosen = chosen->ai_next;
    struct http_pool_options options = {
        .protocol = HTTP_PROTOCOL_ALPN,
        .tls = link->tls,
        .server_name = link->server_name ?: link->host,
        .connect_timeout_ms = CONNECT_TIMEOUT_MS,
    };
    memcpy(&options.address, chosen->ai_addr, MIN(chosen->ai_addrlen, sizeof options.address));
    freeaddrinfo(found);
    options.address.v4.sin_port = htons(link->port); /* where IPv6 has it too */
    link->pool = http_pool_new(link->http, &options);
    return true;
}

struct http_stream *link_send(struct link *link, const struct link_request *request,
                              struct err *err)
{
    if (!link->pool && !make_pool(link, err))
        return NULL;
    refresh_token(link);
    const struct http_field fields[] = {
        {SLICE("Accept"), slice_of(request->accept ?: "application/json")},
        {SLICE("Content-Type"), text_eq(request->method, "PATCH")
                                    ? SLICE("application/merge-patch+json")
                                    : SLICE("application/json")},
        {SLICE("User-Agent"), SLICE("knap/" KNAP_VERSION)},
        {SLICE("Authorization"), slice_of(link->authorization ?: "")},
    };
    scoped(free_drop) char *target = xasprintf("%s%s", link->prefix, request->path);
    const struct http_head head = {
        .method = slice_of(request->method ?: "GET"),
        .authority = slice_of(link->authority),
        .target = slice_of(target),
        .fields = {fields, countof(fields) - !link->authorization},
        .sized = request->body.len > 0,
        .length = request->body.len,
    };
    struct http_stream *stream = http_pool_request(link->pool, &head, !head.sized, NULL, NULL);
    if (head.sized) {
        http_stream_send(stream, request->body);
        http_stream_end(stream, (struct http_fields){0});
    }
    return stream;
}

static enum err_code code_of(int64_t status, const char *reason)
{
    static const struct {
        int status;
        enum err_code code;
    } rows[] = {
        {400, ERR_MALFORMED}, {401, ERR_UNAUTHORIZED}, {403, ERR_FORBIDDEN}, {404, ERR_NOT_FOUND},
        {409, ERR_CONFLICT},  {410, ERR_EXPIRED},      {413, ERR_TOO_LARGE}, {422, ERR_INVALID},
    };
    if (text_eq(reason, "AlreadyExists"))
        return ERR_EXISTS;
    for (size_t i = 0; i < countof(rows); i++)
        if (rows[i].status == status)
            return rows[i].code;
    return status == 429 || status >= 500 ? ERR_UNAVAILABLE : ERR_UNSUPPORTED;
}

bool link_fail_status(const json_t *status, struct err *err)
{
    /* A watch from a version that the server has yet to reach, as after a restore of etcd. */
    bool ahead = obj_find(obj_get(status, "details.causes"), "reason", "ResourceVersionTooLarge");
    return err_set(
        err, ahead ? ERR_EXPIRED : code_of(obj_int(status, "code", 500), obj_str(status, "reason")),
        "%s", obj_str(status, "message") ?: "the API server gave no reason");
}

struct link_answer link_read_answer(struct http_stream *stream, const struct http_body *body,
                                    struct err *err)
{
    if (body->result == HTTP_COLLECT_FAILED) {
        err_set(err, ERR_UNAVAILABLE, "no answer from the API server: %s", body->failure->message);
        return (struct link_answer){0};
    }
    const struct http_head *head = http_stream_head(stream);
    struct link_answer answer = {.status = head->status};
    if (body->result == HTTP_COLLECT_TOO_LARGE) {
        err_set(err, ERR_TOO_LARGE, "the API server's answer is too large");
        return answer;
    }
    json_auto_t *value = json_loadb(body->data.data, body->data.len, JSON_ALLOW_NUL, NULL);
    if (head->status / 100 == 2 && json_is_object(value)) {
        answer.body = take(value);
        return answer;
    }
    scoped(free_drop) char *wait = slice_dup(http_fields_get(head->fields, SLICE("Retry-After")));
    int64_t seconds;
    if (text_to_i64(wait, 0, INT64_MAX, &seconds))
        answer.retry_after_ms = MIN(seconds, RETRY_AFTER_MAX_S) * 1000;
    if (text_eq(obj_str(value, "kind"), "Status"))
        link_fail_status(value, err);
    else
        err_set(err, code_of(head->status, NULL), "the API server answers %d %s", head->status,
                http_status_text(head->status));
    return answer;
}

void link_add_path(struct buf *out, enum kind_id id, const char *ns, const char *name)
{
    discovery_add_path(out, kind_get(id), ns, name);
}
