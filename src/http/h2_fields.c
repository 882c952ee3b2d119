/* nghttp2 has checked a block's pseudo-fields, its Content-Length and the absence of connection
 * fields (RFC 9113, section 8) before it is read here. */
#include "http/h2.h"

enum {
    PSEUDO_FIELDS = 4,
    ADDED_FIELDS = PSEUDO_FIELDS + 2,
};

/* A block holds, for each field, this and then the text. */
struct lengths {
    size_t name, value;
};

void h2_block_clear(struct h2 *h2)
{
    fifo_clear(&h2->block, h2->conn->loop);
    fifo_clear(&h2->cookies, h2->conn->loop);
    h2->block_count = h2->block_bytes = 0;
}

/* Counts the one field that the cookies become. */
static bool oversized(const struct h2 *h2)
{
    return h2->block_bytes > HTTP_MAX_HEAD_BYTES ||
           h2->block_count + (fifo_len(&h2->cookies) > 0) > HTTP_MAX_FIELDS;
}

void h2_block_add(struct h2 *h2, struct slice name, struct slice value)
{
    struct http_loop *loop = h2->conn->loop;
    h2->block_bytes += name.len + value.len + sizeof ": \r\n" - 1;
    if (oversized(h2))
        return;
    /* RFC 9113, section 8.2.3: HTTP/1 needs the crumbs joined again. */
    if (slice_eq(name, SLICE("cookie"))) {
        if (fifo_len(&h2->cookies))
            fifo_add(&h2->cookies, loop, SLICE("; "));
        fifo_add(&h2->cookies, loop, value);
        return;
    }
    struct lengths lengths = {name.len, value.len};
    fifo_add(&h2->block, loop, (struct slice){(const char *)&lengths, sizeof lengths});
    fifo_add(&h2->block, loop, name);
    fifo_add(&h2->block, loop, value);
    h2->block_count += !slice_has_prefix(name, SLICE(":"));
}

static struct http_field next_field(struct slice *block)
{
    struct lengths lengths;
    memcpy(&lengths, block->data, sizeof lengths);
    const char *text = block->data + sizeof lengths;
    *block = slice_skip(*block, sizeof lengths + lengths.name + lengths.value);
    return (struct http_field){{text, lengths.name}, {text + lengths.name, lengths.value}};
}

static void read_pseudo_field(struct http_head *head, struct http_field field)
{
    uint64_t status;
    if (slice_eq(field.name, SLICE(":method")))
        head->method = field.value;
    else if (slice_eq(field.name, SLICE(":path")))
        head->target = field.value;
    else if (slice_eq(field.name, SLICE(":authority")))
        head->authority = field.value;
    else if (slice_eq(field.name, SLICE(":status")) && slice_to_u64(field.value, 999, &status))
        head->status = (int)status;
}

const struct refusal *h2_block_read(struct h2 *h2, struct http_head *head,
                                    struct http_field fields[HTTP_MAX_FIELDS])
{
    static const struct refusal too_large = {431, "HeadTooLarge",
                                             "the head has more than 64 KiB or 256 fields"};
    static const struct refusal two_hosts = {400, "MalformedRequest", "Host and :authority differ"};
    const struct refusal *refusal = oversized(h2) ? &too_large : NULL;
    *head = (struct http_head){.version = HTTP_2, .fields.items = fields};

    for (struct slice block = fifo_slice(&h2->block); block.len;) {
        struct http_field field = next_field(&block);
        enum field_kind kind = syntax_field_kind(&field);
        if (slice_has_prefix(field.name, SLICE(":")))
            read_pseudo_field(head, field);
        else if (refusal)
            break;
        else if (syntax_passes(kind))
            fields[head->fields.count++] = field;
        else if (kind == FIELD_CONTENT_LENGTH)
            head->sized = slice_to_u64(field.value, INT64_MAX, &head->length);
        else if (kind == FIELD_HOST && head->method.len && !head->authority.len)
            head->authority = field.value;
        else if (kind == FIELD_HOST && head->method.len &&
                 !slice_eq_nocase(head->authority, field.value))
            refusal = &two_hosts;
    }
    if (!refusal && fifo_len(&h2->cookies))
        fields[head->fields.count++] =
            (struct http_field){SLICE("cookie"), fifo_slice(&h2->cookies)};
    return refusal;
}

/* nghttp2 copies the list, and puts the names in lower case. */
struct outgoing {
    nghttp2_nv *items;
    size_t count, size;
    bool has_date;
};

static struct outgoing outgoing_new(struct h2 *h2, struct http_fields fields)
{
    size_t size = (fields.count + ADDED_FIELDS) * sizeof(nghttp2_nv);
    return (struct outgoing){.items = block_new(h2->conn->loop, size), .size = size};
}

static void add(struct outgoing *list, struct slice name, struct slice value)
{
    list->items[list->count++] = (nghttp2_nv){
        .name = (uint8_t *)name.data,
        .namelen = name.len,
        .value = (uint8_t *)value.data,
        .valuelen = value.len,
    };
}

static void add_fields(struct outgoing *list, struct http_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        enum field_kind kind = syntax_field_kind(&fields.items[i]);
        list->has_date |= kind == FIELD_DATE;
        if (syntax_passes(kind))
            add(list, fields.items[i].name, slice_trim(fields.items[i].value));
    }
}

int32_t h2_submit_head(struct h2 *h2, struct http_stream *stream, const struct http_head *head,
                       const nghttp2_data_provider *body)
{
    char status[20], length[20];
    bool request = !stream->server, final = head->status >= 200;
    struct outgoing list = outgoing_new(h2, head->fields);
    if (request) {
        add(&list, SLICE(":method"), head->method);
        add(&list, SLICE(":scheme"), h2->conn->tls ? SLICE("https") : SLICE("http"));
        add(&list, SLICE(":authority"), head->authority);
        add(&list, SLICE(":path"), head->target);
    } else {
        add(&list, SLICE(":status"), syntax_number(status, (unsigned)head->status, 10));
    }
    add_fields(&list, head->fields);
    if (!request && final && !list.has_date)
        add(&list, SLICE("date"), loop_date(h2->conn->loop));
    if (head->sized && (request || (final && head->status != 204)))
        add(&list, SLICE("content-length"), syntax_number(length, head->length, 10));

    int32_t result;
    if (request)
        result = nghttp2_submit_request(h2->session, NULL, list.items, list.count, body, stream);
    else if (final)
        result = nghttp2_submit_response(h2->session, stream->id, list.items, list.count, body);
    else
        result =
            nghttp2_submit_headers(h2->session, 0, stream->id, NULL, list.items, list.count, NULL);
    block_free(h2->conn->loop, list.items, list.size);
    return result;
}

int32_t h2_submit_trailers(struct h2 *h2, int32_t id, struct http_fields trailers)
{
    struct outgoing list = outgoing_new(h2, trailers);
    add_fields(&list, trailers);
    int32_t result = nghttp2_submit_trailer(h2->session, id, list.items, list.count);
    block_free(h2->conn->loop, list.items, list.size);
    return result;
}
