#include "telemetry/metrics_server.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "http/server.h"
#include "telemetry/exposition.h"

enum {
    ANSWERS_MAX = 16,
    TURN_BYTES = 64 * 1024,
    TURN_NS = 1000000,
    STALL_MS = 30000,
};

struct metrics_server {
    uv_loop_t *loop;
    struct http_server *http;
    struct scrape_hooks hooks;
    struct scrape_names names;
    struct list answers;
    size_t answer_count;
};

struct answer {
    struct list link;
    struct metrics_server *server;
    struct http_stream *stream;
    struct scrape *scrape;
    struct delay *next_turn;
};

static void answer_free(struct answer *answer)
{
    list_remove(&answer->link);
    answer->server->answer_count--;
    http_stream_close(answer->stream);
    scrape_free(answer->scrape);
    delay_free(answer->next_turn);
    free(answer);
}

static void take_turn(void *arg)
{
    struct answer *answer = arg;
    scoped(buf_fini) struct buf piece = {0};
    int64_t until_ns = clock_mono_ns() + TURN_NS;
    bool more = true;
    while (more && piece.len < TURN_BYTES && clock_mono_ns() < until_ns)
        more = scrape_step(answer->scrape, &piece);

    bool room = !piece.len || http_stream_send(answer->stream, buf_slice(&piece));
    if (!more) {
        http_stream_end(answer->stream, (struct http_fields){0});
        answer_free(answer);
    } else if (room) {
        delay_start(answer->next_turn, 0);
    }
}

static void on_room(void *arg)
{
    struct answer *answer = arg;
    delay_start(answer->next_turn, 0);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    answer_free(arg);
}

static void start_answer(struct metrics_server *server, struct http_stream *stream)
{
    static const struct http_events events = {.on_room = on_room, .on_error = on_error};
    static const struct http_field type = {SLICE_INIT("Content-Type"),
                                           SLICE_INIT(EXPOSITION_CONTENT_TYPE)};
    struct answer *answer = xmalloc(sizeof *answer);
    *answer = (struct answer){
        .server = server,
        .stream = stream,
        .scrape = scrape_new(server->names, &server->hooks, clock_mono_ms()),
        .next_turn = delay_new(server->loop, take_turn, answer),
    };
    list_push_back(&server->answers, &answer->link);
    server->answer_count++;
    http_stream_watch(stream, &events, answer);
    http_stream_send_head(stream, &(struct http_head){.status = 200, .fields = {&type, 1}}, false);
    take_turn(answer);
}

static void refuse(struct http_stream *stream, int status, const char *sentence)
{
    static const struct http_field allow = {SLICE_INIT("Allow"), SLICE_INIT("GET, HEAD")};
    http_stream_respond(stream, status, "text/plain; charset=utf-8",
                        (struct http_fields){&allow, status == 405}, slice_of(sentence));
}

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    (void)end;
    struct metrics_server *server = arg;
    struct slice target = head->target;
    if (!slice_eq(slice_cut(&target, '?'), SLICE("/metrics")))
        refuse(stream, 404, "This port serves only /metrics.\n");
    else if (!slice_eq(head->method, SLICE("GET")) && !slice_eq(head->method, SLICE("HEAD")))
        refuse(stream, 405, "Read /metrics with GET.\n");
    else if (server->answer_count == ANSWERS_MAX)
        refuse(stream, 503, "Too many scrapes are under way; try again later.\n");
    else
        start_answer(server, stream);
}

struct metrics_server *metrics_server_new(uv_loop_t *loop, struct http_loop *http, int fd,
                                          const struct scrape_hooks *hooks, struct err *err)
{
    scoped(free_drop) struct metrics_server *server = xmalloc(sizeof *server);
    *server = (struct metrics_server){.loop = loop, .hooks = *hooks};
    list_init(&server->answers);
    const struct http_server_options options = {
        .fd = fd, .on_request = on_request, .arg = server, .stall_timeout_ms = STALL_MS};
    server->http = http_server_new(http, &options, err);
    return server->http ? take(server) : NULL;
}

void metrics_server_set_names(struct metrics_server *server, struct scrape_names names)
{
    server->names = names;
}

void metrics_server_free(struct metrics_server *server)
{
    if (!server)
        return;
    list_foreach(answer, &server->answers, struct answer, link)
        answer_free(answer);
    http_server_free(server->http);
    free(server);
}
