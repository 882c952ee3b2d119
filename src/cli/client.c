#include "cli/client.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"
#include "image/fetch.h"
#include "kube/api/reviewer.h"

enum {
    CONNECT_TIMEOUT_S = 15,
    STALL_S = 120,
    WAIT_MS = 1000,
    MAX_HELD = 256 << 20, /* of one answer, or of one line of a stream */
    UPLOAD_BUFFER = 512 * 1024,
};

struct client_stream {
    struct client *client;
    CURL *easy;
    struct curl_slist *headers, *connect_to;
    char *body;
    struct buf received;
    size_t consumed;
    bool ended;
    CURLcode result;
    char detail[CURL_ERROR_SIZE];
};

bool client_init(struct client *client, const struct client_flags *flags, struct err *err)
{
    if (!kubeconfig_load(&client->config, flags->kubeconfig, flags->context, err) ||
        !libcurl_load(err))
        return false;
    client->ns_given = !text_empty(flags->ns);
    client->ns = client->ns_given ? flags->ns : client->config.ns;
    client->documents = json_object();
    client->warned = json_object();
    client->multi = libcurl.multi_init();
    return client->multi || err_set(err, ERR_SYSTEM, "libcurl cannot start a transfer");
}

void client_fini(struct client *client)
{
    if (client->multi)
        libcurl.multi_cleanup(client->multi);
    json_decref(client->documents);
    json_decref(client->warned);
    kubeconfig_fini(&client->config);
}

static void set_pem(CURL *easy, CURLoption option, const struct buf *pem)
{
    struct curl_blob blob = {pem->data, pem->len, CURL_BLOB_NOCOPY};
    if (pem->len)
        libcurl.easy_setopt(easy, option, &blob);
}

static void set_tls(CURL *easy, const struct kubeconfig *config)
{
    if (config->ca.len || config->skip_verify) {
        libcurl.easy_setopt(easy, CURLOPT_CAINFO, NULL);
        libcurl.easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    set_pem(easy, CURLOPT_CAINFO_BLOB, &config->ca);
    set_pem(easy, CURLOPT_SSLCERT_BLOB, &config->certificate);
    set_pem(easy, CURLOPT_SSLKEY_BLOB, &config->key);
    libcurl.easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, config->skip_verify ? 0L : 1L);
    libcurl.easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, config->skip_verify ? 0L : 2L);
}

/* With tls-server-name, that goes into the URL, and the connection to the server's own host. */
static void set_url(struct client_stream *stream, const char *path)
{
    const struct kubeconfig *config = &stream->client->config;
    scoped(free_drop) char *text = xasprintf("%s%s", config->server, path);
    CURLU *url = libcurl.url();
    char *host = NULL, *renamed = NULL;
    bool parsed = url && !libcurl.url_set(url, CURLUPART_URL, text, CURLU_PATH_AS_IS) &&
                  !libcurl.url_get(url, CURLUPART_HOST, &host, 0);
    if (parsed && config->tls_server_name &&
        !libcurl.url_set(url, CURLUPART_HOST, config->tls_server_name, 0) &&
        !libcurl.url_get(url, CURLUPART_URL, &renamed, 0)) {
        scoped(free_drop) char *rule = xasprintf("::%s:", host);
        stream->connect_to = libcurl.slist_append(NULL, rule);
        libcurl.easy_setopt(stream->easy, CURLOPT_CONNECT_TO, stream->connect_to);
    }
    libcurl.easy_setopt(stream->easy, CURLOPT_URL, renamed ?: text);
    libcurl.easy_setopt(stream->easy, CURLOPT_PROXY, config->proxy_url);
    if (config->proxy_url || (parsed && fetch_is_loopback(host)))
        libcurl.easy_setopt(stream->easy, CURLOPT_NOPROXY, config->proxy_url ? "" : "*");
    libcurl.free(host);
    libcurl.free(renamed);
    libcurl.url_cleanup(url);
}

static void set_body(struct client_stream *stream, const struct client_request *request)
{
    CURL *easy = stream->easy;
    if (request->body) {
        stream->body = obj_dump(request->body);
        libcurl.easy_setopt(easy, CURLOPT_POSTFIELDS, stream->body);
    } else if (request->upload) {
        struct stat st;
        bool sized = fstat(fileno(request->upload), &st) == 0 && S_ISREG(st.st_mode);
        /* Over HTTP/2, libcurl 7.88 loses a refusal that comes while it is still sending. */
        libcurl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
        libcurl.easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        libcurl.easy_setopt(easy, CURLOPT_READDATA, request->upload);
        libcurl.easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER);
        libcurl.easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)(sized ? st.st_size : -1));
    } else {
        return;
    }
    libcurl_add_header(&stream->headers, "Content-Type",
                       request->content_type ?: "application/json");
}

static size_t on_data(char *data, size_t one, size_t size, void *arg)
{
    (void)one;
    struct client_stream *stream = arg;
    buf_consume(&stream->received, stream->consumed);
    stream->consumed = 0;
    if (stream->received.len + size > MAX_HELD)
        return CURL_WRITEFUNC_ERROR;
    buf_add(&stream->received, data, size);
    return size;
}

struct client_stream *client_stream_new(struct client *client, const struct client_request *request)
{
    struct client_stream *stream = xcalloc(1, sizeof *stream);
    stream->client = client;
    CURL *easy = stream->easy = libcurl.easy_init();
    if (!easy)
        abort();
    buf_add_text(&stream->received, "");
    set_url(stream, request->path);
    set_tls(easy, &client->config);
    set_body(stream, request);
    libcurl_add_header(&stream->headers, "Accept", request->accept ?: "application/json");
    libcurl_add_header(&stream->headers, "Authorization", client->config.authorization);
    libcurl_add_header(&stream->headers, REVIEWER_TOKEN_HEADER, request->token);
    libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, stream->headers);
    libcurl.easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    libcurl.easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    libcurl.easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "knap/" KNAP_VERSION);
    libcurl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    libcurl.easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    libcurl.easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, request->endless ? 0L : 1L);
    libcurl.easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, request->endless ? 0L : (long)STALL_S);
    libcurl.easy_setopt(easy, CURLOPT_ERRORBUFFER, stream->detail);
    libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, stream);
    libcurl.easy_setopt(easy, CURLOPT_PRIVATE, stream);
    libcurl.multi_add_handle(client->multi, easy);
    return stream;
}

void client_stream_free(struct client_stream *stream)
{
    if (!stream)
        return;
    libcurl.multi_remove_handle(stream->client->multi, stream->easy);
    libcurl.easy_cleanup(stream->easy);
    libcurl.slist_free_all(stream->headers);
    libcurl.slist_free_all(stream->connect_to);
    free(stream->body);
    buf_fini(&stream->received);
    free(stream);
}

void client_stream_drop(struct client_stream **stream)
{
    client_stream_free(take(*stream));
}

void client_warn(struct client *client, const char *text)
{
    if (text_empty(text) || json_object_get(client->warned, text))
        return;
    json_object_set_new(client->warned, text, json_true());
    fflush(stdout);
    output_styled(stderr, STYLE_WARNING, "Warning:");
    output_note(" %s", text);
}

/* Each is 299 - "text" (RFC 7234, section 5.5). */
static void print_warnings(const struct client_stream *stream)
{
    struct curl_header *header = NULL;
    for (size_t i = 0; !libcurl.easy_header(stream->easy, "Warning", i, CURLH_HEADER, -1, &header);
         i++) {
        scoped(buf_fini) struct buf text = {0};
        const char *c = strchr(header->value, '"');
        while (c && *++c && *c != '"')
            buf_add_char(&text, *c == '\\' && c[1] ? *++c : *c);
        client_warn(stream->client, text.data);
    }
}

void client_wait(struct client *client)
{
    int running = 0;
    fflush(stdout);
    libcurl.multi_poll(client->multi, NULL, 0, WAIT_MS, NULL);
    libcurl.multi_perform(client->multi, &running);
    for (const CURLMsg *message; (message = libcurl.multi_info_read(client->multi, &running));) {
        char *private = NULL;
        libcurl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
        struct client_stream *stream = (struct client_stream *)private;
        stream->ended = true;
        stream->result = message->data.result;
        print_warnings(stream);
    }
}

static long status_of(const struct client_stream *stream)
{
    long status = 0;
    libcurl.easy_getinfo(stream->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

bool client_stream_line(struct client_stream *stream, struct slice *line)
{
    struct slice rest = slice_skip(buf_slice(&stream->received), stream->consumed);
    const char *newline = memchr(rest.data, '\n', rest.len);
    if (!rest.len || status_of(stream) != 200 || (!newline && !stream->ended))
        return false;
    *line = (struct slice){rest.data, newline ? (size_t)(newline - rest.data) + 1 : rest.len};
    stream->consumed += line->len;
    return true;
}

static enum err_code code_of(int64_t status)
{
    switch (status) {
    case 401:
        return ERR_UNAUTHORIZED;
    case 403:
        return ERR_FORBIDDEN;
    case 404:
        return ERR_NOT_FOUND;
    case 409:
        return ERR_CONFLICT;
    case 410:
        return ERR_EXPIRED;
    default:
        return status < 500 ? ERR_INVALID : ERR_SYSTEM;
    }
}

static bool set_message(const json_t *status, struct err *err)
{
    enum err_code code = code_of(obj_int(status, "code", 500));
    const json_t *causes = obj_get(status, "details.causes");
    if (code != ERR_INVALID || json_array_size(causes) < 2)
        return err_set(err, code, "%s%s", obj_str(status, "message") ?: "the server gave no reason",
                       code == ERR_UNAUTHORIZED ? "; the server does not accept the kubeconfig's "
                                                  "token or certificate"
                                                : "");
    scoped(buf_fini) struct buf text = {0};
    obj_each(cause, causes) {
        const char *field = obj_str(cause, "field");
        buf_printf(&text, "\n  %s%s%s", field ?: "", text_empty(field) ? "" : ": ",
                   obj_str(cause, "message") ?: "");
    }
    return err_set(err, code, "%s \"%s\" is invalid:%s",
                   obj_str(status, "details.kind") ?: "object",
                   obj_str(status, "details.name") ?: "", text.data);
}

bool client_fail_status(const json_t *status, struct err *err)
{
    scoped(err_fini) struct err whole = {0};
    set_message(status, &whole);
    err_fini(err);
    obj_each(cause, whole.code == ERR_INVALID ? obj_get(status, "details.causes") : NULL)
        err_add_cause(err, obj_str(cause, "field") ?: "", "%s", obj_str(cause, "message") ?: "");
    free(err->message);
    err->message = take(whole.message);
    err->code = whole.code;
    return false;
}

static bool fail_answer(const struct client_stream *stream, struct err *err)
{
    json_auto_t *status = obj_parse(buf_slice(&stream->received), err);
    if (text_eq(obj_str(status, "kind"), "Status"))
        return client_fail_status(status, err);
    struct slice rest = slice_trim(buf_slice(&stream->received)), line = slice_cut(&rest, '\n');
    line.len = MIN(line.len, 200);
    return err_set(err, code_of(status_of(stream)), "%s answers %ld %.*s",
                   stream->client->config.server, status_of(stream), SLICE_ARG(line));
}

static bool fail_transfer(const struct client_stream *stream, struct err *err)
{
    const char *server = stream->client->config.server;
    const char *detail = *stream->detail ? stream->detail : libcurl.easy_strerror(stream->result);
    switch (stream->result) {
    case CURLE_COULDNT_CONNECT:
        return err_set(err, ERR_UNAVAILABLE,
                       "cannot connect to %s; start `knap serve`, or check KUBECONFIG", server);
    case CURLE_PEER_FAILED_VERIFICATION:
        return err_set(err, ERR_UNAVAILABLE,
                       "%s is not the server that the kubeconfig trusts (%s); %s", server, detail,
                       stream->client->config.ca.len
                           ? "check KUBECONFIG"
                           : "the kubeconfig has no certificate-authority for it");
    case CURLE_WRITE_ERROR:
        return err_set(err, ERR_TOO_LARGE, "%s sent more than %d MiB at once", server,
                       MAX_HELD >> 20);
    default:
        return err_set(err, ERR_UNAVAILABLE, "the connection to %s failed: %s", server, detail);
    }
}

bool client_stream_ended(const struct client_stream *stream, struct err *err)
{
    if (!stream->ended)
        return false;
    /* A refusal may cut an upload short, and then says more than the cut does. */
    if (status_of(stream) >= 300)
        fail_answer(stream, err);
    else if (stream->result != CURLE_OK)
        fail_transfer(stream, err);
    return true;
}

json_t *client_call(struct client *client, const struct client_request *request, struct err *err)
{
    scoped(client_stream_drop) struct client_stream *stream = client_stream_new(client, request);
    err_fini(err);
    while (!client_stream_ended(stream, err))
        client_wait(client);
    if (err->code)
        return NULL;
    json_t *answer = obj_parse(buf_slice(&stream->received), err);
    if (!answer)
        err_wrap(err, "%s is no Kubernetes API", client->config.server);
    return answer;
}
