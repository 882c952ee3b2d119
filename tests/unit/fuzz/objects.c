/* The laws of the forms in which objects arrive and are edited. */
#include "fuzz/laws.h"

#include <stdio.h>

#include "api/admit.h"
#include "api/object.h"
#include "api/ownership.h"
#include "api/patch.h"
#include "api/protobuf.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/yaml.h"

static bool same(const json_t *a, const json_t *b)
{
    if (obj_equal(a, b))
        return true;
    scoped(free_drop) char *one = a ? obj_dump(a) : NULL;
    scoped(free_drop) char *other = b ? obj_dump(b) : NULL;
    fprintf(stderr, "%s\ndiffers from\n%s\n", one ?: "nothing", other ?: "nothing");
    return false;
}

static void require_storable(const json_t *value)
{
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *text = obj_dump(value);
    json_auto_t *again = obj_parse(slice_of(text), &err);
    require(same(value, again));
}

static json_t *through_yaml(const json_t *value, struct err *err)
{
    scoped(buf_fini) struct buf text = {0};
    yaml_write(&text, value);
    return yaml_parse_one(buf_slice(&text), err);
}

/* YAML reads 1.0 as 1. */
static bool has_real(const json_t *value)
{
    bool found = json_is_real(value);
    obj_each(item, value)
        found = found || has_real(item);
    obj_each_key(key, value)
        found = found || has_real(json_object_get(value, key));
    return found;
}

void laws_of_yaml(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *lines = json_array(), *documents = yaml_parse_all(input, &err);
    require(documents || text_has_prefix(err.message, "invalid YAML at "));
    json_auto_t *located = yaml_parse_lines(input, 1, lines, &err);
    require(same(documents, located));
    require(!documents || json_array_size(lines) == json_array_size(documents));
    obj_each(document, documents) {
        require_storable(document);
        json_auto_t *again = through_yaml(document, &err);
        require(same(document, again));
    }

    json_auto_t *json = obj_parse(input, &err);
    if (!json || has_real(json))
        return;
    json_auto_t *again = through_yaml(json, &err);
    require(again ? same(json, again) : strstr(err.message, "levels deep") != NULL);
    require(!json_array_size(documents) || same(json, json_array_get(documents, 0)));
}

static const struct config *settings(void)
{
    static struct config config;
    static bool made;
    if (!made)
        config_init(&config);
    made = true;
    return &config;
}

static bool admitted(const struct kind *kind, json_t *object, const json_t *old)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *warnings = json_array();
    bool ok = admit(
        &(struct admit_request){
            .kind = kind, .object = object, .old = old, .config = settings(), .warnings = warnings},
        &err);
    require(ok == text_empty(err.message));
    return ok;
}

/* Otherwise a client could not write back what it has read, or would make a new generation. */
static void require_fixed_point(const struct kind *kind, const json_t *object)
{
    json_auto_t *again = json_deep_copy(object);
    require(admitted(kind, again, object));
    require(same(object, again));
    require_storable(object);
}

void laws_of_protobuf(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *object = protobuf_decode(input, &err);
    require(object || err.code == ERR_MALFORMED || err.code == ERR_UNSUPPORTED);
    if (!object)
        return;
    require_storable(object);
    scoped(buf_fini) struct buf longer = {0};
    buf_add_slice(&longer, input);
    buf_add_slice(&longer, SLICE("\172\2hi")); /* bytes with tag 15 */
    json_auto_t *again = protobuf_decode(buf_slice(&longer), &err);
    require(same(object, again));
    const struct kind *kind = kind_of(object);
    if (kind && admitted(kind, object, NULL))
        require_fixed_point(kind_get(kind->id), object);
}

static void check_json_patch(const json_t *target, const json_t *patch)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *whole = patch_json(target, patch, &err);
    require(whole || !text_empty(err.message));
    if (!whole)
        return;
    json_auto_t *stepwise = json_deep_copy(target);
    obj_each(operation, patch) {
        json_auto_t *one = json_pack("[O]", operation), *before = stepwise;
        stepwise = patch_json(before, one, &err);
        require(stepwise);
    }
    require(same(whole, stepwise));
}

static void check_strategic_patch(const json_t *target, const json_t *patch, const json_t *merged)
{
    scoped(err_fini) struct err err = {0};
    const struct kind *kind = kind_of(target) ?: kind_get(KIND_POD);
    json_auto_t *once = patch_strategic(kind, target, patch, &err);
    require(once || !text_empty(err.message));
    scoped(free_drop) char *text = obj_dump(patch);
    if (!once || strchr(text, '$')) /* directives may undo each other */
        return;
    json_auto_t *twice = patch_strategic(kind, once, patch, &err);
    require(same(once, twice));
    require(strchr(text, '[') || same(once, merged));
}

void laws_of_patches(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *documents = yaml_parse_all(input, &err), *kept = json_deep_copy(documents);
    const json_t *target = json_array_get(documents, 0), *patch = json_array_get(documents, 1);
    if (!patch)
        return;
    json_auto_t *once = patch_merge(target, patch), *twice = patch_merge(once, patch);
    require(same(once, twice));
    check_json_patch(target, patch);
    check_strategic_patch(target, patch, once);
    require(same(documents, kept));
}

/* NULL if it is refused. */
static json_t *apply(const struct kind *kind, const json_t *live, const struct author *author)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *given = ownership_merge(kind, live, author), *next = json_deep_copy(given);
    if (!admitted(kind, next, live))
        return NULL;
    require_fixed_point(kind, next);
    if (ownership_record(&(struct ownership_write){kind, author, live, given, next, settings(), 0},
                         &err))
        return take(next);
    require(!author->force && err.code == ERR_CONFLICT && err.cause_count > 0);
    return NULL;
}

void laws_of_apply(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *manifests = yaml_parse_all(input, &err), *live = NULL;
    const struct kind *kind = kind_of(json_array_get(manifests, 0));
    if (!kind || kind != kind_get(kind->id))
        return;
    obj_each(manifest, manifests) {
        /* As the API server makes sure. */
        if (!json_is_object(manifest) || obj_get(manifest, "metadata.managedFields"))
            return;
        obj_set_str(manifest, "apiVersion", kind->api_version);
        obj_set_str(manifest, "kind", kind->name);
        obj_set_str(manifest, "metadata.name", "a");
        obj_set_str(manifest, "metadata.namespace", kind->namespaced ? "default" : NULL);

        struct author author = {manifest_index % 2 ? "bob" : "kubectl", .manifest = manifest};
        json_auto_t *next = apply(kind, live, &author);
        author.force = true;
        next = next ?: apply(kind, live, &author);
        if (!next)
            continue;
        author.force = false;
        json_auto_t *again = apply(kind, next, &author);
        require(same(next, again));
        json_decref(live);
        live = take(next);
    }
}
