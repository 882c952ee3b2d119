#include "node/spec/files.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "node/spec/downward.h"

struct builder {
    const struct files_context *context;
    struct files *files;
    int64_t default_mode;
};

/* Takes the contents of `data`. Of two files with one path, the later wins. */
static void add_file(struct builder *b, const char *path, const json_t *item, struct buf *data)
{
    struct files *files = b->files;
    size_t at = 0;
    while (at < files->count && !text_eq(files->items[at].path, path))
        at++;
    if (at == files->count) {
        files->items = xreallocarray(files->items, ++files->count, sizeof *files->items);
        files->items[at] = (struct keeper_file){.path = xstrdup(path ?: "")};
    }
    struct keeper_file *file = &files->items[at];
    free((char *)file->data.data);
    file->data.len = data->len;
    file->data.data = buf_take(data);
    file->mode = obj_int(item, "mode", b->default_mode) & 0777;
}

static void add_every_key(struct builder *b, const json_t *source, const char *field)
{
    obj_each_key(key, obj_get(source, field)) {
        scoped(buf_fini) struct buf data = {0};
        if (obj_data_value(source, key, &data))
            add_file(b, key, NULL, &data);
    }
}

static bool add_keys(struct builder *b, const char *group, const json_t *from, struct err *err)
{
    bool optional = obj_bool(from, "optional", false);
    const char *name = obj_str(from, "secretName") ?: obj_str(from, "name");
    const json_t *source = plan_source(b->context->plan, group, name, optional, err);
    if (!source)
        return optional;

    const json_t *items = obj_get(from, "items");
    if (json_array_size(items) == 0) {
        add_every_key(b, source, "data");
        add_every_key(b, source, "binaryData");
    }
    obj_each(item, items) {
        const char *key = obj_str(item, "key") ?: "";
        scoped(buf_fini) struct buf data = {0};
        if (obj_data_value(source, key, &data))
            add_file(b, obj_str(item, "path"), item, &data);
        else if (!optional)
            return err_set(err, ERR_NOT_FOUND, "couldn't find key %s in %s %s/%s", key,
                           obj_str(source, "kind"), obj_str(b->context->plan, "namespace"), name);
    }
    return true;
}

static bool add_downward(struct builder *b, const json_t *from, struct err *err)
{
    obj_each(item, obj_get(from, "items")) {
        scoped(buf_fini) struct buf data = {0};
        if (!downward_value(b->context->plan, b->context->pod, NULL, item, &data, err))
            return false;
        add_file(b, obj_str(item, "path"), item, &data);
    }
    return true;
}

static bool add_token(struct builder *b, const json_t *from, struct err *err)
{
    const struct files_context *c = b->context;
    scoped(buf_fini) struct buf data = {0};
    const char *audience = obj_str(from, "audience");
    json_auto_t *audiences = text_empty(audience) ? NULL : json_pack("[s]", audience);
    int64_t lifetime_s = obj_int(from, "expirationSeconds", 0) ?: TOKEN_LIFETIME_DEFAULT_S;
    const struct token_claims claims = {
        .ns = obj_str(c->plan, "namespace"),
        .account = spec_service_account(plan_spec(c->plan)),
        .account_uid = obj_str(c->plan, "serviceAccountUID"),
        .bound_kind = "pod",
        .bound_name = c->pod->name,
        .bound_uid = c->pod->uid,
        .audiences = audiences,
        .lifetime_s = MIN(MAX(lifetime_s, TOKEN_LIFETIME_MIN_S), TOKEN_LIFETIME_MAX_S),
    };
    if (!token_issue(c->key, &claims, c->wall_ms, &data, err))
        return false;
    add_file(b, obj_str(from, "path"), NULL, &data);

    int64_t renew_ms = claims.lifetime_s * 1000 / 5 * 4;
    b->files->renew_after_ms = MIN(b->files->renew_after_ms ?: renew_ms, renew_ms);
    return true;
}

/* A volume and a source of a projected volume have the same shape. */
static bool add_source(struct builder *b, const json_t *source, struct err *err)
{
    if (obj_get(source, "secret"))
        return add_keys(b, "secrets", obj_get(source, "secret"), err);
    if (obj_get(source, "configMap"))
        return add_keys(b, "configMaps", obj_get(source, "configMap"), err);
    if (obj_get(source, "serviceAccountToken"))
        return add_token(b, obj_get(source, "serviceAccountToken"), err);
    return add_downward(b, obj_get(source, "downwardAPI"), err);
}

static const json_t *settings_of(const json_t *volume)
{
    static const char *const kinds[] = {"secret", "configMap", "downwardAPI", "projected"};
    for (size_t i = 0; i < countof(kinds); i++)
        if (obj_get(volume, kinds[i]))
            return obj_get(volume, kinds[i]);
    return NULL;
}

bool files_volume(const json_t *volume)
{
    return settings_of(volume) != NULL;
}

bool files_build(const struct files_context *context, const json_t *volume, struct files *files,
                 struct err *err)
{
    struct builder builder = {context, files, obj_int(settings_of(volume), "defaultMode", 0644)};
    bool ok = add_source(&builder, volume, err);
    obj_each(source, obj_get(volume, "projected.sources"))
        ok = ok && add_source(&builder, source, err);
    return ok || err_wrap(err, "volume \"%s\"", obj_str(volume, "name"));
}

void files_fini(struct files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free((char *)files->items[i].path);
        free((char *)files->items[i].data.data);
    }
    free(files->items);
    *files = (struct files){0};
}
