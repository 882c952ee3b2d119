#include "image/fetch.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

#include "api/config.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "image/libcurl.h"

enum {
    CONNECT_TIMEOUT_S = 15,
    STALL_S = 30,
    STALL_BYTES_PER_S = 256,
    POLL_MS = 100,
    MAX_REDIRECTS = 10,
    MAX_ERROR_BODY = 64 * 1024,
    MAX_CA_BUNDLE = 16 << 20,
    RECEIVE_BUFFER = 256 * 1024,
};

struct fetcher {
    struct fetch_policy policy;
    CURLM *multi;
    CURL *easy;
    char detail[CURL_ERROR_SIZE];
};

/* One request of a chain of redirects. */
struct hop {
    struct fetcher *fetcher;
    const struct fetch *fetch;
    struct fetch_reply *reply;
    struct err *err;
    bool refused; /* by the sink, which has set `err` */
    bool cut;     /* an error's body was too long to read to its end */
    char *host, *origin;
    bool plain;
    struct curl_slist *headers;
};

static void hop_fini(struct hop *hop)
{
    free(hop->host);
    free(hop->origin);
    libcurl.slist_free_all(hop->headers);
}

void fetch_reply_fini(struct fetch_reply *reply)
{
    buf_fini(&reply->body);
    *reply = (struct fetch_reply){0};
}

static char *without_port(const char *host)
{
    const char *colon = strrchr(host, ':');
    return colon && !strchr(colon, ']') ? xmemdup(host, (size_t)(colon - host)) : xstrdup(host);
}

bool fetch_is_loopback(const char *host)
{
    scoped(free_drop) char *name = without_port(host);
    struct in_addr address;
    if (inet_pton(AF_INET, name, &address) == 1)
        return ntohl(address.s_addr) >> 24 == 127;
    /* libcurl resolves these names itself, always to loopback (RFC 6761). */
    return text_eq(name, "[::1]") || text_eq(name, "localhost") ||
           text_has_suffix(name, ".localhost");
}

static bool is_listed(const struct fetch_policy *policy, const char *host)
{
    scoped(free_drop) char *name = without_port(host);
    const char *list = policy->insecure_registries ?: "";
    return config_list_has(list, host) || config_list_has(list, name);
}

bool fetch_allows_plain(const struct fetch_policy *policy, const char *host)
{
    return is_listed(policy, host) ||
           (fetch_is_loopback(host) &&
            (fetch_is_loopback(policy->registry) || is_listed(policy, policy->registry)));
}

/* A folder of certificates is searched on demand, while a bundle is parsed whole for every
 * connection. Extra certificates take the bundle's place, so without a folder they are joined. */
static bool set_trust(struct fetcher *fetcher, struct err *err)
{
    const char *folder = NULL, *bundle = NULL, *extra = fetcher->policy.registry_ca;
    libcurl.easy_getinfo(fetcher->easy, CURLINFO_CAPATH, &folder);
    libcurl.easy_getinfo(fetcher->easy, CURLINFO_CAINFO, &bundle);
    if (folder)
        libcurl.easy_setopt(fetcher->easy, CURLOPT_CAINFO, NULL);
    if (text_empty(extra))
        return true;
    scoped(buf_fini) struct buf pem = {0};
    if (!folder && bundle && !file_read(AT_FDCWD, bundle, MAX_CA_BUNDLE, &pem, err))
        return false;
    buf_printf(&pem, "\n%s\n", extra);
    struct curl_blob blob = {pem.data, pem.len, CURL_BLOB_COPY};
    libcurl.easy_setopt(fetcher->easy, CURLOPT_CAINFO_BLOB, &blob);
    return true;
}

static size_t on_data(char *data, size_t one, size_t size, void *arg)
{
    (void)one;
    struct hop *hop = arg;
    const struct fetch *fetch = hop->fetch;
    struct buf *body = &hop->reply->body;
    long status = 0;
    libcurl.easy_getinfo(hop->fetcher->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206) {
        hop->cut = body->len + size > MAX_ERROR_BODY;
    } else if (fetch->sink) {
        if (hop->fetcher->policy.cutoff->tally)
            hop->fetcher->policy.cutoff->tally->bytes += (int64_t)size;
        hop->refused = !fetch->sink(fetch->arg, status, (struct slice){data, size}, hop->err);
        return hop->refused ? CURL_WRITEFUNC_ERROR : size;
    } else if (body->len + size > fetch->max_body) {
        hop->refused = true;
        err_set(hop->err, ERR_TOO_LARGE, "%s sent more than the limit of %zu bytes", hop->host,
                fetch->max_body);
    }
    if (hop->cut || hop->refused)
        return CURL_WRITEFUNC_ERROR;
    buf_add(body, data, size);
    return size;
}

struct fetcher *fetcher_new(const struct fetch_policy *policy, struct err *err)
{
    if (!libcurl_load(err))
        return NULL;
    struct fetcher *fetcher = xcalloc(1, sizeof *fetcher);
    fetcher->policy = *policy;
    fetcher->multi = libcurl.multi_init();
    CURL *easy = fetcher->easy = libcurl.easy_init();
    if (!fetcher->multi || !easy) {
        err_set(err, ERR_SYSTEM, "libcurl cannot start a transfer");
        fetcher_free(fetcher);
        return NULL;
    }
    libcurl.easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    libcurl.easy_setopt(easy, CURLOPT_USERAGENT, "knap/" KNAP_VERSION);
    libcurl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    libcurl.easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* a cancel does not wait for the resolver */
    libcurl.easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    libcurl.easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, (long)STALL_BYTES_PER_S);
    libcurl.easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)STALL_S);
    libcurl.easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER);
    libcurl.easy_setopt(easy, CURLOPT_ERRORBUFFER, fetcher->detail);
    libcurl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    if (!set_trust(fetcher, err)) {
        fetcher_free(fetcher);
        return NULL;
    }
    return fetcher;
}

void fetcher_free(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    libcurl.easy_cleanup(fetcher->easy);
    libcurl.multi_cleanup(fetcher->multi);
    free(fetcher);
}

/* With libcurl's own parser, so that the host that is judged is the one that it connects to. */
static bool hop_parse_url(struct hop *hop, const char *url)
{
    CURLU *parsed = libcurl.url();
    char *scheme = NULL, *name = NULL, *port = NULL;
    if (parsed && !libcurl.url_set(parsed, CURLUPART_URL, url, 0) &&
        !libcurl.url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
        !libcurl.url_get(parsed, CURLUPART_HOST, &name, 0) &&
        !libcurl.url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) &&
        (text_eq(scheme, "http") || text_eq(scheme, "https"))) {
        hop->plain = text_eq(scheme, "http");
        hop->host = xasprintf("%s:%s", name, port);
        hop->origin = xasprintf("%s://%s", scheme, hop->host);
    }
    libcurl.free(scheme);
    libcurl.free(name);
    libcurl.free(port);
    libcurl.url_cleanup(parsed);
    if (!hop->host)
        return err_set(hop->err, ERR_MALFORMED,
                       "the registry points to \"%.100s\", not an HTTP URL", url);
    if (hop->plain && !fetch_allows_plain(&hop->fetcher->policy, hop->host))
        return err_set(hop->err, ERR_UNAVAILABLE,
                       "the registry points to %s without TLS; to allow that, add the host to "
                       "insecure-registries in config-deployment",
                       hop->host);
    return true;
}

static void hop_prepare(struct hop *hop, const char *url)
{
    const struct fetch *fetch = hop->fetch;
    CURL *easy = hop->fetcher->easy;
    libcurl_add_header(&hop->headers, "Accept", fetch->accept);
    if (!hop->reply->foreign)
        libcurl_add_header(&hop->headers, "Authorization", fetch->authorization);
    char range[32];
    snprintf(range, sizeof range, "%" PRId64 "-", fetch->from_byte);

    libcurl.easy_setopt(easy, CURLOPT_URL, url);
    libcurl.easy_setopt(easy, CURLOPT_NOPROXY, fetch_is_loopback(hop->host) ? "*" : NULL);
    libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, hop->headers);
    libcurl.easy_setopt(easy, CURLOPT_RANGE, fetch->from_byte ? range : NULL);
    libcurl.easy_setopt(easy, CURLOPT_WRITEDATA, hop);
    libcurl.easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    if (fetch->head)
        libcurl.easy_setopt(easy, CURLOPT_NOBODY, 1L);
    if (fetch->form)
        libcurl.easy_setopt(easy, CURLOPT_POSTFIELDS, fetch->form);
    hop->fetcher->detail[0] = '\0';
}

static bool hop_fail(struct hop *hop, CURLcode code)
{
    const char *detail = *hop->fetcher->detail ? hop->fetcher->detail : libcurl.easy_strerror(code);
    const char *advice = "";
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        advice = "; if it has a CA of its own, put that in registry-ca in config-deployment";
    else if (code == CURLE_SSL_CACERT_BADFILE)
        advice = "; registry-ca in config-deployment must hold PEM certificates";
    else if (code == CURLE_SSL_CONNECT_ERROR)
        advice = "; if it speaks plain HTTP, add it to insecure-registries in config-deployment";
    hop->reply->no_tls = !hop->plain && !hop->reply->foreign &&
                         (code == CURLE_SSL_CONNECT_ERROR || code == CURLE_COULDNT_CONNECT);
    return err_set(hop->err, ERR_UNAVAILABLE, "%s %s: %s%s",
                   hop->reply->status ? "lost the connection to" : "cannot reach", hop->host,
                   detail, advice);
}

static bool hop_await(struct hop *hop, CURLcode *code)
{
    struct fetcher *fetcher = hop->fetcher;
    struct curl_waitfd stop = {.fd = fetcher->policy.cutoff->stop_fd, .events = CURL_WAIT_POLLIN};
    for (int running = 1;;) {
        if (!cutoff_check(fetcher->policy.cutoff, hop->err))
            return err_wrap(hop->err, "waiting for %s", hop->host);
        if (libcurl.multi_perform(fetcher->multi, &running) != CURLM_OK ||
            (running && libcurl.multi_poll(fetcher->multi, &stop, 1, POLL_MS, NULL) != CURLM_OK))
            return err_set(hop->err, ERR_SYSTEM, "libcurl cannot wait for %s", hop->host);
        if (running)
            continue;
        const CURLMsg *message = libcurl.multi_info_read(fetcher->multi, &running);
        *code = message ? message->data.result : CURLE_FAILED_INIT;
        return true;
    }
}

static bool hop_run(struct hop *hop, const char *url)
{
    struct fetcher *fetcher = hop->fetcher;
    hop_prepare(hop, url);
    CURLcode code = CURLE_OK;
    libcurl.multi_add_handle(fetcher->multi, fetcher->easy);
    bool ended = hop_await(hop, &code);
    libcurl.multi_remove_handle(fetcher->multi, fetcher->easy);
    libcurl.easy_getinfo(fetcher->easy, CURLINFO_RESPONSE_CODE, &hop->reply->status);
    if (!ended || hop->refused)
        return false;
    return code == CURLE_OK || hop->cut || hop_fail(hop, code);
}

bool fetch_run(struct fetcher *fetcher, const struct fetch *fetch, struct fetch_reply *reply,
               struct err *err)
{
    scoped(free_drop) char *url = xstrdup(fetch->url);
    scoped(free_drop) char *origin = NULL;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        fetch_reply_fini(reply);
        scoped(hop_fini) struct hop hop = {
            .fetcher = fetcher, .fetch = fetch, .reply = reply, .err = err};
        if (!hop_parse_url(&hop, url))
            return false;
        origin = origin ?: xstrdup(hop.origin);
        reply->foreign = !slice_eq_nocase(slice_of(origin), slice_of(hop.origin));
        if (!hop_run(&hop, url))
            return false;

        const char *next = NULL;
        libcurl.easy_getinfo(fetcher->easy, CURLINFO_REDIRECT_URL, &next);
        if (!next || fetch->form)
            return true;
        free(url);
        url = xstrdup(next);
    }
    return err_set(err, ERR_UNAVAILABLE, "%s redirects more than %d times", origin, MAX_REDIRECTS);
}

char *fetch_header(struct fetcher *fetcher, const char *name)
{
    struct buf values = {0};
    struct curl_header *header = NULL;
    for (size_t i = 0; !libcurl.easy_header(fetcher->easy, name, i, CURLH_HEADER, -1, &header); i++)
        buf_printf(&values, "%s%s", i ? ", " : "", header->value);
    return buf_take(&values);
}
