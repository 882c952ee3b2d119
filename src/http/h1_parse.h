/* h1_parse.h: a strict parser of HTTP/1 messages (RFC 9112). No I/O and no allocation.
 *
 * Where the RFC lets a recipient choose between repairing and refusing, it refuses: two parsers
 * that repair differently are how requests get smuggled. Only the head of a response may end
 * its lines with a bare LF or repeat its Content-Length, since apps do so and it has one meaning.
 */
#pragma once

#include "http/syntax.h"

enum h1_step {
    H1_MORE, /* call again with what is left of the input, and more behind it */
    H1_HEAD,
    H1_DATA,
    H1_END,
    H1_BAD,
};

enum h1_state {
    H1_AT_HEAD,
    H1_IN_SIZED,
    H1_IN_RAW, /* until the connection closes */
    H1_AT_CHUNK,
    H1_IN_CHUNK,
    H1_AFTER_CHUNK,
    H1_AT_TRAILERS,
};

/* Start from {0}. */
struct h1_parser {
    enum h1_state state;
    uint64_t left; /* of the body or the chunk */
    size_t seen;   /* how much of an unfinished section was looked at */
};

/* What one step found. Slices point into the input. Needs no initialisation. */
struct h1_piece {
    struct http_head head;  /* H1_HEAD; with H1_END, `fields` are the trailers */
    bool keep_alive;        /* H1_HEAD */
    struct slice data;      /* H1_DATA */
    struct refusal refusal; /* H1_BAD */
    struct http_field fields[HTTP_MAX_FIELDS];
};

/* Each takes what it uses from the front of *input. After H1_HEAD the state is H1_AT_HEAD if the
 * message has no body; otherwise call h1_parse_body until H1_END. */
enum h1_step h1_parse_request(struct h1_parser *parser, struct slice *input,
                              struct h1_piece *piece);
enum h1_step h1_parse_response(struct h1_parser *parser, struct slice *input, bool answers_head,
                               struct h1_piece *piece);
enum h1_step h1_parse_body(struct h1_parser *parser, struct slice *input, struct h1_piece *piece);
