#include "cluster/remote/informer.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "base/uri.h"
#include "cluster/remote/link.h"
#include "cluster/remote/mirror.h"

#define PAGE_SIZE "200"
#define METADATA "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadata"

enum {
    PAGE_BYTES_MAX = 512 << 20,
    EVENT_BYTES_MAX = 16 << 20,
    WATCH_S = 120,          /* and up to as much again, so that watches do not end together */
    SILENCE_MS = 75 * 1000, /* the server sends a bookmark each minute */
    BACKOFF_MIN_MS = 100,
    BACKOFF_MAX_MS = 3000,
    ABSENT_RETRY_MS = 10 * 1000,
};

struct informer {
    struct remote *remote;
    const struct remote_kind *spec;
    void (*on_listed)(struct remote *remote);
    struct delay *timer; /* the next attempt; with a stream, the limit on its silence */
    struct http_stream *stream;
    int64_t backoff_ms;
    bool has_listed;
    char *problem;

    char *version; /* to watch from; NULL: a list is needed */
    char *next_page;
    struct map listed; /* the keys of the pages so far */
    struct buf line;
};

static void forget_list(struct informer *informer)
{
    free(take(informer->next_page));
    map_fini(&informer->listed);
}

static void again_after(struct informer *informer, int64_t wait_ms)
{
    http_stream_close(take(informer->stream));
    buf_fini(&informer->line);
    delay_start(informer->timer, wait_ms);
}

static void back_off(struct informer *informer, int64_t least_ms)
{
    uint16_t jitter;
    random_bytes(&jitter, sizeof jitter);
    int64_t wait_ms = informer->backoff_ms;
    informer->backoff_ms = MIN(2 * wait_ms + BACKOFF_MIN_MS, BACKOFF_MAX_MS);
    again_after(informer, MAX(wait_ms / 2 + jitter % (wait_ms / 2 + 1), least_ms));
}

static void set_version(struct informer *informer, const json_t *object)
{
    free(informer->version);
    informer->version =
        *obj_resource_version(object) ? xstrdup(obj_resource_version(object)) : NULL;
}

static void finish_list(struct informer *informer, int64_t version)
{
    mirror_sweep(informer->remote, informer->spec->kind, &informer->listed, version);
    forget_list(informer);
    if (!informer->has_listed) {
        informer->has_listed = true;
        informer->on_listed(informer->remote);
    }
}

static void fail(struct informer *informer, const struct err *err, int64_t retry_after_ms)
{
    const char *plural = kind_get(informer->spec->kind)->plural;
    if (err->code == ERR_EXPIRED || err->code == ERR_NOT_FOUND) {
        set_version(informer, NULL);
        forget_list(informer);
    }
    /* No CRD defines the kind. The objects of one that is deleted go first, so with objects at hand
     * the 404 is more likely a proxy's, and to believe it would end routes and delete backlogs. */
    if (err->code == ERR_NOT_FOUND && !informer->spec->required &&
        !informer->remote->mirror.store->index.kinds[informer->spec->kind].count) {
        free(take(informer->problem));
        again_after(informer, ABSENT_RETRY_MS);
        finish_list(informer, INT64_MAX);
        return;
    }
    if (err->code != ERR_EXPIRED) {
        if (!informer->problem)
            log_warn("cluster", "cannot watch %s, and keeps trying: %s", plural, err->message);
        free(informer->problem);
        informer->problem = xasprintf("cannot watch %s: %s", plural, err->message);
    }
    back_off(informer, retry_after_ms);
}

static bool take_page(struct informer *informer, const json_t *page, struct err *err)
{
    enum kind_id kind = informer->spec->kind;
    obj_each(item, obj_get(page, "items")) {
        if (!mirror_observe(informer->remote, kind, item, err))
            return false;
        scoped(free_drop) char *key = cluster_key(kind, obj_namespace(item), obj_name(item));
        map_put(&informer->listed, key, informer);
    }
    free(informer->next_page);
    informer->next_page = xstrdup(obj_str(page, "metadata.continue"));
    again_after(informer, 0);
    if (text_empty(informer->next_page)) {
        set_version(informer, page);
        finish_list(informer, mirror_version(page));
    }
    return true;
}

/* A page, or the refusal of a list or a watch. */
static void on_answer(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct informer *informer = arg;
    scoped(err_fini) struct err err = {0};
    struct link_answer answer = link_read_answer(stream, body, &err);
    json_auto_t *page = answer.body;
    if (!answer.status || answer.status == 401)
        link_reset(informer->remote->link);
    if (!page || !take_page(informer, page, &err))
        fail(informer, &err, answer.retry_after_ms);
}

static bool take_event(struct informer *informer, struct slice line, struct err *err)
{
    json_auto_t *event = json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL);
    json_t *object = obj_get(event, "object");
    const char *type = obj_str(event, "type");
    if (!json_is_object(object))
        return err_set(err, ERR_MALFORMED, "the API server sent a line that is no watch event");
    if (text_eq(type, "ERROR"))
        return link_fail_status(object, err);
    if (text_eq(type, "DELETED"))
        mirror_observe_gone(informer->remote, informer->spec->kind, object);
    else if (!text_eq(type, "BOOKMARK") &&
             !mirror_observe(informer->remote, informer->spec->kind, object, err))
        return false;
    set_version(informer, object);
    informer->backoff_ms = 0;
    return true;
}

static void on_data(void *arg, struct slice data)
{
    struct informer *informer = arg;
    scoped(err_fini) struct err err = {0};
    delay_start(informer->timer, SILENCE_MS);
    for (const char *end; !err.code && (end = memchr(data.data, '\n', data.len));) {
        size_t size = (size_t)(end + 1 - data.data);
        buf_add(&informer->line, data.data, size);
        data = slice_skip(data, size);
        take_event(informer, buf_slice(&informer->line), &err);
        buf_fini(&informer->line);
    }
    if (data.len)
        buf_add_slice(&informer->line, data);
    if (informer->line.len > EVENT_BYTES_MAX)
        err_set(&err, ERR_TOO_LARGE, "an event is larger than %d bytes", EVENT_BYTES_MAX);
    if (err.code)
        fail(informer, &err, 0);
}

static void on_head(void *arg, const struct http_head *head, bool end)
{
    struct informer *informer = arg;
    if (head->status >= 300) {
        http_stream_collect(informer->stream, EVENT_BYTES_MAX, on_answer, informer);
    } else if (end) {
        back_off(informer, 0);
    } else if (head->status >= 200 && informer->problem) {
        log_info("cluster", "watches %s again", kind_get(informer->spec->kind)->plural);
        free(take(informer->problem));
    }
}

static void on_end(void *arg, struct http_fields trailers)
{
    (void)trailers;
    back_off(arg, 0);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    const struct informer *informer = arg;
    const struct http_body body = {.result = HTTP_COLLECT_FAILED, .failure = failure};
    on_answer(arg, informer->stream, &body);
}

static void start(struct informer *informer)
{
    static const struct http_events events = {
        .on_head = on_head, .on_data = on_data, .on_end = on_end, .on_error = on_error};
    const struct remote_kind *spec = informer->spec;
    bool watch = informer->version;
    scoped(buf_fini) struct buf path = {0};
    link_add_path(&path, spec->kind, spec->ns, NULL);
    uri_add_query(&path, "labelSelector", spec->labels);
    if (watch) {
        uint8_t jitter;
        random_bytes(&jitter, sizeof jitter);
        uri_add_query(&path, "resourceVersion", informer->version);
        buf_printf(&path, "&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d",
                   WATCH_S + jitter % WATCH_S);
    } else {
        uri_add_query(&path, "limit", PAGE_SIZE);
        uri_add_query(&path, "continue", informer->next_page);
    }
    const char *brief = watch ? METADATA ",application/json" : METADATA "List,application/json";
    const struct link_request request = {.path = path.data,
                                         .accept = spec->on_demand ? brief : NULL};
    scoped(err_fini) struct err err = {0};
    informer->stream = link_send(informer->remote->link, &request, &err);
    if (!informer->stream) {
        fail(informer, &err, 0);
        return;
    }
    delay_start(informer->timer, SILENCE_MS);
    if (watch)
        http_stream_watch(informer->stream, &events, informer);
    else
        http_stream_collect(informer->stream, PAGE_BYTES_MAX, on_answer, informer);
}

static void on_timer(void *arg)
{
    struct informer *informer = arg;
    if (informer->stream) { /* the connection may have died without a word */
        http_stream_close(take(informer->stream));
        buf_fini(&informer->line);
        link_reset(informer->remote->link);
    }
    start(informer);
}

struct informer *informer_new(struct remote *remote, const struct remote_kind *spec,
                              void (*listed)(struct remote *remote))
{
    struct informer *informer = xmalloc(sizeof *informer);
    *informer = (struct informer){.remote = remote, .spec = spec, .on_listed = listed};
    informer->timer = delay_new(remote->mirror.cluster.loop, on_timer, informer);
    delay_start(informer->timer, 0);
    return informer;
}

void informer_free(struct informer *informer)
{
    if (!informer)
        return;
    http_stream_close(informer->stream);
    delay_free(informer->timer);
    forget_list(informer);
    buf_fini(&informer->line);
    free(informer->version);
    free(informer->problem);
    free(informer);
}

bool informer_has_listed(const struct informer *informer)
{
    return informer->has_listed;
}

const char *informer_problem(const struct informer *informer)
{
    return informer->problem;
}
