/* Clients spell one object in many ways. Go's write `name: ""`, `resources: {}` and "500m" where a
 * manifest has nothing, nothing and 0.5. If those differed, reading a Service and writing it back
 * would make a new Revision, so each value is brought to one form here. A status is left as its
 * controller wrote it, apart from nulls and unknown fields. */
#include <inttypes.h>
#include <math.h>

#include "api/admission.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/quantity.h"

enum {
    UNKNOWN_FIELDS_MAX = 32,
    TYPO_DISTANCE_MAX = 2,
};

struct walk {
    bool in_revision, in_status;
};

static json_t *scaled(int64_t value, int64_t step, const char *const *suffixes)
{
    for (; value && value % step == 0 && suffixes[1]; suffixes++)
        value /= step;
    return json_sprintf("%" PRId64 "%s", value, *suffixes);
}

json_t *prune_quantity(const json_t *value)
{
    scoped(err_fini) struct err err = {0};
    int64_t milli;
    if (!quantity_from_json(value, &milli, &err))
        return NULL;
    const char *text = json_string_value(value) ?: "";
    const char *point = strchr(text, '.');
    bool exact = !strpbrk(text, "nueE") && !(point && strspn(point + 1, "0123456789") > 3) &&
                 milli > -INT64_MAX && milli < INT64_MAX;
    if (*text && !exact)
        return json_string(text);
    if (text_has_suffix(text, "i") && milli % 1000 == 0)
        return scaled(milli / 1000, 1024, WORDS("", "Ki", "Mi", "Gi", "Ti", "Pi"));
    return milli ? scaled(milli, 1000, WORDS("m", "", "k", "M", "G", "T", "P")) : json_string("0");
}

static json_t *prune_integer(json_t *value, double limit)
{
    double number = json_number_value(value);
    if (!json_is_number(value) || number != trunc(number) || number < -limit || number >= limit)
        return NULL;
    return json_is_integer(value) ? json_incref(value) : json_integer((json_int_t)number);
}

static bool is_base64(const json_t *value)
{
    scoped(buf_fini) struct buf bytes = {0};
    return json_is_string(value) && base64_decode(&bytes, slice_of(json_string_value(value)));
}

/* A reference to the value in its one form, or NULL if it is of another type. */
static json_t *as_type(json_t *value, enum field_type type)
{
    int64_t ms;
    switch (type) {
    case FIELD_STRING:
        return json_is_string(value) ? json_incref(value) : NULL;
    case FIELD_BOOL:
        return json_is_boolean(value) ? value : NULL;
    case FIELD_INT32:
        return prune_integer(value, 0x1p31);
    case FIELD_INT64:
        return prune_integer(value, 0x1p63);
    case FIELD_INT_OR_STRING:
        return json_is_string(value) ? json_incref(value) : prune_integer(value, 0x1p31);
    case FIELD_QUANTITY:
        return prune_quantity(value);
    case FIELD_TIME:
        return time_parse(json_string_value(value), &ms) ? json_incref(value) : NULL;
    case FIELD_BYTES:
        return is_base64(value) ? json_incref(value) : NULL;
    default:
        return json_is_object(value) ? json_incref(value) : NULL;
    }
}

static void refuse_type(const struct spot *spot, enum field_type type)
{
    static const char *const wanted[] = {
        [FIELD_STRING] = "a string",
        [FIELD_BOOL] = "true or false",
        [FIELD_INT32] = "a 32-bit integer",
        [FIELD_INT64] = "an integer",
        [FIELD_INT_OR_STRING] = "an integer or a string",
        [FIELD_QUANTITY] = "a quantity such as 500m or 1Gi",
        [FIELD_TIME] = "a time such as 2006-01-02T15:04:05Z",
        [FIELD_BYTES] = "base64 text",
        [FIELD_OBJECT] = "an object",
        [FIELD_OPAQUE] = "an object",
    };
    bool unquoted =
        type == FIELD_STRING && (json_is_number(spot->json) || json_is_boolean(spot->json));
    refuse(spot, NULL, "must be %s%s", wanted[type], unquoted ? ": put the value in quotes" : "");
}

static void prune_members(const struct spot *spot, const struct field *fields, struct walk walk);

/* One value of the field's type: a new reference, or NULL. */
static json_t *prune_one(const struct spot *spot, const struct field *field, struct walk walk)
{
    json_t *value = as_type(spot->json, field->type);
    if (!value)
        refuse_type(spot, field->type);
    else if (field->type == FIELD_OBJECT)
        prune_members(spot, field->fields, walk);
    return value;
}

/* A bad item is replaced, not removed, so that the paths of the others hold. */
static json_t *prune_list(const struct spot *list, const struct field *field, struct walk walk)
{
    if (!json_is_array(list->json)) {
        refuse(list, NULL, "must be a list");
        return NULL;
    }
    spot_each(item, list, NULL)
        json_array_set_new(list->json, item.index, prune_one(&item, field, walk) ?: json_object());
    return json_incref(list->json);
}

static json_t *prune_map(const struct spot *map, const struct field *field, struct walk walk)
{
    if (!json_is_object(map->json)) {
        refuse_type(map, FIELD_OBJECT);
        return NULL;
    }
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(map->json, next, key, value) {
        struct spot entry = spot_key(map, key);
        if (!json_is_null(value))
            value = prune_one(&entry, field, walk);
        else /* `key:` alone in YAML */
            value = field->type == FIELD_STRING ? json_string("") : NULL;
        if (value)
            json_object_set_new(map->json, key, value);
        else
            json_object_del(map->json, key);
    }
    return json_incref(map->json);
}

static json_t *prune_field(const struct spot *spot, const struct field *field, struct walk walk)
{
    if (json_is_null(spot->json))
        return NULL;
    json_auto_t *value = NULL;
    if (field->flags & FIELD_LIST)
        value = prune_list(spot, field, walk);
    else if (field->flags & FIELD_MAP)
        value = prune_map(spot, field, walk);
    else
        value = prune_one(spot, field, walk);
    return walk.in_status || field->flags & FIELD_NULLABLE || !schema_is_zero(value) ? take(value)
                                                                                     : NULL;
}

/* Like schema_find, and notes on the way whether the field is part of a revision's pod spec. */
static const struct field *find(const struct field *fields, const char *key, struct walk *walk)
{
    for (const struct field *field = fields; field->name && field->flags & FIELD_INLINE; field++)
        if (field->flags & FIELD_REVISION && schema_find(field->fields, key))
            walk->in_revision = true;
    return schema_find(fields, key);
}

static const char *find_similar(const struct field *fields, const char *key)
{
    for (const struct field *field = fields; field->name; field++) {
        const char *name =
            field->flags & FIELD_INLINE ? find_similar(field->fields, key) : field->name;
        if (name && name_distance(name, key) <= MIN(TYPO_DISTANCE_MAX, strlen(name) / 4))
            return name;
    }
    return NULL;
}

static void report_unknown(const struct spot *spot, const struct field *siblings)
{
    struct admission *admission = spot->admission;
    enum field_validation mode = admission->request->field_validation;
    if (mode == FIELD_VALIDATION_IGNORE || admission->unknown_count++ >= UNKNOWN_FIELDS_MAX)
        return;

    scoped(free_drop) char *path = spot_path(spot, NULL);
    scoped(buf_fini) struct buf text = {0};
    buf_printf(&text, "unknown field \"%s\"", path);
    const char *similar = find_similar(siblings, spot->key);
    if (schema_find(siblings, spot->key))
        buf_add_text(&text, " (a revision cannot have it)");
    else if (similar)
        buf_printf(&text, " (did you mean \"%s\"?)", similar);

    if (mode == FIELD_VALIDATION_WARN)
        caution(admission, "%s", text.data);
    else
        buf_printf(&admission->unknown, "%s%s", admission->unknown.len ? ", " : "", text.data);
}

static void prune_members(const struct spot *spot, const struct field *fields, struct walk walk)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(spot->json, next, key, value) {
        struct spot member = {spot->admission, spot, key, SIZE_MAX, value};
        struct walk below = walk;
        below.in_status |= !spot->up && text_eq(key, "status");
        const struct field *field = find(fields, key, &below);
        bool known = field && !(below.in_revision && field->flags & FIELD_CORE_ONLY);
        if (!known)
            report_unknown(&member, fields);
        json_auto_t *pruned = known ? prune_field(&member, field, below) : NULL;
        if (!pruned)
            json_object_del(spot->json, key);
        else if (pruned != value)
            json_object_set(spot->json, key, pruned);
    }
}

void prune(struct admission *admission, const struct field *schema)
{
    prune_members(&admission->root, schema, (struct walk){0});
    admission->type_faults = admission->err->cause_count;
}
