#include "transcript.h"

#include <assert.h>

#include "base/alloc.h"
#include "http/h1_parse.h"

static void print_fields(struct buf *out, struct http_fields fields)
{
    assert(syntax_fields_valid(fields));
    for (size_t i = 0; i < fields.count; i++) {
        assert(syntax_passes(syntax_field_kind(&fields.items[i])));
        buf_printf(out, " [%.*s=%.*s]", SLICE_ARG(fields.items[i].name),
                   SLICE_ARG(fields.items[i].value));
    }
}

static void print_head(struct buf *out, const struct h1_piece *piece, bool has_body)
{
    const struct http_head *head = &piece->head;
    if (head->status) {
        buf_printf(out, "%d", head->status);
    } else {
        assert(syntax_request_valid(head));
        assert(head->authority.len ? syntax_authority_valid(head->authority)
                                   : head->version == HTTP_1_0);
        buf_printf(out, "%.*s %.*s %.*s", SLICE_ARG(head->method), (int)head->authority.len,
                   head->authority.data ?: "", SLICE_ARG(head->target));
    }
    buf_add_text(out, head->version == HTTP_1_0 ? " 1.0" : " 1.1");
    print_fields(out, head->fields);
    if (head->sized)
        buf_printf(out, " len=%ju", (uintmax_t)head->length);
    if (head->upgrade.len)
        buf_printf(out, " upgrade=%.*s", SLICE_ARG(head->upgrade));
    buf_add_text(out, piece->keep_alive ? "" : " close");
    buf_add_text(out, has_body ? " {" : ";");
}

static enum h1_step print_next(struct buf *out, enum transcript_of kind, struct h1_parser *parser,
                               struct slice *input)
{
    struct h1_piece piece;
    enum h1_step step;
    if (parser->state != H1_AT_HEAD)
        step = h1_parse_body(parser, input, &piece);
    else if (kind == OF_REQUESTS)
        step = h1_parse_request(parser, input, &piece);
    else
        step = h1_parse_response(parser, input, kind == OF_RESPONSES_TO_HEAD, &piece);

    if (step == H1_HEAD) {
        print_head(out, &piece, parser->state != H1_AT_HEAD);
    } else if (step == H1_DATA) {
        for (size_t i = 0; i < piece.data.len; i++)
            buf_add_char(out, piece.data.data[i] ?: '.');
    } else if (step == H1_END) {
        buf_add_char(out, '}');
        print_fields(out, piece.head.fields);
        buf_add_char(out, ';');
    } else if (step == H1_BAD) {
        buf_printf(out, "!%d %s", piece.refusal.status, piece.refusal.message);
    }
    return step;
}

char *transcript(enum transcript_of kind, struct slice input, size_t step)
{
    struct buf out = {0};
    struct h1_parser parser = {0};
    size_t used = 0, arrived = 0;
    enum h1_step last = H1_MORE;
    while (last != H1_BAD && arrived < input.len) {
        arrived += MIN(step, input.len - arrived);
        /* An exact copy, so that the sanitizer sees any read past what has arrived. */
        scoped(free_drop) char *copy = xmalloc(arrived - used);
        struct slice rest = {memcpy(copy, input.data + used, arrived - used), arrived - used};
        do
            last = print_next(&out, kind, &parser, &rest);
        while (last != H1_MORE && last != H1_BAD);
        used = arrived - rest.len;
    }
    if (last == H1_MORE && (used < input.len || parser.state != H1_AT_HEAD))
        buf_add_text(&out, "...");
    return buf_take(&out);
}

void transcript_check(struct slice input)
{
    /* A fault may go unnoticed until its line ends, so the last line gets an end. */
    scoped(buf_fini) struct buf ended = {0};
    buf_add_slice(&ended, input);
    buf_add_char(&ended, '\n');
    for (enum transcript_of kind = OF_REQUESTS; kind <= OF_RESPONSES_TO_HEAD; kind++) {
        scoped(free_drop) char *whole = transcript(kind, buf_slice(&ended), SIZE_MAX);
        scoped(free_drop) char *split =
            transcript(kind, buf_slice(&ended), 1 + input.len % 7 + input.len / 512);
        assert(strcmp(whole, split) == 0);
    }
}
