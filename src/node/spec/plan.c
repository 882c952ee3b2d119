#include "node/spec/plan.h"

#include <assert.h>

#include "base/alloc.h"
#include "base/json_tree.h"
#include "base/quantity.h"
#include "base/text.h"

json_t *plan_pack_part(const json_t *part)
{
    scoped(buf_fini) struct buf text = {0};
    obj_write(&text, part);
    return json_stringn_nocheck(text.data, text.len);
}

json_t *plan_open(const json_t *packed)
{
    json_t *plan = json_object();
    obj_each(text, packed) {
        json_auto_t *part =
            obj_load((struct slice){json_string_value(text), json_string_length(text)});
        assert(part);
        json_object_update_recursive(plan, part);
    }
    return plan;
}

const json_t *plan_source(const json_t *plan, const char *group, const char *name, bool optional,
                          struct err *err)
{
    const json_t *source = json_object_get(json_object_get(plan, group), name ?: "");
    if (!source && !optional)
        err_set(err, ERR_NOT_FOUND, "%s \"%s\" not found",
                text_eq(group, "secrets") ? "secret" : "configmap", name ?: "");
    return source;
}

struct plan_hash plan_hash(const json_t *template)
{
    static const char alphabet[] = "bcdfghjklmnpqrstvwxz2456789";
    scoped(free_drop) char *text = obj_dump(template);
    uint64_t fnv = 0xcbf29ce484222325;
    for (const char *c = text; *c; c++)
        fnv = (fnv ^ (unsigned char)*c) * 0x100000001b3;

    struct plan_hash hash = {0};
    for (size_t i = 0; i + 1 < sizeof hash.text; i++) {
        hash.text[i] = alphabet[fnv % (sizeof alphabet - 1)];
        fnv /= sizeof alphabet - 1;
    }
    return hash;
}

json_t *spec_container(const json_t *spec, size_t index)
{
    const json_t *inits = json_object_get(spec, "initContainers");
    if (index < json_array_size(inits))
        return json_array_get(inits, index);
    return json_array_get(json_object_get(spec, "containers"), index - json_array_size(inits));
}

const char *spec_service_account(const json_t *spec)
{
    const char *name = obj_str(spec, "serviceAccountName");
    if (text_empty(name))
        name = obj_str(spec, "serviceAccount");
    return text_empty(name) ? "default" : name;
}

int64_t spec_milli(const json_t *quantity)
{
    scoped(err_fini) struct err err = {0};
    int64_t milli = 0;
    return quantity && quantity_from_json(quantity, &milli, &err) ? MAX(milli, 0) : 0;
}

int64_t spec_limit_milli(const json_t *container, const char *resource)
{
    return spec_milli(json_object_get(obj_get(container, "resources.limits"), resource));
}

int64_t spec_request_milli(const json_t *container, const char *resource)
{
    const json_t *request = json_object_get(obj_get(container, "resources.requests"), resource);
    return request ? spec_milli(request) : spec_limit_milli(container, resource);
}
