#include "http/h1.h"

#include "base/alloc.h"
#include "http/splice.h"

enum {
    /* More than a head takes beside its variable text: the status text, Date, the framing. */
    HEAD_OVERHEAD = 256,
    CHUNK_OVERHEAD = 24,
};

struct h1 *h1_start(struct conn *conn, const struct conn_ops *ops)
{
    conn->ops = ops;
    return conn->protocol = xcalloc(1, sizeof(struct h1));
}

void h1_free(struct conn *conn)
{
    free(conn->protocol);
}

void h1_drained(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    if (h1->stream)
        stream_got_room(h1->stream);
}

bool h1_sends_length(const struct http_head *head, bool end)
{
    return head->sized && (end || !http_fields_get(head->fields, SLICE("trailer")).data);
}

static inline char *put_field(char *at, struct slice name, struct slice value)
{
    at = put_slice(put_slice(at, name), SLICE(": "));
    return put_slice(put_slice(at, value), SLICE("\r\n"));
}

static size_t fields_size(struct http_fields fields)
{
    size_t size = 0;
    for (size_t i = 0; i < fields.count; i++)
        size += fields.items[i].name.len + fields.items[i].value.len + 4;
    return size;
}

static char *put_fields(char *at, struct http_fields fields, bool *has_date)
{
    for (size_t i = 0; i < fields.count; i++) {
        enum field_kind kind = syntax_field_kind(&fields.items[i]);
        *has_date |= kind == FIELD_DATE;
        if (syntax_passes(kind))
            at = put_field(at, fields.items[i].name, fields.items[i].value);
    }
    return at;
}

static char *put_request_line(char *at, const struct http_head *head)
{
    at = put_slice(put_slice(at, head->method), SLICE(" "));
    at = put_slice(put_slice(at, head->target), SLICE(" HTTP/1.1\r\n"));
    return put_field(at, SLICE("Host"), head->authority);
}

static char *put_status_line(char *at, int status)
{
    char digits[20];
    at = put_slice(put_slice(at, SLICE("HTTP/1.1 ")), syntax_number(digits, (unsigned)status, 10));
    at = put_slice(put_slice(at, SLICE(" ")), slice_of(http_status_text(status)));
    return put_slice(at, SLICE("\r\n"));
}

void h1_write_head(struct conn *conn, const struct http_head *head, struct h1_framing framing)
{
    char *at =
        fifo_reserve(&conn->out, conn->loop,
                     HEAD_OVERHEAD + head->method.len + head->target.len + head->authority.len +
                         head->upgrade.len + fields_size(head->fields));
    at = conn->client ? put_request_line(at, head) : put_status_line(at, head->status);

    bool has_date = false;
    char digits[20];
    at = put_fields(at, head->fields, &has_date);
    if (!conn->client && head->status >= 200 && !has_date)
        at = put_field(at, SLICE("Date"), loop_date(conn->loop));
    if (framing.sized)
        at = put_field(at, SLICE("Content-Length"), syntax_number(digits, framing.length, 10));
    if (framing.chunked)
        at = put_field(at, SLICE("Transfer-Encoding"), SLICE("chunked"));
    if (head->upgrade.len && (conn->client || head->status == 101)) {
        at = put_field(at, SLICE("Upgrade"), head->upgrade);
        framing.connection = SLICE("Upgrade");
    }
    if (framing.connection.len)
        at = put_field(at, SLICE("Connection"), framing.connection);
    fifo_commit(&conn->out, put_slice(at, SLICE("\r\n")));

    ((struct h1 *)conn->protocol)->chunked = framing.chunked;
    conn_flush(conn);
}

void h1_write_end(struct conn *conn, struct http_fields trailers)
{
    if (!((struct h1 *)conn->protocol)->chunked)
        return;
    bool has_date = false;
    char *at = fifo_reserve(&conn->out, conn->loop, CHUNK_OVERHEAD + fields_size(trailers));
    at = put_fields(put_slice(at, SLICE("0\r\n")), trailers, &has_date);
    fifo_commit(&conn->out, put_slice(at, SLICE("\r\n")));
    conn_flush(conn);
}

void h1_send(struct http_stream *stream, struct slice data)
{
    struct conn *conn = stream->conn;
    if (!((struct h1 *)conn->protocol)->chunked) {
        conn_write(conn, data);
        return;
    }
    char digits[20];
    char *at = fifo_reserve(&conn->out, conn->loop, CHUNK_OVERHEAD + data.len);
    at = put_slice(put_slice(at, syntax_number(digits, data.len, 16)), SLICE("\r\n"));
    fifo_commit(&conn->out, put_slice(put_slice(at, data), SLICE("\r\n")));
    conn_flush(conn);
}

size_t h1_splice_output(struct http_stream *stream, struct conn *from, uint64_t most)
{
    struct conn *conn = stream->conn;
    return ((struct h1 *)conn->protocol)->chunked ? 0 : splice_between(from, conn, most);
}

bool h1_splice_input(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    if (!h1->stream || h1->parser.state != H1_IN_SIZED || h1->parser.left < SPLICE_MIN_BYTES)
        return false;
    size_t count = stream_splice(h1->stream, h1->parser.left);
    if (count == 0)
        return false;
    h1->parser.left -= count;
    h1->awaits_continue = false;
    stream_got_spliced(h1->stream, count);
    if (h1->parser.left == 0 && conn_alive(conn))
        conn->ops->input(conn, SLICE("")); /* which finds the body's end */
    return true;
}

size_t h1_backlog(const struct http_stream *stream)
{
    return conn_backlog(stream->conn);
}

void h1_consumed(struct http_stream *stream, size_t count)
{
    (void)count;
    conn_pause(stream->conn, false);
}

size_t h1_read(struct conn *conn, struct slice input,
               bool (*read_piece)(struct conn *, struct slice *, struct h1_piece *))
{
    struct h1 *h1 = conn->protocol;
    struct h1_piece piece;
    struct slice rest = input;
    bool more = true;
    while (more && conn_alive(conn))
        more = read_piece(conn, &rest, &piece);
    if (conn_alive(conn))
        conn_pause(conn, rest.len >= HTTP_MAX_HEAD_BYTES ||
                             (h1->stream && fifo_len(&h1->stream->held) >= HIGH_WATER));
    return input.len - rest.len;
}

void h1_detach(struct conn *conn)
{
    struct h1 *h1 = conn->protocol;
    stream_detach(take(h1->stream));
    conn_pause(conn, false);
}

static void close_tunnel_if_over(struct conn *conn)
{
    struct http_stream *stream = ((struct h1 *)conn->protocol)->stream;
    if (!stream || !stream->in_ended || !stream->out_ended)
        return;
    h1_detach(conn);
    conn_finish(conn, CONN_CLOSE);
}

void h1_tunnel_eof(struct conn *conn)
{
    stream_got_end(((struct h1 *)conn->protocol)->stream, (struct http_fields){0});
    close_tunnel_if_over(conn);
}

void h1_tunnel_end(struct conn *conn)
{
    conn_shutdown(conn);
    close_tunnel_if_over(conn);
}
