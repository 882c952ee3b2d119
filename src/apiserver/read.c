/* read.c: get and list.
 *
 * A continue token holds the first page's version and the last key sent. Later pages show objects
 * as they are by then, under the first page's version. A watch from that version therefore misses
 * nothing, though it may repeat a change that a later page already showed. */
#include <inttypes.h>

#include "apiserver/apiserver.h"
#include "apiserver/status.h"
#include "apiserver/verbs.h"
#include "apiserver/view.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"

json_t *verb_find(const struct api_request *request, struct err *err)
{
    const struct kind *kind = request->kind;
    json_t *object = cluster_get(request->options->cluster, kind->id, request->ns, request->name);
    if (!object)
        err_set(err, ERR_NOT_FOUND, "%s%s%s \"%s\" not found", kind->plural,
                *kind->group ? "." : "", kind->group, request->name);
    return kind_present(kind, object);
}

/* Answers if the request asks for a state newer than the latest. That can only be a version from
 * another server, or from a data folder that was replaced; the cause tells clients to start over.
 */
static bool refuse_future(struct api_request *request)
{
    scoped(err_fini) struct err err = {0};
    int64_t wanted = 0;
    uint64_t latest = cluster_version(request->options->cluster);
    if (!api_query_count(request, "resourceVersion", &wanted, &err)) {
        api_fail(request, &err);
        return true;
    }
    if ((uint64_t)wanted <= latest)
        return false;
    scoped(free_drop) char *message = xasprintf(
        "Timeout: Too large resource version: %" PRId64 ", current: %" PRIu64, wanted, latest);
    json_auto_t *status = status_failure(504, "Timeout", message);
    obj_set(status, "details.causes",
            json_pack("[{s:s, s:s}]", "reason", "ResourceVersionTooLarge", "message",
                      "Too large resource version"));
    api_respond_json(request, 504, status);
    return true;
}

void verb_get(struct api_request *request)
{
    if (refuse_future(request))
        return;
    scoped(err_fini) struct err err = {0};
    scoped(view_fini) struct view view = {0};
    json_auto_t *object = view_init(&view, request, &err) ? verb_find(request, &err) : NULL;
    if (!object) {
        api_fail(request, &err);
        return;
    }
    scoped(free_drop) char *stored = obj_dump(object);
    scoped(buf_fini) struct buf body = {0};
    view_write_single(&view, slice_of(stored), true, &body);
    api_respond(request, 200, "application/json", buf_slice(&body));
}

struct page {
    struct view view;
    uint64_t version;
    int64_t limit, count; /* limit 0: none */
    struct buf items, resume, last_key;
    bool more;
};

static void page_fini(struct page *page)
{
    view_fini(&page->view);
    buf_fini(&page->items);
    buf_fini(&page->resume);
    buf_fini(&page->last_key);
}

static bool page_resume(struct page *page, const char *token, struct err *err)
{
    if (text_empty(token))
        return true;
    bool decoded = base64_decode(&page->resume, slice_of(token));
    struct slice rest = buf_slice(&page->resume);
    if (!decoded || !slice_to_u64(slice_cut(&rest, ' '), page->version, &page->version) ||
        !rest.len)
        return err_set(err, ERR_MALFORMED, "the continue token is not one that this server gave");
    page->view.query.after = rest.data;
    return true;
}

static char *page_token(const struct page *page)
{
    scoped(free_drop) char *text = xasprintf("%" PRIu64 " %s", page->version, page->last_key.data);
    struct buf token = {0};
    base64_encode(&token, text, strlen(text));
    return buf_take(&token);
}

static bool page_add(void *arg, const struct cluster_item *item)
{
    struct page *page = arg;
    page->more = page->limit && page->count == page->limit;
    if (page->more)
        return false;
    if (page->count++)
        buf_add_char(&page->items, ',');
    view_write_item(&page->view, item->bytes, &page->items);
    if (page->count == page->limit)
        buf_add_text(&page->last_key, item->key);
    return true;
}

void verb_list(struct api_request *request)
{
    if (refuse_future(request))
        return;
    struct cluster *cluster = request->options->cluster;
    scoped(err_fini) struct err err = {0};
    scoped(page_fini) struct page page = {.version = cluster_version(cluster)};
    if (!view_init(&page.view, request, &err) ||
        !api_query_count(request, "limit", &page.limit, &err) ||
        !page_resume(&page, api_query(request, "continue"), &err)) {
        api_fail(request, &err);
        return;
    }
    cluster_scan(cluster, &page.view.query, page_add, &page);

    scoped(free_drop) char *token = page.more ? page_token(&page) : NULL;
    scoped(buf_fini) struct buf body = {0};
    view_open_list(&page.view, page.version, token, &body);
    buf_add_slice(&body, buf_slice(&page.items));
    buf_add_text(&body, "]}\n");
    buf_fini(&page.items);
    api_respond(request, 200, "application/json", buf_slice(&body));
}
