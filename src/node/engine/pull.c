#include "node/engine/pull.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "node/keeper/keeper.h"
#include "node/spec/plan.h"
#include "node/spec/strings.h"

enum {
    PROGRESS_MS = 1000,
    UNPACKS_AT_ONCE = 3, /* one fewer than the keeper runs, so that another image gets a turn */
};

struct unpack {
    struct pull *pull;
    struct keeper_call *call; /* NULL: the slot is free */
};

struct pull {
    struct puller *puller;
    const char *key;
    struct list waits;
    struct image_op *op;
    struct image *image;
    struct unpack unpacks[UNPACKS_AT_ONCE];
    size_t next_layer;
    struct delay *tick;
};

static const struct image_layer *first_packed_layer(const struct puller *puller,
                                                    const struct image *image)
{
    for (size_t i = 0; i < image->layer_count; i++)
        if (!keeper_layer_present(puller->keeper, image->layers[i].diff_id))
            return &image->layers[i];
    return NULL;
}

static enum image_pull_policy policy_of(const json_t *container)
{
    return image_pull_policy_of(obj_str(container, "imagePullPolicy"));
}

struct image *puller_unpacked_image(struct puller *puller, const json_t *container)
{
    scoped(err_fini) struct err err = {0};
    scoped(image_drop) struct image *image =
        image_store_lookup(puller->store, obj_str(container, "image") ?: "", &err);
    return image && !first_packed_layer(puller, image) ? take(image) : NULL;
}

struct image *puller_ready_image(struct puller *puller, const json_t *container)
{
    return policy_of(container) == IMAGE_PULL_ALWAYS ? NULL
                                                     : puller_unpacked_image(puller, container);
}

bool puller_has_image(struct puller *puller, const json_t *container)
{
    scoped(image_drop) struct image *image = puller_unpacked_image(puller, container);
    return image != NULL;
}

static void pull_free(void *arg)
{
    struct pull *pull = arg;
    delay_free(pull->tick);
    image_op_cancel(pull->op);
    for (size_t i = 0; i < UNPACKS_AT_ONCE; i++)
        if (pull->unpacks[i].call)
            keeper_cancel(pull->unpacks[i].call);
    image_free(pull->image);
    free(pull);
}

static void finish(struct pull *pull, const struct err *failure)
{
    map_remove(&pull->puller->pulls, pull->key);
    for (struct pull_wait *wait; (wait = list_first(&pull->waits, struct pull_wait, link));) {
        pull_wait_cancel(wait);
        wait->done(wait, failure ? NULL : pull->image, failure);
    }
    pull_free(pull);
}

static void unpack_more(struct pull *pull);

static void on_unpacked(void *arg, const struct err *failure)
{
    struct unpack *unpack = arg;
    unpack->call = NULL;
    if (failure)
        finish(unpack->pull, failure);
    else
        unpack_more(unpack->pull);
}

/* Leaves the slot free if no layer is left. */
static bool unpack_next(struct pull *pull, struct unpack *slot, struct err *err)
{
    struct puller *puller = pull->puller;
    while (!slot->call && pull->next_layer < pull->image->layer_count) {
        const struct image_layer *layer = &pull->image->layers[pull->next_layer++];
        if (keeper_layer_present(puller->keeper, layer->diff_id))
            continue;
        int blob = image_store_open_blob(puller->store, layer->digest, err);
        if (blob < 0)
            return false;
        slot->pull = pull;
        slot->call = keeper_layer_unpack(puller->keeper, layer->diff_id, blob, on_unpacked, slot);
    }
    return true;
}

static void unpack_more(struct pull *pull)
{
    scoped(err_fini) struct err err = {0};
    bool busy = false;
    for (size_t i = 0; i < UNPACKS_AT_ONCE && unpack_next(pull, &pull->unpacks[i], &err); i++)
        busy = busy || pull->unpacks[i].call;
    if (err.code || !busy)
        finish(pull, err.code ? &err : NULL);
}

static void on_ensured(void *arg, struct image *image, const struct err *failure)
{
    struct pull *pull = arg;
    pull->op = NULL;
    pull->image = image;
    if (failure)
        finish(pull, failure);
    else
        unpack_more(pull);
}

static char *describe(const struct pull *pull)
{
    const struct image_layer *layer =
        pull->image ? first_packed_layer(pull->puller, pull->image) : NULL;
    if (layer)
        return xasprintf("Unpacking the image: layer %td of %zu.", layer - pull->image->layers + 1,
                         pull->image->layer_count);
    struct image_progress seen =
        pull->op ? image_op_progress(pull->op) : (struct image_progress){0};
    if (!seen.layers)
        return xstrdup("Pulling the image.");
    return xasprintf("Pulling the image: %zu of %zu layers, %.1f MB so far.", seen.layers_done,
                     seen.layers, (double)seen.bytes / 1e6);
}

static void on_tick(void *arg)
{
    struct pull *pull = arg;
    scoped(free_drop) char *text = describe(pull);
    delay_start(pull->tick, PROGRESS_MS);
    list_foreach(wait, &pull->waits, struct pull_wait, link)
        wait->progress(wait, text);
}

static struct pull *pull_new(struct puller *puller, const char *key, const json_t *plan,
                             const json_t *container)
{
    json_auto_t *secrets = json_array();
    obj_each(name, obj_get(plan, "pullSecrets"))
        json_array_append(secrets,
                          json_object_get(obj_get(plan, "secrets"), json_string_value(name)));
    struct image_request request = {
        .reference = obj_str(container, "image") ?: "",
        .pull_secrets = secrets,
        .insecure_registries = obj_str(plan, "registries.insecure"),
        .registry_ca = obj_str(plan, "registries.ca"),
    };

    struct pull *pull = xcalloc(1, sizeof *pull);
    pull->puller = puller;
    pull->key = map_put(&puller->pulls, key, pull);
    list_init(&pull->waits);
    pull->tick = delay_new(puller->loop, on_tick, pull);
    delay_start(pull->tick, PROGRESS_MS);
    pull->op =
        image_ensure(puller->store, puller->loop, &request, policy_of(container), on_ensured, pull);
    return pull;
}

void pull_wait_start(struct pull_wait *wait, struct puller *puller, const json_t *plan,
                     const json_t *container)
{
    scoped(free_drop) char *key =
        xasprintf("%s/%s %d %s", obj_str(plan, "namespace"), obj_str(plan, "name"),
                  (int)policy_of(container), obj_str(container, "image") ?: "");
    wait->pull = map_get(&puller->pulls, key) ?: pull_new(puller, key, plan, container);
    list_push_back(&wait->pull->waits, &wait->link);
}

void pull_wait_cancel(struct pull_wait *wait)
{
    if (take(wait->pull))
        list_remove(&wait->link);
}

void puller_prune(struct puller *puller)
{
    scoped(map_fini) struct map diff_ids = {0};
    scoped(strings_fini) struct strings keep = {0};
    image_store_diff_ids(puller->store, &diff_ids);
    map_foreach(entry, &diff_ids)
        strings_add(&keep, xstrdup(entry->key));
    keeper_layers_prune(puller->keeper, strings_list(&keep), NULL, NULL);
}

void puller_fini(struct puller *puller)
{
    map_clear(&puller->pulls, pull_free);
}
