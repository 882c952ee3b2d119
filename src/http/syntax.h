/* syntax.h: the grammar that every HTTP version shares (RFC 9110). Private to this folder. */
#pragma once

#include "http/head.h"

/* The fields that this layer reads or writes itself. Those from FIELD_HOST on are never passed. */
enum field_kind {
    FIELD_OTHER,
    FIELD_DATE,
    FIELD_TRAILER,
    FIELD_HOST,
    FIELD_CONTENT_LENGTH,
    FIELD_TRANSFER_ENCODING,
    FIELD_CONNECTION,
    FIELD_UPGRADE,
    FIELD_TE,
    FIELD_HOP_BY_HOP,
};

/* "TE: trailers" is FIELD_OTHER, since gRPC needs it from end to end. */
enum field_kind syntax_field_kind(const struct http_field *field);

static inline bool syntax_passes(enum field_kind kind)
{
    return kind < FIELD_HOST;
}

/* How many bytes at the start of `text` may be part of a token, a field value, a request target. */
size_t syntax_token_span(struct slice text);
size_t syntax_value_span(struct slice text);
size_t syntax_target_span(struct slice text);

/* A host that is not empty, and perhaps a port. */
bool syntax_authority_valid(struct slice authority);

/* The method, and a target that is a path or the "*" of OPTIONS. */
bool syntax_request_valid(const struct http_head *head);
bool syntax_fields_valid(struct http_fields fields);

bool syntax_expects_continue(const struct http_head *request);

/* Whether a response with this status has no body, whatever its fields say. */
static inline bool syntax_bodiless(int status, bool answers_head)
{
    return answers_head || status < 200 || status == 204 || status == 304;
}

/* Writes `value` in base 10 or 16 at the end of `digits`. */
struct slice syntax_number(char digits[20], uint64_t value, unsigned base);

/* Why a message is refused. */
struct refusal {
    int status;
    const char *reason;  /* CamelCase */
    const char *message; /* in lower case */
};
