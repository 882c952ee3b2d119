/* The image store's public face. An operation moves from lane to lane only as far as it must: what
 * the store can answer never waits for a registry, and what a registry can answer with a digest
 * never waits for a download. */
#include "image/image.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "image/credentials.h"
#include "image/import.h"
#include "image/op.h"
#include "image/pull.h"

struct image_store {
    int dir;
    struct blobs *blobs;
    struct catalog *catalog;
    struct op_runner *runner;
};

static bool open_parts(struct image_store *store, const char *dir, struct err *err)
{
    if (!dir_make(AT_FDCWD, dir, 0700, err))
        return false;
    store->dir = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->dir < 0)
        return err_errno(err, "cannot open it");
    store->catalog = catalog_open(store->dir, err);
    store->blobs = store->catalog ? blobs_open(store->dir, err) : NULL;
    return store->blobs && catalog_collect(store->catalog, store->blobs, err);
}

struct image_store *image_store_open(const char *dir, struct err *err)
{
    struct image_store *store = xcalloc(1, sizeof *store);
    store->dir = -1;
    if (!open_parts(store, dir, err)) {
        err_wrap(err, "the image store %s", dir);
        image_store_close(store);
        return NULL;
    }
    store->runner = op_runner_new();
    return store;
}

void image_store_close(struct image_store *store)
{
    if (!store)
        return;
    op_runner_free(store->runner);
    catalog_close(store->catalog);
    blobs_close(store->blobs);
    fd_drop(&store->dir);
    free(store);
}

static struct image *load_image(struct image_store *store, const struct image_ref *ref,
                                struct err *err)
{
    struct catalog_match match;
    if (!catalog_find(store->catalog, ref, &match)) {
        err_set(err, ERR_NOT_FOUND, "the image %s is not on this machine",
                image_ref_format(ref).text);
        return NULL;
    }
    scoped(contents_fini) struct contents contents = {0};
    if (!contents_read(store->blobs, match.pinned.digest, NULL, &contents, err) ||
        !contents_check_layers(store->blobs, &contents, err)) {
        err_wrap(err, "the stored image %s", image_ref_format(ref).text);
        return NULL;
    }
    contents.image->pinned = xstrdup(image_ref_format(&match.pinned).text);
    return take(contents.image);
}

struct image *image_store_lookup(struct image_store *store, const char *reference, struct err *err)
{
    struct image_ref ref;
    return image_ref_parse(reference, &ref, err) ? load_image(store, &ref, err) : NULL;
}

int image_store_open_blob(struct image_store *store, const char *digest, struct err *err)
{
    if (digest_valid(digest))
        return blobs_open_one(store->blobs, digest, err);
    err_set(err, ERR_INVALID, "\"%s\" is not a digest", digest);
    return -1;
}

void image_store_diff_ids(struct image_store *store, struct map *diff_ids)
{
    catalog_diff_ids(store->catalog, diff_ids);
}

json_t *image_store_list(struct image_store *store)
{
    return catalog_list(store->catalog);
}

json_t *image_store_unused(struct image_store *store, const struct map *references)
{
    return catalog_unused(store->catalog, references);
}

bool image_removal_affects(struct image_store *store, const char *reference, const char *wanted)
{
    scoped(err_fini) struct err ignored = {0};
    struct image_ref removed_ref, wanted_ref;
    return image_ref_parse(reference, &removed_ref, &ignored) &&
           image_ref_parse(wanted, &wanted_ref, &ignored) &&
           catalog_removal_affects(store->catalog, &removed_ref, &wanted_ref);
}

enum image_pull_policy image_pull_policy_of(const char *text)
{
    if (text_eq(text, "Always"))
        return IMAGE_PULL_ALWAYS;
    return text_eq(text, "Never") ? IMAGE_PULL_NEVER : IMAGE_PULL_IF_NOT_PRESENT;
}

/* A resolve or an ensure. */
struct query {
    struct image_op op;
    struct image_store *store;
    struct image_ref ref;
    char *name;
    json_t *logins;
    char *insecure_registries, *registry_ca;
    enum image_pull_policy policy;

    struct digest digest; /* what the reference stands for, once that is known */
    struct image *image;
    void (*resolved)(void *arg, const char *pinned, const struct err *err);
    void (*ensured)(void *arg, struct image *image, const struct err *err);
    void *arg;
};

static struct query *query_of(struct image_op *op)
{
    return container_of(op, struct query, op);
}

/* A reference that does not parse leaves an error, which the first step finds. */
static struct query *query_new(struct image_store *store, const struct image_request *request,
                               void *arg)
{
    struct query *q = xcalloc(1, sizeof *q);
    q->op.lane = LANE_LOCAL;
    q->store = store;
    q->arg = arg;
    if (!image_ref_parse(request->reference ?: "", &q->ref, &q->op.err))
        return q;
    q->name = xstrdup(image_ref_format(&q->ref).text);
    q->logins = credentials_for(request->pull_secrets, &q->ref);
    q->insecure_registries = xstrdup(request->insecure_registries);
    q->registry_ca = xstrdup(request->registry_ca);
    return q;
}

static void query_destroy(struct image_op *op)
{
    struct query *q = query_of(op);
    free(q->name);
    json_decref(q->logins);
    free(q->insecure_registries);
    free(q->registry_ca);
    image_free(q->image);
    free(q);
}

static struct registry_access query_access(const struct query *q)
{
    return (struct registry_access){q->logins, q->insecure_registries, q->registry_ca,
                                    &q->op.cutoff};
}

static enum lane go_resolve(struct query *q)
{
    q->op.key = q->ref.registry;
    return LANE_RESOLVE;
}

static enum lane go_pull(struct query *q)
{
    q->op.key = q->name;
    return LANE_PULL;
}

static bool ask_registry(struct query *q)
{
    struct registry_access access = query_access(q);
    scoped(registry_drop) struct registry *registry = registry_new(&q->ref, &access, &q->op.err);
    return registry && registry_resolve(registry, &q->digest, &q->op.err);
}

static enum lane resolve_step(struct image_op *op)
{
    struct query *q = query_of(op);
    if (op->err.code)
        return LANE_DONE;
    struct catalog_match match = {.pinned = q->ref};
    if (op->lane == LANE_RESOLVE)
        ask_registry(q);
    else if (*q->ref.digest || (catalog_find(q->store->catalog, &q->ref, &match) && match.imported))
        memcpy(q->digest.text, match.pinned.digest, sizeof q->digest.text);
    else
        return go_resolve(q);
    return LANE_DONE;
}

static void resolve_deliver(struct image_op *op, const struct err *err)
{
    struct query *q = query_of(op);
    struct image_ref pinned = catalog_pin(&q->ref, q->digest.text);
    q->resolved(q->arg, err ? NULL : image_ref_format(&pinned).text, err);
}

struct image_op *image_resolve(struct image_store *store, uv_loop_t *loop,
                               const struct image_request *request,
                               void (*done)(void *arg, const char *pinned, const struct err *err),
                               void *arg)
{
    static const struct op_type type = {resolve_step, resolve_deliver, query_destroy};
    struct query *q = query_new(store, request, arg);
    q->resolved = done;
    return op_start(store->runner, loop, &q->op, &type, request->timeout_ms);
}

/* Takes the stored image if it is whole, and is the one that the registry named, if it was asked.
 */
static bool use_stored(struct query *q)
{
    scoped(err_fini) struct err ignored = {0};
    scoped(image_drop) struct image *image = load_image(q->store, &q->ref, &ignored);
    if (image && text_has_suffix(image->pinned, q->digest.text))
        q->image = take(image);
    return q->image;
}

static enum lane ensure_locally(struct query *q)
{
    struct catalog_match match = {0};
    bool known = catalog_find(q->store->catalog, &q->ref, &match);
    if (q->policy != IMAGE_PULL_NEVER && !match.imported) {
        if (q->policy == IMAGE_PULL_ALWAYS)
            return go_resolve(q);
        return use_stored(q) ? LANE_DONE : go_pull(q);
    }
    q->image = load_image(q->store, &q->ref, &q->op.err);
    if (!q->image)
        err_set(&q->op.err, q->op.err.code, "%s%s; load it with `knap image import`",
                q->op.err.message, known ? "" : ", and its pull policy is Never");
    return LANE_DONE;
}

static void ensure_by_pull(struct query *q)
{
    /* The pull that this one queued behind may have brought it. */
    if (use_stored(q))
        return;
    struct registry_access access = query_access(q);
    if (!pull_image(q->store->blobs, q->store->catalog, &q->ref, &access, &q->digest, &q->op.err))
        return;
    struct image_ref pinned = catalog_pin(&q->ref, q->digest.text);
    q->image = load_image(q->store, &pinned, &q->op.err);
}

static enum lane ensure_step(struct image_op *op)
{
    struct query *q = query_of(op);
    if (op->err.code)
        return LANE_DONE;
    if (op->lane == LANE_LOCAL)
        return ensure_locally(q);
    if (op->lane == LANE_RESOLVE)
        return !ask_registry(q) || use_stored(q) ? LANE_DONE : go_pull(q);
    ensure_by_pull(q);
    return LANE_DONE;
}

static void ensure_deliver(struct image_op *op, const struct err *err)
{
    struct query *q = query_of(op);
    q->ensured(q->arg, take(q->image), err);
}

struct image_op *image_ensure(struct image_store *store, uv_loop_t *loop,
                              const struct image_request *request, enum image_pull_policy policy,
                              void (*done)(void *arg, struct image *image, const struct err *err),
                              void *arg)
{
    static const struct op_type type = {ensure_step, ensure_deliver, query_destroy};
    struct query *q = query_new(store, request, arg);
    q->policy = policy;
    q->ensured = done;
    return op_start(store->runner, loop, &q->op, &type, request->timeout_ms);
}

/* An import or a removal. */
struct change {
    struct image_op op;
    struct image_store *store;
    int fd;
    char *name;
    json_t *rows;
    image_change_fn *done;
    void *arg;
    json_t *unused; /* what to remove, in place of `name` */
};

static enum lane change_step(struct image_op *op)
{
    struct change *c = container_of(op, struct change, op);
    struct image_store *store = c->store;
    scoped(fd_drop) int fd = take_fd(c->fd);
    struct image_ref ref;
    if (c->name && !image_ref_parse(c->name, &ref, &op->err))
        return LANE_DONE;
    if (op->lane == LANE_IMPORT) {
        c->rows = import_archive(store->blobs, store->catalog, fd, c->name ? &ref : NULL,
                                 &op->cutoff, &op->err);
        scoped(err_fini) struct err second = {0};
        if (!c->rows)
            catalog_collect(store->catalog, store->blobs, &second);
        return LANE_DONE;
    }
    c->rows = c->unused ? catalog_remove_pulled(store->catalog, c->unused, &op->err)
                        : catalog_remove(store->catalog, &ref, &op->err);
    if (c->rows)
        catalog_collect(store->catalog, store->blobs, &op->err);
    return LANE_DONE;
}

static void change_deliver(struct image_op *op, const struct err *err)
{
    struct change *c = container_of(op, struct change, op);
    c->done(c->arg, c->rows, err);
}

static void change_destroy(struct image_op *op)
{
    struct change *c = container_of(op, struct change, op);
    fd_drop(&c->fd);
    free(c->name);
    json_decref(c->rows);
    json_decref(c->unused);
    free(c);
}

static struct image_op *change_start(uv_loop_t *loop, struct change change)
{
    static const struct op_type type = {change_step, change_deliver, change_destroy};
    struct change *c = xmalloc(sizeof *c);
    *c = change;
    return op_start(c->store->runner, loop, &c->op, &type, 0);
}

struct image_op *image_import(struct image_store *store, uv_loop_t *loop, int fd, const char *name,
                              image_change_fn *done, void *arg)
{
    return change_start(
        loop,
        (struct change){{.lane = LANE_IMPORT}, store, fd, xstrdup(name), .done = done, .arg = arg});
}

struct image_op *image_remove(struct image_store *store, uv_loop_t *loop, const char *reference,
                              image_change_fn *done, void *arg)
{
    return change_start(
        loop,
        (struct change){
            {.lane = LANE_REMOVE}, store, -1, xstrdup(reference ?: ""), .done = done, .arg = arg});
}

struct image_op *image_collect(struct image_store *store, uv_loop_t *loop, const json_t *unused,
                               image_change_fn *done, void *arg)
{
    return change_start(loop, (struct change){{.lane = LANE_REMOVE},
                                              store,
                                              -1,
                                              .done = done,
                                              .arg = arg,
                                              .unused = json_deep_copy(unused)});
}
