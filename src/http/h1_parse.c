/* A head is parsed from its start whenever a new line of it has arrived, so the usual head that
 * comes in one read takes one pass, and one that trickles in costs at most a pass for each line. */
#include "http/h1_parse.h"

#include "base/encode.h"

enum {
    MAX_CHUNK_LINE = 4096,
    MAX_CONNECTION_OPTIONS = 16,
};

/* What a head says about its own connection. */
struct framing {
    struct slice coding, options[MAX_CONNECTION_OPTIONS];
    size_t option_count;
    bool has_host, close, keep_alive, upgrade;
};

/* Reading a section: `rest` shrinks, and a step that returns false has set `stop`. */
struct reader {
    struct slice rest;
    struct h1_piece *piece;
    enum h1_step stop;
    bool lenient; /* for the head of a response */
};

static bool refuse(struct reader *r, int status, const char *reason, const char *message)
{
    r->piece->refusal = (struct refusal){status, reason, message};
    r->stop = H1_BAD;
    return false;
}

static bool malformed(struct reader *r, const char *message)
{
    return refuse(r, 400, "MalformedRequest", message);
}

static bool starved(struct reader *r)
{
    r->stop = H1_MORE;
    return false;
}

static struct slice advance(struct reader *r, size_t count)
{
    struct slice taken = {r->rest.data, count};
    r->rest = slice_skip(r->rest, count);
    return taken;
}

static inline bool expect(struct reader *r, struct slice text, const char *message)
{
    if (slice_has_prefix(r->rest, text)) {
        advance(r, text.len);
        return true;
    }
    return slice_has_prefix(text, r->rest) ? starved(r) : malformed(r, message);
}

static inline bool expect_line_end(struct reader *r, const char *message)
{
    if (r->lenient && slice_has_prefix(r->rest, SLICE("\n")))
        return expect(r, SLICE("\n"), message);
    if (r->rest.len && (r->rest.data[0] == '\r' || r->rest.data[0] == '\n'))
        message = "a line must end with CR LF, and neither may stand alone";
    return expect(r, SLICE("\r\n"), message);
}

static bool read_digit(struct reader *r, int *digit, const char *message)
{
    if (r->rest.len == 0)
        return starved(r);
    *digit = advance(r, 1).data[0] - '0';
    return (*digit >= 0 && *digit <= 9) || malformed(r, message);
}

static bool read_version(struct reader *r)
{
    const char *message = "the first line has no valid HTTP version";
    int major = 0, minor = 0;
    if (!expect(r, SLICE("HTTP/"), message) || !read_digit(r, &major, message) ||
        !expect(r, SLICE("."), message) || !read_digit(r, &minor, message))
        return false;
    if (major != 1)
        return refuse(r, 505, "UnsupportedVersion", "this HTTP version is not supported");
    r->piece->head.version = minor ? HTTP_1_1 : HTTP_1_0;
    return true;
}

static bool read_request_line(struct reader *r)
{
    const char *message = "the first line must be a method, a target and a version";
    struct http_head *head = &r->piece->head;
    head->method = advance(r, syntax_token_span(r->rest));
    if (!expect(r, SLICE(" "), message))
        return false;
    head->target = advance(r, syntax_target_span(r->rest));
    if (!expect(r, SLICE(" "), message))
        return false;
    if (head->method.len == 0 || head->target.len == 0)
        return malformed(r, message);
    return read_version(r) && expect_line_end(r, message);
}

static bool read_status_line(struct reader *r)
{
    const char *message = "the first line must be a version, a status and a reason";
    if (!read_version(r) || !expect(r, SLICE(" "), message))
        return false;
    int status = 0;
    for (int i = 0, digit = 0; i < 3; i++) {
        if (!read_digit(r, &digit, message))
            return false;
        status = status * 10 + digit;
    }
    if (status < 100)
        return malformed(r, message);
    r->piece->head.status = status;
    if (slice_has_prefix(r->rest, SLICE(" ")))
        advance(r, syntax_value_span(r->rest));
    return expect_line_end(r, message);
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool read_field(struct reader *r, struct http_field *field)
{
    if (is_blank(r->rest.data[0]))
        return malformed(r, "a field line must not start with white space");
    field->name = advance(r, syntax_token_span(r->rest));
    if (field->name.len == 0)
        return malformed(r, "a field has no valid name");
    if (!expect(r, SLICE(":"), "a field name must be a token, directly followed by a colon"))
        return false;
    while (r->rest.len && is_blank(r->rest.data[0]))
        advance(r, 1);
    field->value = advance(r, syntax_value_span(r->rest));
    while (field->value.len && is_blank(field->value.data[field->value.len - 1]))
        field->value.len--;
    return expect_line_end(r, "a field value has a control character");
}

/* Up to and with the empty line. */
static bool read_fields(struct reader *r)
{
    struct h1_piece *piece = r->piece;
    size_t count = 0;
    while (r->rest.len && r->rest.data[0] != '\r' && r->rest.data[0] != '\n') {
        if (count == HTTP_MAX_FIELDS)
            return refuse(r, 431, "HeadTooLarge", "there are more than 256 fields");
        if (!read_field(r, &piece->fields[count++]))
            return false;
    }
    piece->head.fields = (struct http_fields){piece->fields, count};
    return expect_line_end(r, "");
}

/* Reads a first line, if there is one, and the fields. */
static bool read_section(struct reader *r, struct h1_parser *parser, struct slice *input,
                         bool (*read_first_line)(struct reader *))
{
    bool full = input->len >= HTTP_MAX_HEAD_BYTES;
    r->rest = (struct slice){input->data, MIN(input->len, HTTP_MAX_HEAD_BYTES)};
    size_t offered = r->rest.len, seen = parser->seen;
    parser->seen = offered;
    if (seen && !full && !memchr(input->data + seen, '\n', offered - seen))
        return starved(r);

    r->piece->head = (struct http_head){0};
    bool has_line = !read_first_line || read_first_line(r);
    if (has_line && read_fields(r)) {
        *input = slice_skip(*input, offered - r->rest.len);
        parser->seen = 0;
        return true;
    }
    if (r->stop != H1_MORE || !full)
        return false;
    return has_line ? refuse(r, 431, "HeadTooLarge", "the head is larger than 64 KiB")
                    : refuse(r, 414, "HeadTooLarge", "the first line is longer than 64 KiB");
}

static bool note_connection(struct reader *r, struct framing *framing, struct slice list)
{
    while (list.len) {
        struct slice option = slice_trim(slice_cut(&list, ','));
        if (slice_eq_nocase(option, SLICE("keep-alive")))
            framing->keep_alive = true;
        else if (slice_eq_nocase(option, SLICE("close")))
            framing->close = true;
        else if (slice_eq_nocase(option, SLICE("upgrade")))
            framing->upgrade = true;
        else if (framing->option_count == MAX_CONNECTION_OPTIONS)
            return malformed(r, "Connection names too many fields");
        else if (!slice_eq_nocase(option, SLICE("te")))
            framing->options[framing->option_count++] = option;
    }
    return true;
}

static bool note_length(struct reader *r, struct slice value)
{
    struct http_head *head = &r->piece->head;
    uint64_t length = 0;
    if (!slice_to_u64(value, INT64_MAX, &length))
        return malformed(r, "Content-Length must be one decimal number");
    if (head->sized && !(r->lenient && length == head->length))
        return malformed(r, "there is more than one Content-Length");
    head->sized = true;
    head->length = length;
    return true;
}

static bool note_field(struct reader *r, struct framing *framing, enum field_kind kind,
                       struct slice value)
{
    struct http_head *head = &r->piece->head;
    switch (kind) {
    case FIELD_HOST:
        if (framing->has_host)
            return malformed(r, "there is more than one Host");
        framing->has_host = true;
        head->authority = value;
        return true;
    case FIELD_CONTENT_LENGTH:
        return note_length(r, value);
    case FIELD_TRANSFER_ENCODING:
        if (framing->coding.data)
            return malformed(r, "there is more than one Transfer-Encoding");
        framing->coding = value;
        return true;
    case FIELD_UPGRADE:
        head->upgrade = value;
        return true;
    case FIELD_CONNECTION:
        return note_connection(r, framing, value);
    default:
        return true;
    }
}

static void drop_named(struct h1_piece *piece, struct slice name)
{
    size_t kept = 0;
    for (size_t i = 0; i < piece->head.fields.count; i++)
        if (!slice_eq_nocase(piece->fields[i].name, name))
            piece->fields[kept++] = piece->fields[i];
    piece->head.fields.count = kept;
}

/* RFC 9112, sections 6.1 and 6.3. */
static bool check_coding(struct reader *r, struct slice coding)
{
    if (r->piece->head.sized)
        return malformed(r, "there is both a Content-Length and a Transfer-Encoding");
    if (r->piece->head.version == HTTP_1_0)
        return malformed(r, "HTTP/1.0 has no Transfer-Encoding");
    return slice_eq_nocase(coding, SLICE("chunked")) ||
           malformed(r, "Transfer-Encoding must be chunked and nothing else");
}

/* Moves what concerns the connection out of the fields. */
static bool read_framing(struct reader *r, struct framing *framing)
{
    struct h1_piece *piece = r->piece;
    framing->coding = (struct slice){0};
    framing->option_count = 0;
    framing->has_host = framing->close = framing->keep_alive = framing->upgrade = false;

    size_t kept = 0;
    for (size_t i = 0; i < piece->head.fields.count; i++) {
        struct http_field field = piece->fields[i];
        enum field_kind kind = syntax_field_kind(&field);
        if (kind == FIELD_TE && http_list_has(field.value, SLICE("trailers")))
            piece->fields[kept++] = (struct http_field){field.name, SLICE("trailers")};
        else if (syntax_passes(kind))
            piece->fields[kept++] = field;
        else if (!note_field(r, framing, kind, field.value))
            return false;
    }
    piece->head.fields.count = kept;
    for (size_t i = 0; i < framing->option_count; i++)
        drop_named(piece, framing->options[i]);
    piece->keep_alive = !framing->close && (piece->head.version == HTTP_1_1 || framing->keep_alive);
    return !framing->coding.data || check_coding(r, framing->coding);
}

/* A target that is a whole URL overrides Host (RFC 9112, section 3.2.2). */
static bool read_absolute_target(struct reader *r)
{
    struct http_head *head = &r->piece->head;
    struct slice rest = head->target, scheme = slice_cut(&rest, ':');
    if (!(slice_eq_nocase(scheme, SLICE("http")) || slice_eq_nocase(scheme, SLICE("https"))) ||
        !slice_has_prefix(rest, SLICE("//")))
        return malformed(r, "the target must be a path or an HTTP URL");
    rest = slice_skip(rest, 2);
    const char *path = memchr(rest.data, '/', rest.len);
    head->authority = (struct slice){rest.data, path ? (size_t)(path - rest.data) : rest.len};
    head->target = path ? slice_skip(rest, head->authority.len) : SLICE("/");
    return syntax_authority_valid(head->authority) || malformed(r, "the target has no valid host");
}

static bool check_request(struct reader *r, const struct framing *framing)
{
    struct http_head *head = &r->piece->head;
    if (!framing->has_host && head->version == HTTP_1_1)
        return malformed(r, "HTTP/1.1 needs a Host field");
    if (framing->has_host && !syntax_authority_valid(head->authority))
        return malformed(r, "Host must be a name or an address, and perhaps a port");
    if (slice_eq(head->method, SLICE("CONNECT")))
        return refuse(r, 501, "UnsupportedMethod", "CONNECT is not supported");
    return head->target.data[0] == '/' || syntax_request_valid(head) || read_absolute_target(r);
}

static void start_body(struct h1_parser *parser, const struct http_head *head,
                       const struct framing *framing)
{
    parser->left = head->length;
    parser->state = framing->coding.data ? H1_AT_CHUNK : head->length ? H1_IN_SIZED : H1_AT_HEAD;
}

enum h1_step h1_parse_request(struct h1_parser *parser, struct slice *input, struct h1_piece *piece)
{
    struct reader r = {.piece = piece};
    struct framing framing;
    if (!read_section(&r, parser, input, read_request_line) || !read_framing(&r, &framing) ||
        !check_request(&r, &framing))
        return r.stop;

    struct http_head *head = &piece->head;
    start_body(parser, head, &framing);
    if (!framing.upgrade || parser->state != H1_AT_HEAD || head->version == HTTP_1_0 ||
        http_list_has(head->upgrade, SLICE("h2c")))
        head->upgrade = (struct slice){0};
    return H1_HEAD;
}

enum h1_step h1_parse_response(struct h1_parser *parser, struct slice *input, bool answers_head,
                               struct h1_piece *piece)
{
    struct reader r = {.piece = piece, .lenient = true};
    struct framing framing;
    if (!read_section(&r, parser, input, read_status_line) || !read_framing(&r, &framing))
        return r.stop;

    struct http_head *head = &piece->head;
    head->authority = (struct slice){0};
    if (head->status != 101)
        head->upgrade = (struct slice){0};
    if (syntax_bodiless(head->status, false) && head->status != 304) {
        head->sized = false;
        head->length = 0;
    }

    bool bodiless = syntax_bodiless(head->status, answers_head);
    if (head->status == 101 || (!bodiless && !head->sized && !framing.coding.data)) {
        parser->state = H1_IN_RAW;
        piece->keep_alive = false;
    } else if (!bodiless) {
        start_body(parser, head, &framing);
    }
    return H1_HEAD;
}

static bool read_chunk_line(struct reader *r, uint64_t *size)
{
    const char *message = "a chunk must start with its size in hexadecimal";
    size_t digits = 0;
    for (*size = 0; r->rest.len && hex_digit(r->rest.data[0]) >= 0; digits++) {
        if (*size > INT64_MAX / 16)
            return malformed(r, "a chunk is too large");
        *size = *size * 16 + (unsigned)hex_digit(advance(r, 1).data[0]);
    }
    if (r->rest.len == 0)
        return starved(r);
    if (digits == 0)
        return malformed(r, message);
    if (is_blank(r->rest.data[0]) || r->rest.data[0] == ';') {
        while (r->rest.len && is_blank(r->rest.data[0]))
            advance(r, 1);
        if (!expect(r, SLICE(";"), message))
            return false;
        advance(r, syntax_value_span(r->rest));
    }
    return expect_line_end(r, message);
}

static bool start_chunk(struct reader *r, struct h1_parser *parser, struct slice *input)
{
    size_t offered = MIN(input->len, MAX_CHUNK_LINE);
    r->rest = (struct slice){input->data, offered};
    if (!read_chunk_line(r, &parser->left)) {
        if (r->stop == H1_MORE && offered == MAX_CHUNK_LINE)
            malformed(r, "the first line of a chunk is longer than 4 KiB");
        return false;
    }
    *input = slice_skip(*input, offered - r->rest.len);
    parser->state = parser->left ? H1_IN_CHUNK : H1_AT_TRAILERS;
    return true;
}

static bool end_chunk(struct reader *r, struct h1_parser *parser, struct slice *input)
{
    r->rest = *input;
    if (!expect_line_end(r, "a chunk is longer than its size says"))
        return false;
    *input = r->rest;
    parser->state = H1_AT_CHUNK;
    return true;
}

static enum h1_step read_trailers(struct reader *r, struct h1_parser *parser, struct slice *input)
{
    if (!read_section(r, parser, input, NULL))
        return r->stop;
    struct h1_piece *piece = r->piece;
    size_t kept = 0;
    for (size_t i = 0; i < piece->head.fields.count; i++)
        if (syntax_passes(syntax_field_kind(&piece->fields[i])))
            piece->fields[kept++] = piece->fields[i];
    piece->head.fields.count = kept;
    parser->state = H1_AT_HEAD;
    return H1_END;
}

enum h1_step h1_parse_body(struct h1_parser *parser, struct slice *input, struct h1_piece *piece)
{
    struct reader r = {.piece = piece};
    if (parser->state == H1_IN_SIZED && parser->left == 0) {
        piece->head.fields = (struct http_fields){0};
        parser->state = H1_AT_HEAD;
        return H1_END;
    }
    if (parser->state == H1_AFTER_CHUNK && !end_chunk(&r, parser, input))
        return r.stop;
    if (parser->state == H1_AT_CHUNK && !start_chunk(&r, parser, input))
        return r.stop;
    if (parser->state == H1_AT_TRAILERS)
        return read_trailers(&r, parser, input);
    if (input->len == 0)
        return H1_MORE;

    piece->data = *input;
    if (parser->state != H1_IN_RAW) {
        piece->data.len = MIN(input->len, parser->left);
        parser->left -= piece->data.len;
    }
    *input = slice_skip(*input, piece->data.len);
    if (parser->state == H1_IN_CHUNK && parser->left == 0)
        parser->state = H1_AFTER_CHUNK;
    return H1_DATA;
}
