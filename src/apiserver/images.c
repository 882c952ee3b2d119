#include "apiserver/images.h"

#include <errno.h>
#include <sys/socket.h>

#include "api/image_ref.h"
#include "apiserver/apiserver.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "image/image.h"

/* An import or a removal under way. An archive goes to the importing thread through a socket; while
 * that is full the request is paused, so `unsent` holds one piece at most. */
struct change {
    struct api_request *request;
    struct image_op *op;
    int fd; /* -1 for a removal */
    uv_poll_t writable;
    struct buf unsent;
};

static void respond_with(struct api_request *request, const json_t *images)
{
    json_auto_t *list = json_pack("{s:s, s:s, s:O}", "apiVersion", "knap.dev/v1", "kind",
                                  "ImageList", "items", images);
    api_respond_json(request, 200, list);
}

static void on_poll_closed(uv_handle_t *handle)
{
    struct change *change = handle->data;
    fd_drop(&change->fd);
    buf_fini(&change->unsent);
    free(change);
}

/* The cancel comes before the socket's end, which would otherwise pass for the archive's. */
static void change_close(void *state)
{
    struct change *change = state;
    image_op_cancel(change->op);
    if (change->fd < 0)
        free(change);
    else
        uv_close((uv_handle_t *)&change->writable, on_poll_closed);
}

static struct change *change_new(struct api_request *request, int fd)
{
    struct change *change = xcalloc(1, sizeof *change);
    change->request = request;
    change->fd = fd;
    request->state = change;
    request->on_close = change_close;
    return change;
}

static void on_changed(void *arg, const json_t *images, const struct err *err)
{
    struct change *change = arg;
    change->op = NULL;
    if (err) {
        api_fail(change->request, err);
        return;
    }
    const struct apiserver_options *options = change->request->options;
    options->on_images_changed(options->arg);
    respond_with(change->request, images);
}

/* Returns how much of `data` is dealt with. Once the importer has stopped reading that is all of
 * it, and its callback says why. */
static size_t pass_on(const struct change *change, struct slice data)
{
    ssize_t sent = send(change->fd, data.data, data.len, MSG_NOSIGNAL);
    if (sent >= 0)
        return (size_t)sent;
    return errno == EAGAIN || errno == EINTR ? 0 : data.len;
}

static void on_writable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct change *change = poll->data;
    struct buf *unsent = &change->unsent;
    buf_consume(unsent, status < 0 ? unsent->len : pass_on(change, buf_slice(unsent)));
    if (unsent->len)
        return;
    uv_poll_stop(poll);
    http_stream_resume(change->request->stream);
}

static void on_archive_data(void *arg, struct slice data)
{
    struct change *change = arg;
    data = slice_skip(data, pass_on(change, data));
    if (!data.len)
        return;
    buf_add_slice(&change->unsent, data);
    http_stream_pause(change->request->stream);
    uv_poll_start(&change->writable, UV_WRITABLE, on_writable);
}

static void on_archive_end(void *arg, struct http_fields trailers)
{
    (void)trailers;
    const struct change *change = arg;
    shutdown(change->fd, SHUT_WR);
}

static void on_stream_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    const struct change *change = arg;
    api_close(change->request);
}

static void import(struct api_request *request)
{
    static const struct http_events events = {
        .on_data = on_archive_data, .on_end = on_archive_end, .on_error = on_stream_error};
    if (request->head->sized ? request->head->length == 0 : request->head->upgrade.len > 0) {
        api_refuse(request, 400, "BadRequest", "the archive is empty");
        return;
    }
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) < 0) {
        api_refuse(request, 500, "InternalError", "cannot start the import: %s", strerror(errno));
        return;
    }
    uv_loop_t *loop = cluster_loop(request->options->cluster);
    struct change *change = change_new(request, fds[1]);
    if (uv_poll_init(loop, &change->writable, change->fd) != 0)
        abort(); /* only a descriptor that is polled already, or cannot be, fails */
    change->writable.data = change;
    const char *name = api_query(request, "name");
    change->op = image_import(request->options->images, loop, fds[0],
                              text_empty(name) ? NULL : name, on_changed, change);

    http_stream_watch(request->stream, &events, change);
    if (http_list_has(http_fields_get(request->head->fields, SLICE("Expect")),
                      SLICE("100-continue")))
        http_stream_send_head(request->stream, &(struct http_head){.status = 100}, false);
}

struct user_search {
    struct image_store *images;
    const char *reference;
    const char *hint; /* part of every spelling of the reference; spares parsing most objects */
    char *first;
    size_t count;
};

/* A container that is pinned to a digest needs that image, wherever its tag has moved. */
static bool containers_use(const struct user_search *search, const json_t *containers,
                           const json_t *statuses)
{
    obj_each(container, containers) {
        const json_t *status = obj_find(statuses, "name", obj_str(container, "name") ?: "");
        const char *image = obj_str(status, "imageDigest") ?: obj_str(status, "imageID");
        if (text_empty(image))
            image = obj_str(container, "image");
        if (image && image_removal_affects(search->images, search->reference, image))
            return true;
    }
    return false;
}

static bool note_user(void *arg, const struct cluster_item *item)
{
    struct user_search *search = arg;
    if (!memmem(item->bytes.data, item->bytes.len, search->hint, strlen(search->hint)))
        return true;
    scoped(err_fini) struct err ignored = {0};
    json_auto_t *object = obj_parse(item->bytes, &ignored);
    const json_t *spec = obj_get(object, "spec"), *status = obj_get(object, "status");
    if (!containers_use(search, obj_get(spec, "containers"),
                        obj_get(status, "containerStatuses")) &&
        !containers_use(search, obj_get(spec, "initContainers"),
                        obj_get(status, "initContainerStatuses")))
        return true;
    if (search->count++ == 0)
        search->first = xasprintf("%s %s", obj_str(object, "kind"), item->key);
    return true;
}

static bool check_unused(const struct apiserver_options *options, const char *reference,
                         struct err *err)
{
    struct image_ref ref;
    if (!image_ref_parse(reference, &ref, err))
        return false;
    const char *slash = strrchr(ref.repository, '/');
    struct user_search search = {
        .images = options->images,
        .reference = reference,
        .hint = slash ? slash + 1 : ref.repository,
    };
    static const enum kind_id users[] = {KIND_REVISION, KIND_POD};
    for (size_t i = 0; i < countof(users); i++)
        cluster_scan(options->cluster, &(struct cluster_query){.kind = users[i]}, note_user,
                     &search);
    scoped(free_drop) char *first = search.first;
    if (search.count > 1)
        return err_set(err, ERR_CONFLICT, "%s is used by %s and %zu more; delete those first",
                       reference, first, search.count - 1);
    return !first ||
           err_set(err, ERR_CONFLICT, "%s is used by %s; delete that first", reference, first);
}

static void remove_image(struct api_request *request)
{
    const char *name = api_query(request, "name");
    scoped(err_fini) struct err err = {0};
    if (text_empty(name)) {
        api_refuse(request, 400, "BadRequest", "say which image to remove, with ?name=");
    } else if (!check_unused(request->options, name, &err)) {
        api_fail(request, &err);
    } else {
        struct change *change = change_new(request, -1);
        change->op = image_remove(request->options->images, cluster_loop(request->options->cluster),
                                  name, on_changed, change);
    }
}

void images_handle(struct api_request *request)
{
    if (api_method_is(request, "GET")) {
        json_auto_t *images = image_store_list(request->options->images);
        respond_with(request, images);
    } else if (api_method_is(request, "POST")) {
        import(request);
    } else if (api_method_is(request, "DELETE")) {
        remove_image(request);
    } else {
        api_refuse(request, 405, "MethodNotAllowed", "images take GET, POST and DELETE");
    }
}
