/* An archive arrives as a stream, and its table of contents may come last. So each file first
 * becomes a draft, under a name of our own, and those that an image turns out to need become blobs.
 *
 * The OCI layout starts at index.json. `docker save` has written it too since Docker 25; before,
 * there was only manifest.json, which gives paths and no manifests, so these are made up here. */
#include "image/import.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "image/tar.h"

#define MAX_ARCHIVE_SIZE (INT64_C(1) << 40)

enum {
    MAX_ENTRIES = 20000,
    MAX_PATH_SIZE = 1024,
    MAX_NAMES = 256,
    MAX_LINK_STEPS = 8,
    STALL_MS = 120 * 1000,
};

struct member {
    struct draft *draft;
    char *link; /* the path of another member, if there is no draft */
};

struct import {
    struct lease lease;
    const struct cutoff *cutoff;
    const struct image_ref *name;
    struct map members; /* by path */
    struct catalog_addition *additions;
    size_t count;
};

static void member_free(void *arg)
{
    struct member *member = arg;
    if (!member)
        return;
    draft_free(member->draft);
    free(member->link);
    free(member);
}

static void import_fini(struct import *im)
{
    for (size_t i = 0; i < im->count; i++)
        contents_fini(&im->additions[i].contents);
    free(im->additions);
    map_clear(&im->members, member_free);
    lease_fini(&im->lease);
}

static struct draft *copy_file(struct import *im, struct tar *tar, struct err *err)
{
    scoped(draft_drop) struct draft *draft = draft_new(im->lease.blobs, err);
    struct slice piece;
    int64_t offset = 0;
    while (draft && tar_read(tar, &piece, &offset, err)) {
        if (!piece.len) {
            draft_seal(draft);
            return take(draft);
        }
        if (offset != draft->size) {
            err_set(err, ERR_UNSUPPORTED, "it has a sparse file; make it without --sparse");
            break;
        }
        if (!draft_write(draft, piece, err))
            break;
    }
    return NULL;
}

static char *link_target(const char *path, struct archive_entry *entry)
{
    if (libarchive.entry_hardlink(entry))
        return tar_clean_path(libarchive.entry_hardlink(entry));
    const char *target = libarchive.entry_symlink(entry);
    if (!target || strlen(target) > MAX_PATH_SIZE)
        return NULL;
    scoped(free_drop) char *joined = xasprintf("%s/../%s", path, target);
    return tar_clean_path(joined);
}

static bool add_member(struct import *im, struct tar *tar, struct archive_entry *entry,
                       struct err *err)
{
    scoped(free_drop) char *path = tar_clean_path(libarchive.entry_pathname(entry));
    if (!path || strlen(path) > MAX_PATH_SIZE)
        return true; /* no image refers to such a file */
    struct member member = {.link = link_target(path, entry)};
    if (!member.link) {
        if (libarchive.entry_filetype(entry) != AE_IFREG)
            return true;
        member.draft = copy_file(im, tar, err);
        if (!member.draft)
            return false;
    }
    member_free(map_remove(&im->members, path));
    map_put(&im->members, path, xmemdup(&member, sizeof member));
    return true;
}

static bool read_members(struct import *im, int fd, struct err *err)
{
    struct tar_source source = {fd, im->cutoff->stop_fd, STALL_MS, MAX_ARCHIVE_SIZE, false};
    scoped(tar_drop) struct tar *tar = tar_open(&source, err);
    struct archive_entry *entry = NULL;
    for (int count = 0; tar && tar_next(tar, &entry, err); count++) {
        if (!entry)
            return tar_finish(tar, NULL, err);
        if (count == MAX_ENTRIES)
            return err_set(err, ERR_TOO_LARGE,
                           "it has more than %d entries, which no image archive has; one from "
                           "`docker export` is not an image, so use `docker save`",
                           MAX_ENTRIES);
        if (!add_member(im, tar, entry, err))
            return false;
    }
    return false;
}

static struct draft *find_file(const struct import *im, const char *path, struct err *err)
{
    scoped(free_drop) char *clean = tar_clean_path(path);
    const struct member *member = clean ? map_get(&im->members, clean) : NULL;
    for (int step = 0; member && member->link && step < MAX_LINK_STEPS; step++)
        member = map_get(&im->members, member->link);
    if (member && member->draft)
        return member->draft;
    err_set(err, ERR_INVALID, "the file %.200s is missing from it", path ?: "\"\"");
    return NULL;
}

/* The contents of a file at the archive's top; JSON null if there is none. */
static json_t *read_table(const struct import *im, const char *path, struct err *err)
{
    if (!map_get(&im->members, path))
        return json_null();
    const struct draft *draft = find_file(im, path, err);
    scoped(fd_drop) int fd = draft ? draft_open(draft, err) : -1;
    return manifest_read_json(fd, path, err);
}

/* A manifest_source. */
static bool keep_blob(void *arg, const struct descriptor *wanted, bool is_manifest, struct err *err)
{
    (void)is_manifest;
    struct import *im = arg;
    scoped(free_drop) char *path = xasprintf("blobs/sha256/%s", digest_hex(wanted->digest.text));
    struct draft *draft = find_file(im, path, err);
    if (!draft)
        return false;
    if (!text_eq(draft->digest.text, wanted->digest.text) || draft->size != wanted->size)
        return err_set(err, ERR_INVALID,
                       "%s is damaged: it has the digest %s and %" PRId64 " bytes, not %" PRId64,
                       path, draft->digest.text, draft->size, wanted->size);
    return cutoff_check(im->cutoff, err) && lease_add_draft(&im->lease, draft, err);
}

static bool choose_name(const struct import *im, const char *own, const char *digest,
                        struct image_ref *name, struct err *err)
{
    if (im->name)
        *name = *im->name;
    else if (!own)
        return err_set(err, ERR_INVALID,
                       "it gives its image no full name; choose one, as in "
                       "--name dev.local/app:v1");
    else if (!image_ref_parse(own, name, err))
        return false;
    if (*name->digest && !text_eq(name->digest, digest))
        return err_set(err, ERR_INVALID, "its image has the digest %s, not %s", digest,
                       name->digest);
    return true;
}

/* `own_name` may be NULL. With no `source`, all blobs are leased already. */
static bool add_image(struct import *im, const char *own_name, const char *digest,
                      const struct manifest_source *source, struct err *err)
{
    if (im->name && im->count)
        return text_eq(im->additions[0].contents.digest.text, digest) ||
               err_set(err, ERR_INVALID, "it holds several images, so leave out --name");
    if (im->count == MAX_NAMES)
        return err_set(err, ERR_TOO_LARGE, "it names more than %d images", MAX_NAMES);
    im->additions = xreallocarray(im->additions, im->count + 1, sizeof *im->additions);
    struct catalog_addition *addition = &im->additions[im->count++];
    *addition = (struct catalog_addition){0};
    if (!choose_name(im, own_name, digest, &addition->name, err) ||
        !contents_read(im->lease.blobs, digest, source, &addition->contents, err))
        return false;

    const struct image *image = addition->contents.image;
    for (size_t i = 0; source && i < image->layer_count; i++) {
        struct descriptor layer = descriptor_of_layer(&image->layers[i]);
        if (!keep_blob(im, &layer, false, err))
            return false;
    }
    return true;
}

/* The OCI annotation is a whole reference to some tools, and only a tag to others. */
static const char *name_in_index(const json_t *entry)
{
    const json_t *annotations = obj_get(entry, "annotations");
    const char *name = json_string_value(json_object_get(annotations, "io.containerd.image.name"));
    if (name)
        return name;
    name = json_string_value(json_object_get(annotations, "org.opencontainers.image.ref.name"));
    return name && strpbrk(name, "/:") ? name : NULL;
}

static bool add_oci_images(struct import *im, const json_t *entries, struct err *err)
{
    if (!manifest_choose(entries, err))
        return false;
    struct manifest_source source = {keep_blob, im};
    obj_each(entry, entries) {
        struct descriptor top;
        if (!manifest_entry_fits(entry))
            continue;
        if (!descriptor_parse(entry, &top, err) || !keep_blob(im, &top, true, err) ||
            !add_image(im, name_in_index(entry), top.digest.text, &source, err))
            return false;
    }
    return true;
}

/* Keeps the file at `path` as a blob, and returns a descriptor of it. */
static json_t *keep_file(struct import *im, const char *path, const char *media_type,
                         struct err *err)
{
    struct draft *draft = find_file(im, path, err);
    if (!draft || !cutoff_check(im->cutoff, err) || !lease_add_draft(&im->lease, draft, err))
        return NULL;
    return json_pack("{s:s, s:s, s:I}", "mediaType", media_type, "digest", draft->digest.text,
                     "size", (json_int_t)draft->size);
}

/* The config's diff id is all that this layout has to tell a damaged layer by. */
static bool check_diff_id(struct import *im, const char *digest, const char *diff_id,
                          struct err *err)
{
    if (text_eq(digest, diff_id))
        return true;
    scoped(fd_drop) int fd = blobs_open_one(im->lease.blobs, digest, err);
    struct tar_source source = {fd, im->cutoff->stop_fd, -1, MAX_ARCHIVE_SIZE, true};
    scoped(tar_drop) struct tar *tar = fd < 0 ? NULL : tar_open(&source, err);
    struct digest actual;
    if (!tar || !tar_finish(tar, &actual, err))
        return false;
    return text_eq(actual.text, diff_id) ||
           err_set(err, ERR_INVALID, "damaged: it has the digest %s, but the config says %.80s",
                   actual.text, diff_id ?: "nothing");
}

static json_t *make_manifest(struct import *im, const json_t *entry, struct err *err)
{
    const char *config_path = obj_str(entry, "Config");
    json_auto_t *config_link = keep_file(im, config_path, MEDIA_OCI_CONFIG, err);
    scoped(fd_drop) int fd =
        config_link ? blobs_open_one(im->lease.blobs, obj_str(config_link, "digest"), err) : -1;
    json_auto_t *config = manifest_read_json(fd, config_path, err);
    if (!config)
        return NULL;

    /* A layer's compression is told from its bytes, so the plain media type serves for all. */
    json_auto_t *layers = json_array();
    obj_each(item, obj_get(entry, "Layers")) {
        const char *path = json_string_value(item);
        const json_t *diff_id = json_array_get(obj_get(config, "rootfs.diff_ids"), item_index);
        json_t *link = keep_file(im, path, MEDIA_OCI_LAYER, err);
        if (!link)
            return NULL;
        json_array_append_new(layers, link);
        if (!check_diff_id(im, obj_str(link, "digest"), json_string_value(diff_id), err)) {
            err_wrap(err, "%.200s", path);
            return NULL;
        }
    }
    return json_pack("{s:i, s:s, s:O, s:O}", "schemaVersion", 2, "mediaType", MEDIA_OCI_MANIFEST,
                     "config", config_link, "layers", layers);
}

static bool add_docker_images(struct import *im, const json_t *entries, struct err *err)
{
    obj_each(entry, entries) {
        json_auto_t *manifest = make_manifest(im, entry, err);
        if (!manifest)
            return false;
        scoped(free_drop) char *text = obj_dump(manifest);
        struct digest digest;
        if (!lease_add_bytes(&im->lease, slice_of(text), &digest, err))
            return false;
        const json_t *tags = obj_get(entry, "RepoTags");
        for (size_t i = 0; i < MAX(json_array_size(tags), 1); i++)
            if (!add_image(im, json_string_value(json_array_get(tags, i)), digest.text, NULL, err))
                return false;
    }
    return true;
}

static bool add_images(struct import *im, struct err *err)
{
    json_auto_t *index = read_table(im, "index.json", err);
    if (!index)
        return false;
    if (json_array_size(obj_get(index, "manifests")))
        return add_oci_images(im, obj_get(index, "manifests"), err);
    json_auto_t *entries = read_table(im, "manifest.json", err);
    if (!entries)
        return false;
    if (json_array_size(entries))
        return add_docker_images(im, entries, err);
    return err_set(err, ERR_INVALID,
                   "it lists no image in an index.json or a manifest.json; make it with "
                   "`docker save`, `podman save` or `skopeo copy`");
}

json_t *import_archive(struct blobs *blobs, struct catalog *catalog, int fd,
                       const struct image_ref *name, const struct cutoff *cutoff, struct err *err)
{
    scoped(import_fini) struct import im = {.lease.blobs = blobs, .cutoff = cutoff, .name = name};
    if (!read_members(&im, fd, err) || !add_images(&im, err) || !blobs_sync(blobs, err) ||
        !cutoff_check(cutoff, err)) {
        err_wrap(err, "cannot import the archive");
        return NULL;
    }
    return catalog_add(catalog, im.additions, im.count, true, err);
}
