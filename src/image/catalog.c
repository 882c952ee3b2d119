#include "image/catalog.h"

#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#define CATALOG_FILE "catalog.json"

enum {
    FORMAT_VERSION = 1,
    MAX_FILE_SIZE = 256 << 20,
};

struct catalog {
    int dir;
    pthread_mutex_t write_lock; /* held from reading a state to committing the next */
    pthread_mutex_t state_lock;
    json_t *state;
};

static json_t *snapshot(struct catalog *catalog)
{
    pthread_mutex_lock(&catalog->state_lock);
    json_t *state = json_incref(catalog->state);
    pthread_mutex_unlock(&catalog->state_lock);
    return state;
}

/* Entries are shared with the snapshot: they are replaced, never edited. */
static json_t *state_copy(struct catalog *catalog)
{
    json_auto_t *state = snapshot(catalog);
    return json_pack("{s:i, s:o, s:o}", "version", FORMAT_VERSION, "images",
                     json_copy(obj_get(state, "images")), "tags",
                     json_copy(obj_get(state, "tags")));
}

static bool commit(struct catalog *catalog, json_t *state, struct err *err)
{
    scoped(buf_fini) struct buf text = {0};
    obj_write(&text, state);
    if (!file_replace(catalog->dir, CATALOG_FILE, buf_slice(&text), 0600, err))
        return false;
    pthread_mutex_lock(&catalog->state_lock);
    json_auto_t *old = catalog->state;
    catalog->state = json_incref(state);
    pthread_mutex_unlock(&catalog->state_lock);
    return true;
}

static void gather(struct catalog *catalog, const char *field, struct map *set)
{
    json_auto_t *state = snapshot(catalog);
    const json_t *images = obj_get(state, "images");
    obj_each_key(name, images)
        obj_each(digest, obj_get(json_object_get(images, name), field))
            map_put(set, json_string_value(digest) ?: "", catalog);
}

void catalog_diff_ids(struct catalog *catalog, struct map *diff_ids)
{
    gather(catalog, "diffIds", diff_ids);
}

/* Under the write lock, or an image could enter the catalog and give up its lease unseen. */
bool catalog_collect(struct catalog *catalog, struct blobs *blobs, struct err *err)
{
    scoped(map_fini) struct map keep = {0};
    pthread_mutex_lock(&catalog->write_lock);
    gather(catalog, "blobs", &keep);
    bool ok = blobs_collect(blobs, &keep, err);
    pthread_mutex_unlock(&catalog->write_lock);
    return ok;
}

static json_t *load(int dir, struct err *err)
{
    scoped(buf_fini) struct buf text = {0};
    if (!file_read(dir, CATALOG_FILE, MAX_FILE_SIZE, &text, err)) {
        if (err->code != ERR_NOT_FOUND)
            return NULL;
        err_fini(err);
        return json_pack("{s:i, s:{}, s:{}}", "version", FORMAT_VERSION, "images", "tags");
    }
    json_auto_t *state = obj_parse(buf_slice(&text), err);
    int64_t version = obj_int(state, "version", 0);
    if (version > FORMAT_VERSION) {
        err_set(err, ERR_UNSUPPORTED,
                "it has format %" PRId64 " and this knap reads format %d; use a newer knap",
                version, FORMAT_VERSION);
        return NULL;
    }
    if (version < 1 || !json_is_object(obj_get(state, "images")) ||
        !json_is_object(obj_get(state, "tags"))) {
        err_set(err, ERR_MALFORMED,
                CATALOG_FILE " is damaged; restore it, or delete it and import your images again");
        return NULL;
    }
    return take(state);
}

static int is_draft(const struct dirent *entry)
{
    return text_has_prefix(entry->d_name, CATALOG_FILE ".") &&
           text_has_suffix(entry->d_name, ".tmp");
}

/* Those that file_replace was writing at a crash. */
static void remove_drafts(int dir)
{
    struct dirent **drafts = NULL;
    for (int i = scandirat(dir, ".", &drafts, is_draft, NULL); i > 0; i--) {
        unlinkat(dir, drafts[i - 1]->d_name, 0);
        free(drafts[i - 1]);
    }
    free(drafts);
}

struct catalog *catalog_open(int dir, struct err *err)
{
    json_t *state = load(dir, err);
    if (!state)
        return NULL;
    remove_drafts(dir);
    struct catalog *catalog = xcalloc(1, sizeof *catalog);
    catalog->dir = dir;
    catalog->state = state;
    pthread_mutex_init(&catalog->write_lock, NULL);
    pthread_mutex_init(&catalog->state_lock, NULL);
    return catalog;
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    json_decref(catalog->state);
    pthread_mutex_destroy(&catalog->write_lock);
    pthread_mutex_destroy(&catalog->state_lock);
    free(catalog);
}

struct image_ref catalog_pin(const struct image_ref *ref, const char *digest)
{
    struct image_ref pinned = *ref;
    pinned.tag[0] = '\0';
    snprintf(pinned.digest, sizeof pinned.digest, "%s", digest);
    return pinned;
}

/* The table that has names like this one. */
static json_t *table_for(const json_t *state, const struct image_ref *ref)
{
    return obj_get(state, *ref->digest ? "images" : "tags");
}

static json_t *entry_for(const json_t *state, const struct image_ref *ref)
{
    return json_object_get(table_for(state, ref), image_ref_format(ref).text);
}

static bool is_imported(const json_t *entry)
{
    return text_eq(obj_str(entry, "source"), "import");
}

static bool find(const json_t *state, const struct image_ref *ref, struct catalog_match *match)
{
    const json_t *entry = entry_for(state, ref);
    const char *digest = *ref->digest ? ref->digest : obj_str(entry, "digest");
    if (!entry || !digest_valid(digest))
        return false;
    *match = (struct catalog_match){catalog_pin(ref, digest), is_imported(entry)};
    return true;
}

bool catalog_find(struct catalog *catalog, const struct image_ref *ref, struct catalog_match *match)
{
    json_auto_t *state = snapshot(catalog);
    return find(state, ref, match);
}

/* The name under `images` that a tag leads to. */
static char *tag_target(const json_t *state, const char *tag)
{
    const char *digest = obj_str(json_object_get(obj_get(state, "tags"), tag), "digest");
    const char *colon = strrchr(tag, ':') ?: tag;
    return xasprintf("%.*s@%s", (int)(colon - tag), tag, digest ?: "");
}

static json_t *tags_of(const json_t *state, const char *pinned)
{
    json_t *tags = json_array();
    obj_each_key(tag, obj_get(state, "tags")) {
        scoped(free_drop) char *target = tag_target(state, tag);
        if (text_eq(target, pinned))
            json_array_append_new(tags, json_string(tag));
    }
    return tags;
}

static json_t *row_of(const json_t *state, const char *name, const char *pinned)
{
    const json_t *image = json_object_get(obj_get(state, "images"), pinned);
    const json_t *named = json_object_get(obj_get(state, "tags"), name) ?: image;
    const char *at = strchr(pinned, '@');
    return json_pack("{s:s, s:s, s:I, s:s*, s:s*}", "name", name, "digest", at ? at + 1 : "",
                     "size", (json_int_t)obj_int(image, "size", 0), "source",
                     obj_str(named, "source"), "added", obj_str(image, "added"));
}

static int compare_rows(const void *a, const void *b)
{
    return strcmp(obj_str(*(json_t *const *)a, "name"), obj_str(*(json_t *const *)b, "name"));
}

json_t *catalog_list(struct catalog *catalog)
{
    json_auto_t *state = snapshot(catalog);
    const json_t *tags = obj_get(state, "tags"), *images = obj_get(state, "images");
    scoped(free_drop) json_t **rows =
        xcalloc(json_object_size(tags) + json_object_size(images) + 1, sizeof *rows);
    size_t count = 0;
    scoped(map_fini) struct map tagged = {0};
    obj_each_key(tag, tags) {
        scoped(free_drop) char *pinned = tag_target(state, tag);
        map_put(&tagged, pinned, catalog);
        rows[count++] = row_of(state, tag, pinned);
    }
    obj_each_key(pinned, images)
        if (!map_get(&tagged, pinned))
            rows[count++] = row_of(state, pinned, pinned);

    qsort(rows, count, sizeof *rows, compare_rows);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, rows[i]);
    return list;
}

static json_t *image_entry(const struct contents *contents, const char *source)
{
    json_t *blobs = json_deep_copy(contents->documents), *diff_ids = json_array();
    json_int_t size = 0;
    for (size_t i = 0; i < contents->image->layer_count; i++) {
        const struct image_layer *layer = &contents->image->layers[i];
        json_array_append_new(blobs, json_string(layer->digest));
        json_array_append_new(diff_ids, json_string(layer->diff_id));
        size += layer->size;
    }
    return json_pack("{s:s, s:I, s:s, s:o, s:o}", "source", source, "size", size, "added",
                     time_format(clock_wall_ms()).text, "blobs", blobs, "diffIds", diff_ids);
}

/* Takes `entry`. */
static void put(json_t *state, const struct image_ref *name, json_t *entry)
{
    if (is_imported(entry) || !is_imported(entry_for(state, name)))
        json_object_set(table_for(state, name), image_ref_format(name).text, entry);
    json_decref(entry);
}

json_t *catalog_add(struct catalog *catalog, const struct catalog_addition *additions, size_t count,
                    bool imported, struct err *err)
{
    const char *source = imported ? "import" : "pull";
    json_auto_t *rows = json_array();
    pthread_mutex_lock(&catalog->write_lock);
    json_auto_t *state = state_copy(catalog);
    for (size_t i = 0; i < count; i++) {
        const struct image_ref *name = &additions[i].name;
        const char *digest = additions[i].contents.digest.text;
        struct image_ref pinned = catalog_pin(name, digest);
        put(state, &pinned, image_entry(&additions[i].contents, source));
        if (!*name->digest)
            put(state, name, json_pack("{s:s, s:s}", "source", source, "digest", digest));
        json_array_append_new(
            rows, row_of(state, image_ref_format(name).text, image_ref_format(&pinned).text));
    }
    bool ok = commit(catalog, state, err);
    pthread_mutex_unlock(&catalog->write_lock);
    return ok ? take(rows) : NULL;
}

/* The rows that went, or NULL if there is no such name. */
static json_t *remove_from(json_t *state, const struct image_ref *ref)
{
    struct catalog_match match;
    if (!find(state, ref, &match))
        return NULL;
    struct image_ref_text name = image_ref_format(ref), pinned = image_ref_format(&match.pinned);
    json_auto_t *tags = tags_of(state, pinned.text);
    json_t *rows = json_array();
    obj_each(item, tags) {
        const char *tag = json_string_value(item);
        if (*ref->digest || text_eq(tag, name.text)) {
            json_array_append_new(rows, row_of(state, tag, pinned.text));
            json_object_del(obj_get(state, "tags"), tag);
        }
    }
    if (json_array_size(rows) < json_array_size(tags))
        return rows;
    if (!json_array_size(rows))
        json_array_append_new(rows, row_of(state, pinned.text, pinned.text));
    json_object_del(obj_get(state, "images"), pinned.text);
    return rows;
}

json_t *catalog_remove(struct catalog *catalog, const struct image_ref *ref, struct err *err)
{
    pthread_mutex_lock(&catalog->write_lock);
    json_auto_t *state = state_copy(catalog);
    json_auto_t *rows = remove_from(state, ref);
    if (!rows)
        err_set(err, ERR_NOT_FOUND, "there is no image %s; `knap image list` shows those there are",
                image_ref_format(ref).text);
    bool ok = rows && commit(catalog, state, err);
    pthread_mutex_unlock(&catalog->write_lock);
    return ok ? take(rows) : NULL;
}

json_t *catalog_unused(struct catalog *catalog, const struct map *references)
{
    json_auto_t *state = snapshot(catalog);
    json_auto_t *images = json_copy(obj_get(state, "images"));
    map_foreach(entry, references) {
        scoped(err_fini) struct err ignored = {0};
        struct image_ref ref;
        struct catalog_match match;
        if (image_ref_parse(entry->key, &ref, &ignored) && find(state, &ref, &match))
            json_object_del(images, image_ref_format(&match.pinned).text);
    }
    json_t *unused = json_array();
    obj_each_key(pinned, images)
        if (!is_imported(json_object_get(images, pinned)))
            json_array_append_new(unused, json_string(pinned));
    return unused;
}

json_t *catalog_remove_pulled(struct catalog *catalog, const json_t *names, struct err *err)
{
    json_auto_t *rows = json_array();
    pthread_mutex_lock(&catalog->write_lock);
    json_auto_t *state = state_copy(catalog);
    obj_each(name, names) {
        scoped(err_fini) struct err ignored = {0};
        struct image_ref ref;
        if (!image_ref_parse(json_string_value(name), &ref, &ignored) ||
            is_imported(entry_for(state, &ref)))
            continue;
        json_auto_t *removed = remove_from(state, &ref);
        json_array_extend(rows, removed);
    }
    bool ok = json_array_size(rows) == 0 || commit(catalog, state, err);
    pthread_mutex_unlock(&catalog->write_lock);
    return ok ? take(rows) : NULL;
}

bool catalog_removal_affects(struct catalog *catalog, const struct image_ref *removed,
                             const struct image_ref *wanted)
{
    if (!text_eq(removed->registry, wanted->registry) ||
        !text_eq(removed->repository, wanted->repository))
        return false;
    json_auto_t *state = state_copy(catalog);
    struct catalog_match match;
    if (!find(state, wanted, &match))
        return false;
    json_decref(remove_from(state, removed));
    return !find(state, wanted, &match);
}

static void keep_imported(json_t *table)
{
    const char *name;
    json_t *entry;
    void *next;
    json_object_foreach_safe(table, next, name, entry) {
        if (!is_imported(entry))
            json_object_del(table, name);
    }
}

json_t *catalog_read(int dir, bool only_imported, struct map *blobs, struct err *err)
{
    json_t *state = load(dir, err), *images = obj_get(state, "images");
    if (only_imported) {
        keep_imported(images);
        keep_imported(obj_get(state, "tags"));
    }
    obj_each_key(name, images)
        obj_each(digest, obj_get(json_object_get(images, name), "blobs"))
            if (digest_valid(json_string_value(digest)))
                map_put(blobs, json_string_value(digest), blobs);
    return state;
}
