#include "node/spec/env.h"

#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "node/spec/downward.h"

enum {
    ARGUMENT_MAX = 128 * 1024,   /* Linux's MAX_ARG_STRLEN */
    TOTAL_MAX = 2 * 1024 * 1024, /* its usual ARG_MAX */
};

bool env_expand(const json_t *env, const char *text, struct buf *out, struct err *err)
{
    for (const char *c = text; *c && out->len < ARGUMENT_MAX; c++) {
        const char *end = c[0] == '$' && c[1] == '(' ? strchr(c, ')') : NULL;
        if (end) {
            const char *value = json_string_value(json_object_getn(env, c + 2, end - c - 2));
            buf_add_slice(out, value ? slice_of(value) : (struct slice){c, end - c + 1});
            c = end;
            continue;
        }
        buf_add_char(out, *c);
        if (c[0] == '$' && c[1] == '$')
            c++;
    }
    return out->len < ARGUMENT_MAX ||
           err_set(err, ERR_TOO_LARGE, "it expands to more than %d bytes", ARGUMENT_MAX);
}

bool env_expand_all(const json_t *env, const json_t *array, struct strings *out, struct err *err)
{
    size_t total = 0;
    obj_each(item, array) {
        scoped(buf_fini) struct buf text = {0};
        if (!env_expand(env, json_string_value(item) ?: "", &text, err))
            return err_wrap(err, "argument %zu", out->count);
        if ((total += text.len) > TOTAL_MAX)
            return err_set(err, ERR_TOO_LARGE, "the arguments exceed %d bytes", TOTAL_MAX);
        strings_add(out, buf_take(&text));
    }
    return true;
}

struct resolver {
    const json_t *plan, *container;
    const struct pod_identity *pod;
    json_t *env;
    size_t total;
};

static bool put(struct resolver *r, const char *name, struct slice value, struct err *err)
{
    if (memchr(value.data, '\0', value.len))
        return err_set(err, ERR_INVALID, "the value of %s holds a NUL byte; mount it as a file",
                       name);
    size_t size = strlen(name) + value.len + 2;
    if (size > ARGUMENT_MAX || (r->total += size) > TOTAL_MAX)
        return err_set(err, ERR_TOO_LARGE,
                       "the value of %s is too large for the environment; mount it as a file",
                       name);
    json_object_set_new(r->env, name, json_stringn_nocheck(value.data, value.len));
    return true;
}

static bool add_env_from(struct resolver *r, const json_t *from, struct err *err)
{
    const json_t *secret = obj_get(from, "secretRef");
    const json_t *ref = secret ?: obj_get(from, "configMapRef");
    bool optional = obj_bool(ref, "optional", false);
    const json_t *source = plan_source(r->plan, secret ? "secrets" : "configMaps",
                                       obj_str(ref, "name"), optional, err);
    if (!source)
        return optional;
    obj_each_key(key, obj_get(source, "data")) {
        scoped(buf_fini) struct buf value = {0};
        scoped(free_drop) char *name = xasprintf("%s%s", obj_str(from, "prefix") ?: "", key);
        if (obj_data_value(source, key, &value) && !put(r, name, buf_slice(&value), err))
            return false;
    }
    return true;
}

static bool add_key(struct resolver *r, const char *name, const json_t *ref, bool secret,
                    struct err *err)
{
    bool optional = obj_bool(ref, "optional", false);
    const char *from = obj_str(ref, "name"), *key = obj_str(ref, "key") ?: "";
    const json_t *source =
        plan_source(r->plan, secret ? "secrets" : "configMaps", from, optional, err);
    if (!source)
        return optional;
    scoped(buf_fini) struct buf value = {0};
    if (obj_data_value(source, key, &value))
        return put(r, name, buf_slice(&value), err);
    return optional ||
           err_set(err, ERR_NOT_FOUND, "couldn't find key %s in %s %s/%s", key,
                   secret ? "Secret" : "ConfigMap", obj_str(r->plan, "namespace"), from);
}

static bool add_variable(struct resolver *r, const json_t *variable, struct err *err)
{
    const char *name = obj_str(variable, "name") ?: "";
    const json_t *from = obj_get(variable, "valueFrom");
    const json_t *secret = obj_get(from, "secretKeyRef");
    const json_t *ref = secret ?: obj_get(from, "configMapKeyRef");
    if (ref)
        return add_key(r, name, ref, secret != NULL, err);

    scoped(buf_fini) struct buf value = {0};
    bool ok = json_object_size(from)
                  ? downward_value(r->plan, r->pod, r->container, from, &value, err)
                  : env_expand(r->env, obj_str(variable, "value") ?: "", &value, err);
    return ok ? put(r, name, buf_slice(&value), err) : err_wrap(err, "variable %s", name);
}

json_t *env_resolve(const json_t *plan, const struct pod_identity *pod, const json_t *container,
                    struct err *err)
{
    json_auto_t *env = json_object();
    json_object_update(env, obj_get(plan, "links"));
    struct resolver resolver = {.plan = plan, .container = container, .pod = pod, .env = env};
    obj_each(from, obj_get(container, "envFrom"))
        if (!add_env_from(&resolver, from, err))
            return NULL;
    obj_each(variable, obj_get(container, "env"))
        if (!add_variable(&resolver, variable, err))
            return NULL;
    return take(env);
}

void env_list(const json_t *env, const json_t *image_env, struct strings *out)
{
    obj_each(item, image_env) {
        const char *pair = json_string_value(item) ?: "";
        size_t name_len = strcspn(pair, "=");
        if (name_len && pair[name_len] && !json_object_getn(env, pair, name_len))
            strings_add(out, xstrdup(pair));
    }
    obj_each_key(name, env)
        strings_add(out, xasprintf("%s=%s", name, json_string_value(json_object_get(env, name))));
}
