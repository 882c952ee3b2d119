#include "eventing/source/feeds.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "base/uri.h"
#include "cluster/discovery.h"
#include "cluster/remote/link.h"

enum {
    EVENT_BYTES_MAX = 16 << 20,
    WATCH_S = 180,
    SILENCE_MS = (WATCH_S + 10) * 1000,
    RESUME_MS = 100,
    RETRY_MS = 2000,
    TOKEN_S = 3600, /* it is replaced half way */
};

struct feeds {
    struct feeds_options options;
    struct link *link; /* NULL without a token */
    int64_t renew_ms;
    struct map all;
};

struct feed {
    struct feeds *feeds;
    void *tag;
    char *path;
    bool wanted;
    struct delay *timer; /* the next attempt; with a stream, the limit on its silence */
    struct http_stream *stream;
    char *version; /* to watch from; NULL until a list has given the present one */
    char *problem;
    struct buf line;
};

static void set_problem(struct feed *feed, const char *problem)
{
    if (!feed->problem == !problem && text_eq(feed->problem, problem))
        return;
    free(feed->problem);
    feed->problem = xstrdup(problem);
    feed->feeds->options.on_state(feed->feeds->options.arg);
}

static void again_after(struct feed *feed, int64_t wait_ms)
{
    http_stream_close(take(feed->stream));
    buf_fini(&feed->line);
    delay_start(feed->timer, wait_ms);
}

static void fail(struct feed *feed, const struct err *err)
{
    if (err->code == ERR_EXPIRED) {
        log_warn("sources", "changes to %s were missed: %s", feed->path, err->message);
        free(take(feed->version));
    } else {
        set_problem(feed, err->message);
    }
    again_after(feed, err->code == ERR_EXPIRED ? RESUME_MS : RETRY_MS);
}

static void set_version(struct feed *feed, const json_t *object)
{
    free(feed->version);
    feed->version = xstrdup(obj_str(object, "metadata.resourceVersion"));
}

/* A list, or the refusal of a list or a watch. */
static void on_answer(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct feed *feed = arg;
    scoped(err_fini) struct err err = {0};
    struct link_answer answer = link_read_answer(stream, body, &err);
    json_auto_t *list = answer.body;
    if (answer.status == 401)
        feed->feeds->renew_ms = 0;
    if (!answer.status)
        link_reset(feed->feeds->link);
    if (!list) {
        fail(feed, &err);
        return;
    }
    set_version(feed, list);
    again_after(feed, feed->version ? 0 : RETRY_MS);
}

static void take_line(struct feed *feed, struct slice line, struct err *err)
{
    static const char *const types[] = {
        [CLUSTER_ADDED] = "ADDED", [CLUSTER_MODIFIED] = "MODIFIED", [CLUSTER_DELETED] = "DELETED"};
    json_auto_t *event = json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL);
    const json_t *object = obj_get(event, "object");
    if (!json_is_object(object)) {
        /* Such as one with a number that does not fit. Were it an error, it would come again. */
        log_warn("sources", "a change to %s cannot be read, and is left out", feed->path);
        return;
    }
    if (text_eq(obj_str(event, "type"), "ERROR")) {
        link_fail_status(object, err);
        return;
    }
    set_version(feed, object);
    for (enum cluster_event_type type = 0; type < countof(types); type++)
        if (text_eq(obj_str(event, "type"), types[type]))
            feed->feeds->options.on_event(feed->tag, type, object);
}

static void on_data(void *arg, struct slice data)
{
    struct feed *feed = arg;
    scoped(err_fini) struct err err = {0};
    while (data.len && !err.code) {
        const char *end = memchr(data.data, '\n', data.len);
        size_t size = end ? (size_t)(end + 1 - data.data) : data.len;
        buf_add(&feed->line, data.data, size);
        data = slice_skip(data, size);
        if (end) {
            take_line(feed, buf_slice(&feed->line), &err);
            buf_fini(&feed->line);
        } else if (feed->line.len > EVENT_BYTES_MAX) {
            err_set(&err, ERR_EXPIRED, "one is larger than %d bytes", EVENT_BYTES_MAX);
        }
    }
    if (err.code)
        fail(feed, &err);
}

static void on_head(void *arg, const struct http_head *head, bool end)
{
    struct feed *feed = arg;
    if (head->status >= 300)
        http_stream_collect(feed->stream, EVENT_BYTES_MAX, on_answer, feed);
    else if (end)
        again_after(feed, RETRY_MS);
    else
        set_problem(feed, NULL);
}

static void on_end(void *feed, struct http_fields trailers)
{
    (void)trailers;
    again_after(feed, RESUME_MS);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    const struct feed *feed = arg;
    const struct http_body body = {.result = HTTP_COLLECT_FAILED, .failure = failure};
    on_answer(arg, feed->stream, &body);
}

static char *ask_for_token(const struct feeds_options *options, struct err *err)
{
    scoped(buf_fini) struct buf path = {0};
    link_add_path(&path, KIND_SERVICE_ACCOUNT, options->account_ns, options->account);
    buf_add_text(&path, "/token");
    json_auto_t *request =
        json_pack("{s:s, s:s, s:{s:i}}", "apiVersion", "authentication.k8s.io/v1", "kind",
                  "TokenRequest", "spec", "expirationSeconds", TOKEN_S);
    json_auto_t *answer = remote_call(options->cluster, "POST", path.data, request, err);
    if (answer)
        return xasprintf("Bearer %s", obj_str(answer, "status.token") ?: "");
    err_wrap(err, "cannot get a token of ServiceAccount \"%s\"", options->account);
    return NULL;
}

/* A link has one token, so every feed moves to the new one. */
static bool renew(struct feeds *feeds, struct err *err)
{
    if (feeds->link && clock_mono_ms() < feeds->renew_ms)
        return true;
    scoped(free_drop) char *authorization = ask_for_token(&feeds->options, err);
    if (!authorization)
        return false;
    const struct remote_access *own = feeds->options.access;
    const struct remote_access access = {
        .server = own->server,
        .server_name = own->server_name,
        .ca = own->ca,
        .insecure = own->insecure,
        .authorization = authorization,
    };
    map_foreach(entry, &feeds->all)
        again_after(entry->value, 0);
    link_free(feeds->link);
    feeds->link = link_new(cluster_loop(feeds->options.cluster), &access, err);
    feeds->renew_ms = clock_mono_ms() + TOKEN_S * 1000 / 2;
    return feeds->link;
}

static void on_timer(void *arg)
{
    static const struct http_events events = {
        .on_head = on_head, .on_data = on_data, .on_end = on_end, .on_error = on_error};
    struct feed *feed = arg;
    again_after(feed, SILENCE_MS);
    scoped(buf_fini) struct buf path = {0};
    buf_add_text(&path, feed->path);
    if (feed->version) {
        uri_add_query(&path, "resourceVersion", feed->version);
        buf_printf(&path, "&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", WATCH_S);
    } else {
        uri_add_query(&path, "limit", "1");
    }
    scoped(err_fini) struct err err = {0};
    if (renew(feed->feeds, &err))
        feed->stream =
            link_send(feed->feeds->link, &(struct link_request){.path = path.data}, &err);
    if (!feed->stream) {
        fail(feed, &err);
        return;
    }
    delay_start(feed->timer, SILENCE_MS);
    if (feed->version)
        http_stream_watch(feed->stream, &events, feed);
    else
        http_stream_collect(feed->stream, EVENT_BYTES_MAX, on_answer, feed);
}

static void write_expression(struct buf *out, const json_t *term)
{
    const char *key = obj_str(term, "key") ?: "", *test = obj_str(term, "operator");
    bool in = text_eq(test, "In");
    if (!in && !text_eq(test, "NotIn")) {
        buf_printf(out, "%s%s", text_eq(test, "DoesNotExist") ? "!" : "", key);
        return;
    }
    buf_printf(out, "%s %s (", key, in ? "in" : "notin");
    size_t count = 0;
    obj_each(value, obj_get(term, "values"))
        buf_printf(out, "%s%s", count++ ? "," : "", json_string_value(value) ?: "");
    buf_add_char(out, ')');
}

static void write_selector(struct buf *out, const json_t *selector)
{
    const json_t *labels = obj_get(selector, "matchLabels");
    obj_each_key(key, labels)
        buf_printf(out, "%s%s=%s", out->len ? "," : "", key,
                   json_string_value(json_object_get(labels, key)) ?: "");
    obj_each(term, obj_get(selector, "matchExpressions")) {
        buf_add_text(out, out->len ? "," : "");
        write_expression(out, term);
    }
}

void feeds_want(struct feeds *feeds, void *tag, const struct kind *kind, const char *ns,
                const json_t *labels)
{
    scoped(free_drop) char *key = xasprintf("%p/%s", tag, ns ?: "");
    struct feed *feed = map_get(&feeds->all, key);
    if (!feed) {
        scoped(buf_fini) struct buf path = {0}, selector = {0};
        write_selector(&selector, labels);
        discovery_add_path(&path, kind, ns, NULL);
        uri_add_query(&path, "labelSelector", selector.data);
        feed = xmalloc(sizeof *feed);
        *feed = (struct feed){
            .feeds = feeds,
            .tag = tag,
            .path = buf_take(&path),
            .timer = delay_new(cluster_loop(feeds->options.cluster), on_timer, feed),
            .problem = xstrdup(""),
        };
        delay_start(feed->timer, 0);
        map_put(&feeds->all, key, feed);
    }
    feed->wanted = true;
}

static void feed_free(void *arg)
{
    struct feed *feed = arg;
    http_stream_close(feed->stream);
    delay_free(feed->timer);
    buf_fini(&feed->line);
    free(feed->path);
    free(feed->version);
    free(feed->problem);
    free(feed);
}

void feeds_sweep(struct feeds *feeds)
{
    map_foreach(entry, &feeds->all) {
        struct feed *feed = entry->value;
        if (feed->wanted)
            feed->wanted = false;
        else
            feed_free(map_remove(&feeds->all, entry->key));
    }
}

const char *feeds_problem(const struct feeds *feeds)
{
    const char *worst = NULL;
    map_foreach(entry, &feeds->all) {
        const struct feed *feed = entry->value;
        if (feed->problem && text_empty(worst))
            worst = feed->problem;
    }
    return worst;
}

struct feeds *feeds_new(const struct feeds_options *options)
{
    struct feeds *feeds = xcalloc(1, sizeof *feeds);
    feeds->options = *options;
    return feeds;
}

void feeds_free(struct feeds *feeds)
{
    if (!feeds)
        return;
    map_clear(&feeds->all, feed_free);
    link_free(feeds->link);
    free(feeds);
}
