#include "http/websocket.h"

#include <openssl/sha.h>

#include "base/encode.h"

enum {
    FINAL = 0x80,
    RESERVED = 0x70,
    OPCODE = 0x0f,
    CONTROL = 0x08,
    MASKED = 0x80,
    LENGTH = 0x7f,
    LENGTH_16 = 126,
    LENGTH_64 = 127,
    MASK_SIZE = 4,
};

/* Section 4.2.2. */
bool websocket_accept(const struct http_head *head, struct buf *accept)
{
    struct slice key = http_fields_get(head->fields, SLICE("Sec-WebSocket-Key"));
    if (!slice_eq(head->method, SLICE("GET")) ||
        !http_list_has(head->upgrade, SLICE("websocket")) ||
        !slice_eq(http_fields_get(head->fields, SLICE("Sec-WebSocket-Version")), SLICE("13")) ||
        !key.len)
        return false;
    scoped(buf_fini) struct buf text = {0};
    unsigned char digest[SHA_DIGEST_LENGTH];
    buf_printf(&text, "%.*s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", SLICE_ARG(key));
    if (!SHA1((const unsigned char *)text.data, text.len, digest))
        return false;
    base64_encode(accept, digest, sizeof digest);
    return true;
}

bool websocket_offers(const struct http_head *head, struct slice subprotocol)
{
    for (size_t i = 0; i < head->fields.count; i++)
        if (slice_eq_nocase(head->fields.items[i].name, SLICE("Sec-WebSocket-Protocol")) &&
            http_list_has(head->fields.items[i].value, subprotocol))
            return true;
    return false;
}

static size_t length_bytes(unsigned length_code)
{
    return length_code == LENGTH_64 ? 8 : length_code == LENGTH_16 ? 2 : 0;
}

void websocket_add_header(struct buf *out, enum websocket_opcode opcode, size_t size)
{
    unsigned code = size < LENGTH_16 ? size : size <= UINT16_MAX ? LENGTH_16 : LENGTH_64;
    buf_add_char(out, (char)(FINAL | opcode));
    buf_add_char(out, (char)code);
    for (size_t i = length_bytes(code); i--;)
        buf_add_char(out, (char)((uint64_t)size >> 8 * i));
}

static size_t header_size(const struct websocket_reader *reader)
{
    return reader->header_len < 2 ? 2 : 2 + length_bytes(reader->header[1] & LENGTH) + MASK_SIZE;
}

/* Sections 5.2, 5.4 and 5.5. */
static bool starts_well(const struct websocket_reader *reader)
{
    unsigned first = reader->header[0], second = reader->header[1], opcode = first & OPCODE;
    if (first & RESERVED || !(second & MASKED))
        return false;
    if (opcode & CONTROL)
        return opcode <= WEBSOCKET_PONG && first & FINAL &&
               (second & LENGTH) <= WEBSOCKET_CONTROL_MAX;
    return opcode <= WEBSOCKET_BINARY && reader->in_message == (opcode == WEBSOCKET_CONTINUATION);
}

static bool read_header(struct websocket_reader *reader, struct slice *in)
{
    while (reader->header_len < header_size(reader)) {
        if (!in->len)
            return true;
        reader->header[reader->header_len++] = in->data[0];
        *in = slice_skip(*in, 1);
        if (reader->header_len == 2 && !starts_well(reader))
            return false;
    }
    size_t count = length_bytes(reader->header[1] & LENGTH);
    reader->size = count ? 0 : reader->header[1] & LENGTH;
    for (size_t i = 0; i < count; i++)
        reader->size = reader->size << 8 | reader->header[2 + i];
    reader->seen = 0;
    reader->in_payload = true;
    return reader->size <= INT64_MAX;
}

static void unmask(struct websocket_reader *reader, struct slice *in, size_t size, char *out)
{
    const unsigned char *mask = reader->header + reader->header_len - MASK_SIZE;
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(in->data[i] ^ mask[reader->seen++ % MASK_SIZE]);
    *in = slice_skip(*in, size);
    if (reader->seen == reader->size) {
        reader->in_payload = false;
        reader->header_len = 0;
    }
}

enum websocket_event websocket_read(struct websocket_reader *reader, struct slice *in,
                                    struct buf *payload)
{
    buf_truncate(payload, 0);
    if (!reader->in_payload && !read_header(reader, in))
        return WEBSOCKET_MALFORMED;
    if (!reader->in_payload)
        return WEBSOCKET_NOTHING;

    unsigned opcode = reader->header[0] & OPCODE;
    size_t size = MIN(in->len, reader->size - reader->seen);
    if (!(opcode & CONTROL)) {
        unmask(reader, in, size, buf_reserve(payload, size));
        buf_commit(payload, size);
        reader->in_message = reader->in_payload || !(reader->header[0] & FINAL);
        return reader->in_message ? WEBSOCKET_PART : WEBSOCKET_LAST_PART;
    }
    unmask(reader, in, size, reader->control + reader->seen);
    if (reader->in_payload || opcode == WEBSOCKET_PONG)
        return WEBSOCKET_NOTHING;
    buf_add(payload, reader->control, reader->size);
    return opcode == WEBSOCKET_PING ? WEBSOCKET_PINGED : WEBSOCKET_CLOSED;
}
