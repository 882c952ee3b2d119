/* Removes pulled images that no object has named for a while. Imported ones stay, since they may
 * exist nowhere else. Since when an image has been unused is kept in memory, so a restart only ever
 * postpones a removal. */
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "image/image.h"
#include "node/control.h"

#define ANNOTATION_RETENTION PREFIX_KNAP "unused-image-retention"

enum {
    HOUR_MS = 60 * 60 * 1000,
    USUAL_RETENTION_MS = 24 * HOUR_MS,
    LEAST_STEP_MS = 100,
};

/* Parsing 10,000 Revisions would hold up the control loop, so this takes the text of every member
 * whose name begins with "image": `image`, `imageDigest`, `imageID`. One too many does no harm. */
static bool note_references(void *references, const struct cluster_item *item)
{
    const struct slice mark = SLICE("\"image");
    struct slice rest = item->bytes;
    for (const char *at; (at = memmem(rest.data, rest.len, mark.data, mark.len));) {
        rest = slice_skip(rest, at - rest.data + mark.len);
        slice_cut(&rest, '"');
        if (!slice_has_prefix(rest, SLICE(":\"")))
            continue;
        rest = slice_skip(rest, 2);
        scoped(free_drop) char *reference = slice_dup(slice_cut(&rest, '"'));
        map_put(references, reference, references);
    }
    return true;
}

static json_t *find_unused(struct node *node)
{
    static const enum kind_id users[] = {KIND_REVISION, KIND_DEPLOYMENT, KIND_POD};
    scoped(map_fini) struct map references = {0};
    json_auto_t *pulled = image_store_unused(node->images, &references);
    if (json_array_size(pulled) == 0)
        return NULL;
    for (size_t i = 0; i < countof(users); i++)
        cluster_scan(node->cluster, &(struct cluster_query){.kind = users[i]}, note_references,
                     &references);
    return image_store_unused(node->images, &references);
}

static void on_collected(void *arg, const json_t *images, const struct err *err)
{
    struct node *node = arg;
    node->image_collection = NULL;
    if (err)
        log_warn("node", "cannot remove unused images: %s", err->message);
    obj_each(image, images)
        log_info("node", "removed the image %s, which nothing used", obj_str(image, "name"));
    engine_prune_layers(node->engine);
}

static void collect(struct node *node, int64_t retention_ms)
{
    json_auto_t *unused = find_unused(node);
    json_auto_t *before = node->images_unused_ms;
    json_auto_t *due = json_array();
    int64_t now_ms = clock_mono_ms();
    node->images_unused_ms = json_object();
    obj_each(name, unused) {
        const json_t *seen = json_object_get(before, json_string_value(name));
        int64_t since_ms = seen ? json_integer_value(seen) : now_ms;
        if (now_ms - since_ms >= retention_ms)
            json_array_append(due, name);
        else
            json_object_set_new(node->images_unused_ms, json_string_value(name),
                                json_integer(since_ms));
    }
    /* Even a removal of nothing sweeps up the blobs of pulls that were given up, and the layers
     * that a container still had when their image went. */
    node->images_swept_ms = node->images_swept_ms ?: now_ms;
    if (json_array_size(due) == 0 && now_ms - node->images_swept_ms < retention_ms)
        return;
    node->images_swept_ms = now_ms;
    node->image_collection =
        image_collect(node->images, cluster_loop(node->cluster), due, on_collected, node);
}

static bool reconcile(struct pass *pass, json_t *machine, struct err *err)
{
    (void)err;
    struct node *node = pass->context;
    const char *setting = obj_annotation(machine, ANNOTATION_RETENTION);
    int64_t retention_ms = USUAL_RETENTION_MS;
    scoped(err_fini) struct err bad = {0};
    if (!text_eq(pass->name, NODE_NAME))
        return true;
    if (setting && (!duration_parse(setting, &retention_ms, &bad) || retention_ms <= 0)) {
        json_decref(take(node->images_unused_ms));
        if (!text_eq(setting, "forever"))
            pass_event(pass, machine, "Warning", "InvalidAnnotation",
                       "No image is removed: " ANNOTATION_RETENTION
                       " must be a duration above zero, such as 24h, or forever");
        return true;
    }
    if (!node->image_collection)
        collect(node, retention_ms);
    pass_requeue_after(pass, MIN(MAX(retention_ms / 4, LEAST_STEP_MS), HOUR_MS));
    return true;
}

const struct controller_type image_collector = {
    .name = "image-collector",
    .kind = KIND_NODE,
    .reconcile = reconcile,
};
