#include "image/manifest.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

/* This machine in Go's words, as images have it, and the variants that it runs, best first. Higher
 * levels of amd64 are passed over, since not every processor has them. */
#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#define VARIANTS "", "v1"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#define VARIANTS "", "v8"
#elif defined(__arm__)
#define ARCHITECTURE "arm"
#define VARIANTS "v7", "", "v6", "v5"
#elif defined(__riscv) && __riscv_xlen == 64
#define ARCHITECTURE "riscv64"
#define VARIANTS "", "rva20u64"
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#define ARCHITECTURE "ppc64le"
#define VARIANTS "", "power8"
#elif defined(__s390x__)
#define ARCHITECTURE "s390x"
#define VARIANTS ""
#else
#error "name this architecture as OCI images do"
#endif

static const char *const variants[] = {VARIANTS};

enum {
    MAX_NESTING = 4,
    MAX_PLATFORMS_NAMED = 12,
    UNFIT = countof(variants) + 1,
};

void image_free(struct image *image)
{
    if (!image)
        return;
    free(image->pinned);
    json_decref(image->entrypoint);
    json_decref(image->cmd);
    json_decref(image->env);
    free(image->user);
    free(image->workdir);
    free(image->stop_signal);
    free(image->layers);
    free(image);
}

void image_drop(struct image **image)
{
    image_free(take(*image));
}

void contents_fini(struct contents *contents)
{
    json_decref(contents->documents);
    image_free(contents->image);
    *contents = (struct contents){0};
}

static bool parse_digest(const char *text, char digest[IMAGE_DIGEST_SIZE], struct err *err)
{
    if (!digest_valid(text))
        return err_set(err, ERR_MALFORMED, "\"%.80s\" is not a SHA-256 digest", text ?: "");
    memcpy(digest, text, IMAGE_DIGEST_SIZE);
    return true;
}

bool descriptor_parse(const json_t *json, struct descriptor *descriptor, struct err *err)
{
    if (!parse_digest(obj_str(json, "digest"), descriptor->digest.text, err))
        return false;
    descriptor->size = obj_int(json, "size", -1);
    return descriptor->size >= 0 ||
           err_set(err, ERR_MALFORMED, "%s has no valid size", descriptor->digest.text);
}

struct descriptor descriptor_of_layer(const struct image_layer *layer)
{
    struct descriptor descriptor = {.size = layer->size};
    memcpy(descriptor.digest.text, layer->digest, sizeof layer->digest);
    return descriptor;
}

json_t *manifest_read_json(int fd, const char *name, struct err *err)
{
    if (fd < 0)
        return NULL;
    scoped(buf_fini) struct buf text = {0};
    json_t *document =
        fd_read_all(fd, MANIFEST_MAX_SIZE, &text, err) ? obj_parse(buf_slice(&text), err) : NULL;
    if (!document)
        err_wrap(err, "%.200s", name);
    return document;
}

/* Lower is better. */
static size_t rank(const json_t *entry)
{
    const json_t *platform = obj_get(entry, "platform");
    if (text_empty(obj_str(platform, "architecture")))
        return countof(variants);
    if (!text_eq(obj_str(platform, "os"), "linux") ||
        !text_eq(obj_str(platform, "architecture"), ARCHITECTURE))
        return UNFIT;
    for (size_t i = 0; i < countof(variants); i++)
        if (text_eq(obj_str(platform, "variant"), variants[i]))
            return i;
    return UNFIT;
}

bool manifest_entry_fits(const json_t *entry)
{
    return rank(entry) != UNFIT;
}

static void add_platform(struct buf *text, const json_t *platform)
{
    const char *variant = obj_str(platform, "variant");
    buf_printf(text, "%s%.20s/%.20s%s%.20s", text->len ? ", " : "", obj_str(platform, "os") ?: "?",
               obj_str(platform, "architecture") ?: "?", text_empty(variant) ? "" : "/",
               variant ?: "");
}

static bool wrong_platform(const struct buf *offered, struct err *err)
{
    return err_set(err, ERR_UNSUPPORTED,
                   "it is built for %s, and this machine is linux/" ARCHITECTURE
                   "; build it for that platform",
                   offered->len ? offered->data : "no platform");
}

json_t *manifest_choose(const json_t *entries, struct err *err)
{
    json_t *best = NULL;
    scoped(buf_fini) struct buf offered = {0};
    obj_each(entry, entries) {
        if (rank(entry) < (best ? rank(best) : UNFIT))
            best = entry;
        /* BuildKit lists its attestations as unknown/unknown. */
        if (entry_index < MAX_PLATFORMS_NAMED && !text_eq(obj_str(entry, "platform.os"), "unknown"))
            add_platform(&offered, obj_get(entry, "platform"));
    }
    if (!best)
        wrong_platform(&offered, err);
    return best;
}

struct walk {
    struct blobs *blobs;
    const struct manifest_source *source;
    struct contents *contents;
};

static json_t *read_document(const struct walk *walk, const char *digest, struct err *err)
{
    scoped(fd_drop) int fd = blobs_open_one(walk->blobs, digest, err);
    json_array_append_new(walk->contents->documents, json_string(digest));
    return manifest_read_json(fd, digest, err);
}

static json_t *follow(const struct walk *walk, const json_t *link, bool is_manifest,
                      struct err *err)
{
    struct descriptor descriptor;
    if (!descriptor_parse(link, &descriptor, err))
        return NULL;
    if (descriptor.size > MANIFEST_MAX_SIZE) {
        err_set(err, ERR_TOO_LARGE, "its %s is larger than %d MiB",
                is_manifest ? "manifest" : "config", MANIFEST_MAX_SIZE >> 20);
        return NULL;
    }
    if (walk->source && !walk->source->fetch(walk->source->arg, &descriptor, is_manifest, err))
        return NULL;
    return read_document(walk, descriptor.digest.text, err);
}

static json_t *find_manifest(const struct walk *walk, const char *digest, struct err *err)
{
    json_auto_t *document = read_document(walk, digest, err);
    for (int depth = 0; obj_get(document, "manifests"); depth++) {
        if (depth == MAX_NESTING) {
            err_set(err, ERR_INVALID, "its indexes are nested more than %d deep", MAX_NESTING);
            return NULL;
        }
        json_auto_t *index = take(document);
        const json_t *entry = manifest_choose(obj_get(index, "manifests"), err);
        document = entry ? follow(walk, entry, true, err) : NULL;
    }
    return take(document);
}

static bool check_manifest(const json_t *manifest, struct err *err)
{
    if (obj_int(manifest, "schemaVersion", 0) == 1)
        return err_set(err, ERR_UNSUPPORTED,
                       "it has Docker's retired schema 1; push it again with a current tool");
    if (!obj_get(manifest, "config"))
        return err_set(err, ERR_MALFORMED, "its manifest names no config");
    const char *type = obj_str(manifest, "config.mediaType");
    if (!text_in(type, (const char *const[]){MEDIA_OCI_CONFIG, MEDIA_DOCKER_CONFIG,
                                             "application/octet-stream", NULL}))
        return err_set(err, ERR_UNSUPPORTED, "it is an artifact of type %.100s, not an image",
                       type ?: "none");
    if (json_array_size(obj_get(manifest, "layers")) > MANIFEST_MAX_LAYERS)
        return err_set(err, ERR_TOO_LARGE, "it has more than %d layers", MANIFEST_MAX_LAYERS);
    return true;
}

static bool check_platform(const json_t *config, struct err *err)
{
    const char *os = obj_str(config, "os"), *architecture = obj_str(config, "architecture");
    if ((text_empty(os) || text_eq(os, "linux")) &&
        (text_empty(architecture) || text_eq(architecture, ARCHITECTURE)))
        return true;
    scoped(buf_fini) struct buf offered = {0};
    add_platform(&offered, config);
    return wrong_platform(&offered, err);
}

static bool read_layer(const json_t *link, const json_t *diff_id, struct image_layer *layer,
                       struct err *err)
{
    const char *type = obj_str(link, "mediaType") ?: "";
    if (!strstr(type, ".tar") || text_has_suffix(type, "+encrypted"))
        return err_set(err, ERR_UNSUPPORTED, "the media type \"%.100s\" is not a tar archive's",
                       type);
    struct descriptor descriptor;
    if (!descriptor_parse(link, &descriptor, err))
        return false;
    memcpy(layer->digest, descriptor.digest.text, sizeof layer->digest);
    layer->size = descriptor.size;
    return parse_digest(json_string_value(diff_id), layer->diff_id, err);
}

static bool read_layers(const json_t *manifest, const json_t *config, struct image *image,
                        struct err *err)
{
    const json_t *links = obj_get(manifest, "layers"), *ids = obj_get(config, "rootfs.diff_ids");
    image->layer_count = json_array_size(links);
    if (json_array_size(ids) != image->layer_count)
        return err_set(err, ERR_INVALID, "its manifest has %zu layers and its config %zu",
                       image->layer_count, json_array_size(ids));
    image->layers = xcalloc(image->layer_count + 1, sizeof *image->layers);
    for (size_t i = 0; i < image->layer_count; i++)
        if (!read_layer(json_array_get(links, i), json_array_get(ids, i), &image->layers[i], err))
            return err_wrap(err, "layer %zu", i + 1);
    return true;
}

static bool read_strings(const json_t *config, const char *path, json_t **strings, struct err *err)
{
    json_t *value = obj_get(config, path);
    bool ok = !value || json_is_array(value);
    obj_each(item, value)
        ok = ok && json_is_string(item);
    if (!ok)
        return err_set(err, ERR_MALFORMED, "its %s is not a list of strings", path);
    *strings = value ? json_incref(value) : json_array();
    return true;
}

static char *copy_unless_empty(const char *text)
{
    return text_empty(text) ? NULL : xstrdup(text);
}

static struct image *read_image(const json_t *manifest, const json_t *config, struct err *err)
{
    scoped(image_drop) struct image *image = xcalloc(1, sizeof *image);
    if (!check_platform(config, err) || !read_layers(manifest, config, image, err) ||
        !read_strings(config, "config.Entrypoint", &image->entrypoint, err) ||
        !read_strings(config, "config.Cmd", &image->cmd, err) ||
        !read_strings(config, "config.Env", &image->env, err))
        return NULL;
    image->user = copy_unless_empty(obj_str(config, "config.User"));
    image->workdir = copy_unless_empty(obj_str(config, "config.WorkingDir"));
    image->stop_signal = copy_unless_empty(obj_str(config, "config.StopSignal"));
    return take(image);
}

bool contents_read(struct blobs *blobs, const char *digest, const struct manifest_source *source,
                   struct contents *contents, struct err *err)
{
    if (!parse_digest(digest, contents->digest.text, err))
        return false;
    contents->documents = json_array();
    struct walk walk = {blobs, source, contents};
    json_auto_t *manifest = find_manifest(&walk, digest, err);
    if (!manifest || !check_manifest(manifest, err))
        return false;
    json_auto_t *config = follow(&walk, obj_get(manifest, "config"), false, err);
    contents->image = config ? read_image(manifest, config, err) : NULL;
    return contents->image;
}

bool contents_check_layers(struct blobs *blobs, const struct contents *contents, struct err *err)
{
    for (size_t i = 0; i < contents->image->layer_count; i++) {
        const struct image_layer *layer = &contents->image->layers[i];
        int64_t size = blobs_size(blobs, layer->digest);
        if (size < 0)
            return err_set(err, ERR_NOT_FOUND, "its layer %s is missing", layer->digest);
        if (size != layer->size)
            return err_set(err, ERR_INVALID,
                           "its layer %s has %" PRId64 " bytes, but the manifest says %" PRId64,
                           layer->digest, size, layer->size);
    }
    return true;
}
