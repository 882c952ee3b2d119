#include "http/proxy.h"

#include "base/alloc.h"

struct side {
    struct http_stream *stream;
    struct side *other;
    bool ended;
};

uint64_t proxy_spliced_bytes;

static void close_both(struct side *side)
{
    http_stream_close(side->stream);
    http_stream_close(side->other->stream);
    free(MIN(side, side->other));
}

static void note_end(struct side *side)
{
    side->ended = true;
    if (side->other->ended)
        close_both(side);
}

static void on_head(void *arg, const struct http_head *head, bool end)
{
    struct side *side = arg;
    http_stream_send_head(side->other->stream, head, end);
    if (end)
        note_end(side);
}

static void on_data(void *arg, struct slice data)
{
    struct side *side = arg;
    if (!http_stream_send(side->other->stream, data))
        http_stream_pause(side->stream);
}

static void on_end(void *arg, struct http_fields trailers)
{
    struct side *side = arg;
    http_stream_end(side->other->stream, trailers);
    note_end(side);
}

static void on_room(void *arg)
{
    http_stream_resume(((struct side *)arg)->other->stream);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    close_both(arg);
}

static struct http_stream *splice_to(void *arg)
{
    return ((struct side *)arg)->other->stream;
}

static void on_spliced(void *arg, size_t count)
{
    proxy_spliced_bytes += count;
}

void proxy_request(void *arg, struct http_stream *stream, const struct http_head *head, bool end)
{
    static const struct http_events events = {on_head,  on_data,   on_end,    on_room,
                                              on_error, splice_to, on_spliced};
    struct side *sides = xcalloc(2, sizeof *sides);
    sides[0] = (struct side){stream, &sides[1], end};
    sides[1] = (struct side){http_pool_request(arg, head, end, &events, &sides[1]), &sides[0]};
    http_stream_watch(stream, &events, &sides[0]);
}
