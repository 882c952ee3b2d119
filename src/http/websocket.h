/* websocket.h: the server's side of RFC 6455, without extensions. No I/O. */
#pragma once

#include "base/buf.h"
#include "http/head.h"

enum websocket_opcode {
    WEBSOCKET_CONTINUATION = 0,
    WEBSOCKET_TEXT = 1,
    WEBSOCKET_BINARY = 2,
    WEBSOCKET_CLOSE = 8,
    WEBSOCKET_PING = 9,
    WEBSOCKET_PONG = 10,
};

enum {
    WEBSOCKET_HEADER_MAX = 14,
    WEBSOCKET_CONTROL_MAX = 125,
};

/* Whether the request is an opening handshake. If so, appends the value of Sec-WebSocket-Accept. */
bool websocket_accept(const struct http_head *head, struct buf *accept);
bool websocket_offers(const struct http_head *head, struct slice subprotocol);

/* Appends the header of a final frame with `size` bytes. */
void websocket_add_header(struct buf *out, enum websocket_opcode opcode, size_t size);

/* Reads a client's frames as they come, so a message of any size takes no memory. Start from {0}.
 */
struct websocket_reader {
    unsigned char header[WEBSOCKET_HEADER_MAX];
    size_t header_len;
    uint64_t size, seen; /* of the frame's payload */
    bool in_payload, in_message;
    char control[WEBSOCKET_CONTROL_MAX];
};

enum websocket_event {
    WEBSOCKET_NOTHING,
    WEBSOCKET_PART,      /* of a text or binary message */
    WEBSOCKET_LAST_PART, /* may be empty */
    WEBSOCKET_PINGED,
    WEBSOCKET_CLOSED,
    WEBSOCKET_MALFORMED,
};

/* Consumes some of *in, which must not be empty, and replaces `payload` with the event's bytes. */
enum websocket_event websocket_read(struct websocket_reader *reader, struct slice *in,
                                    struct buf *payload);
