/* Counting hardware. A CDI device is only a name for some edits: NVIDIA lists one card as "0", by
 * its UUID, as part of "all", and perhaps again under a second kind. So a device is told by its
 * nodes. One that has all the nodes of another is an alias of it, or a group that includes it. */
#include <ctype.h>
#include <glob.h>

#include "api/names.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "node/keeper/cdi.h"

enum {
    MAX_DEVICES = 512, /* the inventory must fit an errand's answer */
    MAX_INFORMATION_BYTES = 16 << 10,
};

struct candidate {
    const char *name, *kind;
    const json_t *entry;
    json_t *marks; /* a set: its nodes, or for a device without any its edits as a whole */
    bool everything;
};

static json_t *marks_of(const json_t *entry)
{
    const json_t *edits = obj_get(entry, "device.containerEdits");
    json_t *marks = json_object();
    obj_each(node, obj_get(edits, "deviceNodes")) {
        const char *path = obj_str(node, "path"), *host_path = obj_str(node, "hostPath");
        scoped(free_drop) char *mark =
            xasprintf("%s %s", path, text_empty(host_path) ? path : host_path);
        json_object_set_new(marks, mark, json_true());
    }
    if (!json_object_size(marks)) {
        scoped(free_drop) char *whole = edits ? obj_dump(edits) : NULL;
        scoped(free_drop) char *mark =
            xasprintf("%s %s", obj_str(entry, "spec.kind"), whole ?: obj_str(entry, "device.name"));
        json_object_set_new(marks, mark, json_true());
    }
    return marks;
}

static int compare_short_first(const char *a, const char *b)
{
    return strlen(a) != strlen(b) ? (strlen(a) < strlen(b) ? -1 : 1) : strcmp(a, b);
}

/* The order in which names are preferred, which also puts "2" before "10". */
static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return compare_short_first(a->kind, b->kind)
               ?: (a->everything - b->everything ?: compare_short_first(a->name, b->name));
}

static bool includes(const json_t *marks, const json_t *others)
{
    obj_each_key(mark, others)
        if (!json_object_get(marks, mark))
            return false;
    return true;
}

static bool is_redundant(const struct candidate *all, size_t count, const struct candidate *one)
{
    for (const struct candidate *other = all; other < all + count; other++) {
        bool preferred =
            other < one || json_object_size(other->marks) < json_object_size(one->marks);
        if (other != one && ((one->everything && text_eq(one->kind, other->kind)) ||
                             (preferred && includes(one->marks, other->marks))))
            return true;
    }
    return false;
}

static struct slice information_field(struct slice text, struct slice name)
{
    while (text.len) {
        struct slice line = slice_cut(&text, '\n');
        if (slice_eq(slice_cut(&line, ':'), name))
            return slice_trim(line);
    }
    return SLICE("");
}

/* The driver has a file for each card, with lines such as "Model: Tesla T4". */
static char *nvidia_model(const struct candidate *device, const char *dir)
{
    scoped(free_drop) char *pattern = xasprintf("%s/*/information", dir);
    scoped(globfree) glob_t files = {0};
    glob(pattern, 0, NULL, &files);
    const json_t *nodes = obj_get(device->entry, "device.containerEdits.deviceNodes");
    for (size_t i = 0; i < files.gl_pathc; i++) {
        scoped(buf_fini) struct buf text = {0};
        scoped(err_fini) struct err unreadable = {0};
        file_read(AT_FDCWD, files.gl_pathv[i], MAX_INFORMATION_BYTES, &text, &unreadable);
        struct slice minor = information_field(buf_slice(&text), SLICE("Device Minor"));
        scoped(free_drop) char *path = xasprintf("/dev/nvidia%.*s", SLICE_ARG(minor));
        if (obj_find(nodes, "path", path))
            return slice_dup(information_field(buf_slice(&text), SLICE("Model")));
    }
    return NULL;
}

/* As a label's value: "NVIDIA H100 80GB HBM3" becomes NVIDIA-H100-80GB-HBM3. */
static json_t *product_of(const struct candidate *device, const char *nvidia_dir)
{
    scoped(free_drop) char *key = xasprintf("%s.product", device->kind);
    const json_t *given = json_object_get(obj_get(device->entry, "device.annotations"), key)
                              ?: json_object_get(obj_get(device->entry, "spec.annotations"), key);
    scoped(free_drop) char *model =
        given ? xstrdup(json_string_value(given)) : nvidia_model(device, nvidia_dir);
    scoped(buf_fini) struct buf value = {0};
    for (const char *c = model ?: ""; *c; c++)
        if (isalnum((unsigned char)*c) || strchr("-_. ", *c))
            buf_add_char(&value, *c == ' ' ? '-' : *c);
    return value.len && !name_fault_label_value(value.data) ? json_string(value.data) : NULL;
}

json_t *cdi_inventory(const json_t *catalog, const char *nvidia_dir)
{
    scoped(free_drop) struct candidate *all = xcalloc(json_object_size(catalog) + 1, sizeof *all);
    size_t count = 0;
    obj_each_key(name, catalog) {
        const json_t *entry = json_object_get(catalog, name);
        all[count++] = (struct candidate){name, obj_str(entry, "spec.kind"), entry, marks_of(entry),
                                          text_eq(obj_str(entry, "device.name"), "all")};
    }
    qsort(all, count, sizeof *all, compare_candidates);

    json_t *inventory = json_array();
    for (size_t i = 0; i < count && json_array_size(inventory) < MAX_DEVICES; i++)
        if (!is_redundant(all, count, &all[i]))
            json_array_append_new(inventory, json_pack("{s:s, s:s, s:o*}", "resource", all[i].kind,
                                                       "name", all[i].name, "product",
                                                       product_of(&all[i], nvidia_dir)));
    for (size_t i = 0; i < count; i++)
        json_decref(all[i].marks);
    return inventory;
}
