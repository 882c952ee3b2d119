/* ConfigMaps, Secrets, and the operator's resource that writes ConfigMaps. */
#include <stdio.h>

#include "api/admission.h"
#include "api/config_maps.h"
#include "api/eventing_keys.h"
#include "api/upstream.h"
#include "base/alloc.h"
#include "base/encode.h"

enum {
    DATA_MAX_BYTES = 1024 * 1024
};

/* Returns the size of the values as they are written. */
static size_t check_data_keys(struct admission *a, const char *field)
{
    struct spot data = spot_at(&a->root, field);
    size_t size = 0;
    obj_each_key(key, data.json) {
        if (name_fault_data_key(key))
            refuse(&data, key, "invalid key: %s", name_fault_data_key(key));
        size += json_string_length(json_object_get(data.json, key));
    }
    return size;
}

static void check_data(struct admission *a, size_t plain_size, size_t base64_size)
{
    if (plain_size + base64_size / 4 * 3 > DATA_MAX_BYTES + 2)
        refuse(&a->root, "data", "must have at most %d bytes in all", DATA_MAX_BYTES);
    if (!obj_bool(a->old, "immutable", false))
        return;
    for (const char *const *field = WORDS("data", "binaryData", "immutable"); *field; field++)
        if (admission_changes(a, *field))
            refuse(&a->root, *field, "field is immutable when `immutable` is set");
}

static void check_config(const struct spot *data, const char *name)
{
    scoped(config_fini) struct config trial = {0};
    scoped(err_fini) struct err faults = {0};
    config_apply(&trial, name, data->json, &faults);
    refuse_all(data, &faults);
    const char *unread = text_eq(name, "config-features") ? features_find_unread(data->json) : NULL;
    if (unread)
        caution(data->admission,
                "%s keeps its default: the value must be enabled, allowed or disabled", unread);
}

static void check_eventing_config(const struct spot *data, const char *name)
{
    scoped(config_eventing_fini) struct config_eventing trial = {0};
    scoped(err_fini) struct err faults = {0};
    config_eventing_apply(&trial, name, data->json, &faults);
    refuse_all(data, &faults);
    const char *flag =
        text_eq(name, "config-features") ? config_eventing_unsupported(data->json) : NULL;
    if (flag)
        caution(data->admission, "%s has no effect: knap does not have that feature", flag);
}

static uint32_t crc32_add(uint32_t crc, struct slice bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        crc ^= (unsigned char)bytes.data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 1 ? crc >> 1 ^ 0xedb88320 : crc >> 1;
    }
    return crc;
}

/* Upstream sums the trimmed text with a backslash and an "n" for each run of line ends. */
static uint32_t example_checksum(const char *example)
{
    uint32_t crc = UINT32_MAX;
    for (struct slice rest = slice_trim(slice_of(example)); rest.len;) {
        struct slice line = slice_cut(&rest, '\n');
        line.len -= line.len && line.data[line.len - 1] == '\r';
        crc = crc32_add(crc, line);
        if (line.len && rest.len)
            crc = crc32_add(crc, SLICE("\\n"));
    }
    return ~crc;
}

static void check_example(const struct spot *data)
{
    const char *example = obj_str(data->json, "_example");
    const char *want = obj_annotation(data->admission->object, "knative.dev/example-checksum");
    if (!example || !want)
        return;
    char got[sizeof "ffffffff"];
    snprintf(got, sizeof got, "%08x", example_checksum(example));
    if (!text_eq(got, want))
        refuse(data, "_example",
               "was edited, which has no effect: copy the setting out of it, to a key of its own");
}

void config_map_validate(struct admission *a)
{
    struct spot data = spot_at(&a->root, "data"), binary = spot_at(&a->root, "binaryData");
    size_t plain_size = check_data_keys(a, "data");
    check_data(a, plain_size, check_data_keys(a, "binaryData"));
    obj_each_key(key, binary.json)
        if (json_object_get(data.json, key))
            refuse(&binary, key, "is also a key of data");
    if (text_eq(obj_namespace(a->object), SYSTEM_NAMESPACE)) {
        check_config(&data, obj_name(a->object));
        check_example(&data);
    } else if (text_eq(obj_namespace(a->object), EVENTING_NAMESPACE)) {
        check_eventing_config(&data, obj_name(a->object));
        check_example(&data);
    }
}

void secret_defaults(struct admission *a)
{
    const json_t *plain = obj_get(a->object, "stringData");
    obj_each_key(key, plain) {
        const json_t *value = json_object_get(plain, key);
        scoped(buf_fini) struct buf encoded = {0};
        base64_encode(&encoded, json_string_value(value), json_string_length(value));
        json_object_set_new(obj_ensure(a->object, "data"), key,
                            json_string(buf_slice(&encoded).data));
    }
    obj_set(a->object, "stringData", NULL);
    default_text(a->object, "type", "Opaque");
}

void secret_validate(struct admission *a)
{
    static const struct {
        const char *type, *key;
        bool json;
    } needs[] = {
        {"kubernetes.io/dockerconfigjson", ".dockerconfigjson", true},
        {"kubernetes.io/dockercfg", ".dockercfg", true},
        {"kubernetes.io/tls", "tls.crt", false},
        {"kubernetes.io/tls", "tls.key", false},
        {"kubernetes.io/ssh-auth", "ssh-privatekey", false},
    };
    struct spot data = spot_at(&a->root, "data");
    check_data(a, 0, check_data_keys(a, "data"));
    check_immutable(a, "type");
    for (size_t i = 0; i < countof(needs); i++) {
        if (!text_eq(obj_str(a->object, "type"), needs[i].type))
            continue;
        const json_t *encoded = json_object_get(data.json, needs[i].key);
        scoped(buf_fini) struct buf value = {0};
        scoped(err_fini) struct err unsaid = {0}; /* it could quote the secret */
        base64_decode(&value, slice_of(json_string_value(encoded)));
        json_auto_t *parsed = needs[i].json ? obj_parse(buf_slice(&value), &unsaid) : NULL;
        if (!encoded)
            refuse(&data, needs[i].key, "is required for the type %s", needs[i].type);
        else if (needs[i].json && !json_is_object(parsed))
            refuse(&data, needs[i].key, "must hold a JSON object");
    }
}

static void check_operator_config(struct admission *a,
                                  void (*check)(const struct spot *data, const char *name))
{
    struct spot maps = spot_at(&a->root, "spec.config");
    if (json_object_size(obj_get(a->object, "spec")) > (maps.json ? 1 : 0))
        caution(a, "Knative %s is built into knap: of a %s, only spec.config has an effect",
                a->request->kind->name + strlen("Knative"), a->request->kind->name);
    obj_each_key(key, maps.json) {
        struct spot data = spot_key(&maps, key);
        scoped(free_drop) char *name = operator_config_map_name(key);
        obj_each_key(setting, data.json) {
            if (name_fault_data_key(setting))
                refuse(&data, setting, "invalid key: %s", name_fault_data_key(setting));
            if (!json_is_string(json_object_get(data.json, setting)))
                refuse(&data, setting, "must be a string: put the value in quotes");
        }
        check(&data, name);
    }
}

void knative_serving_validate(struct admission *a)
{
    check_operator_config(a, check_config);
}

void knative_eventing_validate(struct admission *a)
{
    check_operator_config(a, check_eventing_config);
}
