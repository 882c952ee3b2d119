#include "api/admission.h"

#include <inttypes.h>

#include "api/selector.h"
#include "base/address.h"
#include "base/alloc.h"

enum {
    WARNINGS_MAX = 32,
    /* Faults quote the input, and a hundred of them may quote the same key. */
    SEGMENT_MAX = 512,
    MESSAGE_MAX = 1024,
    /* Comparing each item with those before it stops here, to bound the work. */
    UNIQUE_SCAN_MAX = 1024,
};

struct spot spot_at(const struct spot *up, const char *path)
{
    return (struct spot){up->admission, up, path, SIZE_MAX, obj_get(up->json, path)};
}

struct spot spot_key(const struct spot *up, const char *key)
{
    return (struct spot){up->admission, up, key, SIZE_MAX, json_object_get(up->json, key)};
}

static json_t *list_of(const struct spot *up, const char *path)
{
    return path ? obj_get(up->json, path) : up->json;
}

struct spot spot_item(const struct spot *up, const char *path, size_t index)
{
    return (struct spot){up->admission, up, path, index, json_array_get(list_of(up, path), index)};
}

static void add_segment(struct buf *path, const char *key)
{
    if (key)
        buf_printf(path, "%s%.*s", path->len ? "." : "", SEGMENT_MAX, key);
}

static void add_path(struct buf *path, const struct spot *spot)
{
    if (spot->up)
        add_path(path, spot->up);
    add_segment(path, spot->key);
    if (spot->index != SIZE_MAX)
        buf_printf(path, "[%zu]", spot->index);
}

char *spot_path(const struct spot *spot, const char *field)
{
    struct buf path = {0};
    add_path(&path, spot);
    add_segment(&path, field);
    return buf_take(&path);
}

static bool has_type_fault(const struct admission *admission, const char *path)
{
    for (size_t i = 0; i < admission->type_faults; i++) {
        const char *bad = admission->err->causes[i].path;
        if (text_has_prefix(path, bad) && strchr(".[", path[strlen(bad)]))
            return true;
    }
    return false;
}

void refuse(const struct spot *spot, const char *field, const char *fmt, ...)
{
    scoped(free_drop) char *path = spot_path(spot, field);
    if (has_type_fault(spot->admission, path))
        return;
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    err_add_cause(spot->admission->err, path, "%.*s", MESSAGE_MAX, message);
}

void refuse_all(const struct spot *spot, const struct err *faults)
{
    for (size_t i = 0; i < faults->cause_count; i++)
        refuse(spot, faults->causes[i].path, "%s", faults->causes[i].message);
}

void refuse_feature(const struct spot *spot, const char *field, enum feature feature)
{
    refuse(spot, field,
           "must not be set while its feature flag is off: set %s: enabled in ConfigMap "
           "config-features of namespace " SYSTEM_NAMESPACE,
           feature_key(feature));
}

void caution(struct admission *admission, const char *fmt, ...)
{
    json_t *warnings = admission->request->warnings;
    if (!warnings || json_array_size(warnings) >= WARNINGS_MAX)
        return;
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    message[strnlen(message, MESSAGE_MAX)] = '\0';
    json_array_append_new(warnings, obj_text(message));
}

bool check_present(const struct spot *spot, const char *field)
{
    if (obj_get(spot->json, field))
        return true;
    refuse(spot, field, "is required");
    return false;
}

void check_range(const struct spot *spot, const char *field, int64_t min, int64_t max)
{
    int64_t value = obj_int(spot->json, field, min);
    if (value < min || value > max)
        refuse(spot, field, "expected %" PRId64 " <= %" PRId64 " <= %" PRId64, min, value, max);
}

static char *join(const char *const *words)
{
    struct buf text = {0};
    for (; *words; words++)
        buf_printf(&text, "%s%s", text.len ? ", " : "", *words);
    return buf_take(&text);
}

void check_word(const struct spot *spot, const char *field, const char *const *words)
{
    const char *value = field ? obj_str(spot->json, field) : json_string_value(spot->json);
    if (!value || text_in(value, words))
        return;
    scoped(free_drop) char *choices = join(words);
    refuse(spot, field, "invalid value \"%s\": must be one of %s", value, choices);
}

void check_name(const struct spot *spot, const char *field, const char *(*fault)(const char *))
{
    const char *value = field ? obj_str(spot->json, field) : json_string_value(spot->json);
    if (value && fault(value))
        refuse(spot, field, "invalid value \"%s\": %s", value, fault(value));
}

static const char *ip_fault(const char *text)
{
    union address address;
    return address_from_ip(text, 0, &address) ? NULL : "must be an IP address";
}

void check_ip(const struct spot *spot, const char *field)
{
    check_name(spot, field, ip_fault);
}

void check_labels(const struct spot *spot, const char *field)
{
    struct spot labels = spot_at(spot, field);
    obj_each_key(key, labels.json) {
        struct spot label = spot_key(&labels, key);
        if (name_fault_qualified(key))
            refuse(&label, NULL, "invalid key: %s", name_fault_qualified(key));
        check_name(&label, NULL, name_fault_label_value);
    }
}

void check_selector(const struct spot *spot, const char *field)
{
    scoped(err_fini) struct err err = {0};
    scoped(selector_drop) struct selector *selector =
        selector_from_json(field ? obj_get(spot->json, field) : spot->json, &err);
    if (!selector)
        refuse(spot, field, "%s", err.message);
}

void check_choice(const struct spot *spot, const char *const *fields)
{
    size_t count = 0;
    for (const char *const *field = fields; *field; field++)
        count += obj_get(spot->json, *field) != NULL;
    if (count == 1)
        return;
    scoped(free_drop) char *choices = join(fields);
    refuse(spot, NULL, "expected exactly one of %s, got %s", choices, count ? "several" : "none");
}

void check_unique(const struct spot *item, const char *field)
{
    const char *value = obj_str(item->json, field);
    const json_t *list = list_of(item->up, item->key);
    for (size_t i = 0; value && item->index < UNIQUE_SCAN_MAX && i < item->index; i++) {
        if (text_eq(obj_str(json_array_get(list, i), field), value)) {
            refuse(item, field, "duplicate value \"%s\"", value);
            return;
        }
    }
    if (item->index == UNIQUE_SCAN_MAX)
        refuse(item->up, item->key, "must have at most %d items", UNIQUE_SCAN_MAX);
}

bool admission_changes(const struct admission *admission, const char *path)
{
    return !admission->old ||
           !obj_equal(obj_get(admission->object, path), obj_get(admission->old, path));
}

void check_immutable(struct admission *admission, const char *path)
{
    if (admission->old && admission_changes(admission, path))
        refuse(&admission->root, path, "field is immutable");
}

void default_text(json_t *object, const char *path, const char *text)
{
    if (text && !obj_get(object, path))
        obj_set_str(object, path, text);
}

void default_int(json_t *object, const char *path, int64_t number)
{
    if (!obj_get(object, path))
        obj_set(object, path, json_integer(number));
}

void default_bool(json_t *object, const char *path, bool flag)
{
    if (!obj_get(object, path))
        obj_set(object, path, json_boolean(flag));
}
