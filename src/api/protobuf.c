/* Decodes by the tags in the schemas. Go writes every field that is not a pointer, so a zero value
 * counts as absent unless its field is nullable. No schema refers to itself, which bounds the
 * recursion. */
#include "api/protobuf.h"

#include "api/kind.h"
#include "api/schema_tables.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/json.h"
#include "base/text.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

struct record {
    uint64_t tag;
    enum wire_type wire;
    uint64_t number;
    struct slice bytes;
};

static bool read_varint(struct slice *in, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && in->len; shift += 7) {
        unsigned char byte = in->data[0];
        *in = slice_skip(*in, 1);
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return true;
    }
    return false;
}

static bool read_record(struct slice *in, struct record *record)
{
    uint64_t key, size;
    if (!read_varint(in, &key) || key >> 3 == 0)
        return false;
    *record = (struct record){.tag = key >> 3, .wire = key & 7, .bytes = SLICE("")};
    if (record->wire == WIRE_VARINT)
        return read_varint(in, &record->number);
    if (record->wire == WIRE_FIXED32 || record->wire == WIRE_FIXED64)
        size = record->wire == WIRE_FIXED32 ? 4 : 8;
    else if (record->wire != WIRE_BYTES || !read_varint(in, &size))
        return false;
    if (size > in->len)
        return false;
    record->bytes = (struct slice){in->data, size};
    *in = slice_skip(*in, size);
    return true;
}

/* For the small messages that have no schema: the last record of each of the tags 1 to 3. */
struct triple {
    struct record at[4];
};

static bool read_triple(struct slice in, struct triple *triple)
{
    for (size_t tag = 0; tag < countof(triple->at); tag++)
        triple->at[tag] = (struct record){.wire = WIRE_BYTES, .bytes = SLICE("")};
    for (struct record record; in.len;) {
        if (!read_record(&in, &record))
            return false;
        if (record.tag < countof(triple->at))
            triple->at[record.tag] = record;
    }
    return true;
}

/* NULL unless it is UTF-8 without a NUL. */
static json_t *decode_text(struct slice bytes)
{
    return memchr(bytes.data, '\0', bytes.len) ? NULL : json_stringn(bytes.data, bytes.len);
}

static json_t *decode_bytes(struct slice bytes)
{
    scoped(buf_fini) struct buf text = {0};
    base64_encode(&text, bytes.data, bytes.len);
    return json_string(buf_slice(&text).data);
}

/* Time, Quantity and IntOrString. */
static json_t *decode_wrapper(enum field_type type, struct slice bytes)
{
    const uint64_t year_10000 = 253402300800;
    struct triple triple;
    if (!read_triple(bytes, &triple))
        return NULL;
    uint64_t first = triple.at[1].number;
    if (type == FIELD_QUANTITY)
        return decode_text(triple.at[1].bytes);
    if (type == FIELD_INT_OR_STRING)
        return first ? decode_text(triple.at[3].bytes) : json_integer((int32_t)triple.at[2].number);
    if (first == 0 || first >= year_10000)
        return json_null();
    return json_string(time_format((int64_t)first * 1000).text);
}

static bool decode_message(const struct field *fields, struct slice in, json_t *object);

static json_t *decode_value(const struct field *field, const struct record *record)
{
    bool numeric =
        field->type == FIELD_BOOL || field->type == FIELD_INT32 || field->type == FIELD_INT64;
    if (record->wire != (numeric ? WIRE_VARINT : WIRE_BYTES))
        return NULL;
    switch (field->type) {
    case FIELD_BOOL:
        return json_boolean(record->number);
    case FIELD_INT32:
        return json_integer((int32_t)record->number);
    case FIELD_INT64:
        return json_integer((int64_t)record->number);
    case FIELD_STRING:
        return decode_text(record->bytes);
    case FIELD_BYTES:
        return decode_bytes(record->bytes);
    case FIELD_OBJECT: {
        json_auto_t *object = json_object();
        return decode_message(field->fields, record->bytes, object) ? take(object) : NULL;
    }
    default:
        return decode_wrapper(field->type, record->bytes);
    }
}

static bool decode_field(const struct field *field, const struct record *record, json_t *object)
{
    if (field->flags & FIELD_INLINE)
        return record->wire == WIRE_BYTES && decode_message(field->fields, record->bytes, object);
    if (field->flags & FIELD_LIST)
        return json_array_append_new(obj_ensure_array(object, field->name),
                                     decode_value(field, record)) == 0;
    if (field->flags & FIELD_MAP) {
        struct triple entry;
        if (record->wire != WIRE_BYTES || !read_triple(record->bytes, &entry))
            return false;
        json_auto_t *key = decode_text(entry.at[1].bytes);
        return json_object_set_new(obj_ensure(object, field->name), json_string_value(key),
                                   decode_value(field, &entry.at[2])) == 0;
    }
    json_auto_t *value = decode_value(field, record);
    if (value && (field->flags & FIELD_NULLABLE || !schema_is_zero(value)))
        json_object_set(object, field->name, value);
    return value != NULL;
}

static const struct field *find_tag(const struct field *fields, uint64_t tag)
{
    for (const struct field *field = fields; field->name; field++) {
        if (field->tag == tag)
            return field;
        const struct field *inner =
            field->flags & FIELD_INLINE && !field->tag ? find_tag(field->fields, tag) : NULL;
        if (inner)
            return inner;
    }
    return NULL;
}

static bool decode_message(const struct field *fields, struct slice in, json_t *object)
{
    for (struct record record; in.len;) {
        if (!read_record(&in, &record))
            return false;
        const struct field *field = find_tag(fields, record.tag);
        if (field && !decode_field(field, &record, object))
            return false;
    }
    return true;
}

static json_t *damaged(struct err *err)
{
    err_set(err, ERR_MALFORMED, "the body is not a well-formed Kubernetes protobuf message");
    return NULL;
}

json_t *protobuf_decode(struct slice body, struct err *err)
{
    const struct slice magic = SLICE("k8s\0");
    struct triple envelope, type;
    if (!slice_has_prefix(body, magic) || !read_triple(slice_skip(body, magic.len), &envelope) ||
        !read_triple(envelope.at[1].bytes, &type))
        return damaged(err);
    json_auto_t *object = json_pack("{s:o*, s:o*}", "apiVersion", decode_text(type.at[1].bytes),
                                    "kind", decode_text(type.at[2].bytes));

    const char *name = obj_str(object, "kind") ?: "";
    const struct kind *kind = kind_of(object);
    const struct field *schema = kind && !kind->custom && !kind->json_only ? kind->schema : NULL;
    if (!kind)
        schema = message_schema(name);
    if (!schema || envelope.at[3].bytes.len) {
        err_set(err, ERR_UNSUPPORTED, "this %s cannot be read as protobuf: send it as JSON", name);
        return NULL;
    }
    return decode_message(schema, envelope.at[2].bytes, object) ? take(object) : damaged(err);
}
