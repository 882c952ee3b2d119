#include "image/pull.h"

#include <pthread.h>

enum {
    PARALLEL_DOWNLOADS = 3
};

struct pull {
    struct lease lease;
    const struct cutoff *cutoff;
    const struct image *image;
    _Atomic size_t next_layer;
    _Atomic bool failed;
};

/* One connection's share of a pull. */
struct downloader {
    struct pull *pull;
    struct registry *registry;
    const struct descriptor *wanted;
    bool is_manifest;
    pthread_t thread;
    struct err err;
};

static void pull_fini(struct pull *pull)
{
    lease_fini(&pull->lease);
}

static bool download(void *arg, struct err *err)
{
    struct downloader *d = arg;
    scoped(draft_drop) struct draft *draft = draft_new(d->pull->lease.blobs, err);
    return draft && registry_download(d->registry, d->wanted, d->is_manifest, draft, err) &&
           lease_add_draft(&d->pull->lease, draft, err);
}

/* A manifest_source. */
static bool obtain(void *arg, const struct descriptor *wanted, bool is_manifest, struct err *err)
{
    struct downloader *d = arg;
    d->wanted = wanted;
    d->is_manifest = is_manifest;
    return lease_obtain(&d->pull->lease, wanted->digest.text, d->pull->cutoff, download, d, err);
}

static void *obtain_layers(void *arg)
{
    struct downloader *d = arg;
    struct pull *pull = d->pull;
    for (size_t i; !pull->failed && (i = pull->next_layer++) < pull->image->layer_count;) {
        struct descriptor wanted = descriptor_of_layer(&pull->image->layers[i]);
        if (!obtain(d, &wanted, false, &d->err))
            pull->failed = true;
        else if (pull->cutoff->tally)
            pull->cutoff->tally->layers_done++;
    }
    return NULL;
}

/* A helper that cannot be started leaves more to the others. */
static bool start_helper(struct downloader *helper, const struct downloader *first)
{
    scoped(err_fini) struct err ignored = {0};
    *helper = (struct downloader){.pull = first->pull,
                                  .registry = registry_clone(first->registry, &ignored)};
    if (helper->registry && pthread_create(&helper->thread, NULL, obtain_layers, helper) == 0)
        return true;
    registry_drop(&helper->registry);
    return false;
}

static bool obtain_all_layers(struct pull *pull, struct registry *registry, struct err *err)
{
    struct downloader all[PARALLEL_DOWNLOADS] = {{.pull = pull, .registry = registry}};
    size_t count = 1;
    while (count < MIN(countof(all), pull->image->layer_count) && start_helper(&all[count], all))
        count++;
    obtain_layers(all);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) {
            pthread_join(all[i].thread, NULL);
            registry_free(all[i].registry);
        }
        if (all[i].err.code)
            err_set(err, all[i].err.code, "%s", all[i].err.message);
        err_fini(&all[i].err);
    }
    return !pull->failed;
}

static void addition_fini(struct catalog_addition *addition)
{
    contents_fini(&addition->contents);
}

bool pull_image(struct blobs *blobs, struct catalog *catalog, const struct image_ref *ref,
                const struct registry_access *access, struct digest *digest, struct err *err)
{
    scoped(pull_fini) struct pull pull = {.lease.blobs = blobs, .cutoff = access->cutoff};
    scoped(registry_drop) struct registry *registry = registry_new(ref, access, err);
    scoped(buf_fini) struct buf top = {0};
    if (!registry || !registry_get_manifest(registry, &top, err) ||
        !lease_add_bytes(&pull.lease, buf_slice(&top), digest, err))
        return false;

    struct downloader documents = {.pull = &pull, .registry = registry};
    struct manifest_source source = {obtain, &documents};
    scoped(addition_fini) struct catalog_addition addition = {.name = *ref};
    if (!contents_read(blobs, digest->text, &source, &addition.contents, err))
        return false;
    pull.image = addition.contents.image;
    if (pull.cutoff->tally)
        pull.cutoff->tally->layers = pull.image->layer_count;
    if (!obtain_all_layers(&pull, registry, err) ||
        !contents_check_layers(blobs, &addition.contents, err) || !blobs_sync(blobs, err))
        return false;
    json_auto_t *rows = catalog_add(catalog, &addition, 1, false, err);
    return rows;
}
