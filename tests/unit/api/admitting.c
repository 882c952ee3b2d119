#include "api/admitting.h"

#include "api/patch.h"
#include "base/text.h"

struct config admitting_config;

int admitting_start(void **state)
{
    config_init(&admitting_config);
    json_auto_t *maps = config_first_start();
    struct err err = {0};
    obj_each(map, maps)
        config_apply(&admitting_config, obj_name(map), obj_get(map, "data"), &err);
    return err.code;
}

int admitting_stop(void **state)
{
    config_fini(&admitting_config);
    return 0;
}

void admitting_configure(const char *name, const char *yaml)
{
    json_auto_t *data = unit_yaml(yaml);
    struct err err = {0};
    assert_true(config_apply(&admitting_config, name, data, &err));
}

static json_t *patched(const json_t *object, const char *yaml)
{
    json_auto_t *patch = unit_yaml(yaml);
    return patch_merge(object, patch);
}

json_t *admitting_make(enum kind_id kind, const char *yaml)
{
    json_auto_t *object = obj_new(kind, SYSTEM_NAMESPACE, "app");
    return patched(object, yaml);
}

struct admit_request admitting_request(json_t *object, const json_t *old)
{
    return (struct admit_request){
        .kind = kind_of(object),
        .object = object,
        .old = old,
        .user = old ? "bob" : "ann",
        .config = &admitting_config,
        .field_validation = FIELD_VALIDATION_STRICT,
    };
}

static void assert_faults(json_t *object, const json_t *old, const char *want)
{
    struct admit_request request = admitting_request(object, old);
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf got = {0};
    bool ok = admit(&request, &err);
    for (size_t i = 0; i < err.cause_count; i++)
        buf_printf(&got, "%s%s", i ? " " : "", err.causes[i].path);
    if (ok != !*want || !text_eq(buf_slice(&got).data, want))
        fail_msg("want \"%s\", got %s\n%s", want, err.message ?: "no error", obj_dump(object));
}

json_t *admitting_create(enum kind_id kind, const char *yaml, const char *want)
{
    json_t *object = admitting_make(kind, yaml);
    assert_faults(object, NULL, want);
    return object;
}

json_t *admitting_update(const json_t *old, const char *yaml, const char *want)
{
    json_t *object = patched(old, yaml);
    assert_faults(object, old, want);
    return object;
}
