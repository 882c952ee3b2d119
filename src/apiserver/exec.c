/* exec.c: pods/NAME/exec, over a WebSocket in which each message starts with its channel.
 *
 * Each direction reads only while the other end takes what was read. A command that cannot start is
 * reported inside the WebSocket: after a refused handshake kubectl tries SPDY, and shows only how
 * that went. */
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "apiserver/apiserver.h"
#include "apiserver/status.h"
#include "apiserver/verbs.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "base/fd_watch.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "http/websocket.h"

enum channel {
    CHANNEL_STDIN,
    CHANNEL_STDOUT,
    CHANNEL_STDERR,
    CHANNEL_STATUS,
    CHANNEL_RESIZE,
    CHANNEL_CLOSE = 255, /* new in v5; the message names the channel that ends */
    CHANNEL_NONE,
};

enum {
    READ_BYTES = 32 * 1024,
    NOTE_BYTES_MAX = 256,
    INPUT_AHEAD_BYTES = 64 * 1024,
    LAST_OUTPUT_BYTES = 1024 * 1024, /* the most that a pipe holds */
    PONG_EVERY_MS = 1000,
};

struct session {
    struct api_request *request;
    void *starting;
    struct fd_watch *streams[COMMAND_STREAMS]; /* NULL before the start, and after their end */
    bool full;                                 /* the client has enough to read */

    struct websocket_reader reader;
    enum channel channel; /* of the message that is arriving */
    struct buf note;      /* that message, unless it is input */
    struct buf input;     /* what the command has not taken yet */
    bool input_ended;
    struct winsize size;
    struct delay *pong;

    int exit_code;      /* negative while it runs */
    size_t last_output; /* read since then: its children may write for ever */
};

static void session_free(void *state)
{
    struct session *s = state;
    if (s->starting)
        s->request->options->exec.cancel(s->starting);
    for (int i = 0; i < COMMAND_STREAMS; i++)
        fd_watch_close(s->streams[i]);
    delay_free(s->pong);
    buf_fini(&s->note);
    buf_fini(&s->input);
    free(s);
}

static void send_frame(struct session *s, enum websocket_opcode opcode, enum channel channel,
                       struct slice data)
{
    scoped(buf_fini) struct buf head = {0};
    websocket_add_header(&head, opcode, data.len + (channel != CHANNEL_NONE));
    if (channel != CHANNEL_NONE)
        buf_add_char(&head, (char)channel);
    s->full |= !http_stream_send(s->request->stream, buf_slice(&head));
    if (data.len)
        s->full |= !http_stream_send(s->request->stream, data);
}

/* These end the session. The codes are those of RFC 6455, section 7.4.1. */
static void close_with(struct session *s, uint16_t code)
{
    const char bytes[] = {(char)(code >> 8), (char)code};
    send_frame(s, WEBSOCKET_CLOSE, CHANNEL_NONE, (struct slice){bytes, sizeof bytes});
    api_end_stream(s->request);
}

/* Takes `status`. */
static void end_with(struct session *s, json_t *status)
{
    scoped(free_drop) char *text = obj_dump(status);
    json_decref(status);
    send_frame(s, WEBSOCKET_BINARY, CHANNEL_STATUS, slice_of(text));
    close_with(s, 1000);
}

static json_t *status_of_exit(int code)
{
    if (code == 0)
        return json_pack("{s:{}, s:s}", "metadata", "status", "Success");
    return json_pack("{s:{}, s:s, s:s, s:o, s:{s:[{s:s, s:o}]}}", "metadata", "status", "Failure",
                     "reason", "NonZeroExitCode", "message",
                     json_sprintf("command terminated with exit code %d", code), "details",
                     "causes", "reason", "ExitCode", "message", json_sprintf("%d", code));
}

/* From the command to the client */

static void read_output(struct session *s, enum command_stream which)
{
    char bytes[READ_BYTES];
    bool errors = which == COMMAND_ERRORS, exited = s->exit_code >= 0;
    ssize_t size = read(fd_watch_fd(s->streams[which]), bytes, sizeof bytes);
    if (size > 0 && api_query_on(s->request, errors ? "stderr" : "stdout"))
        send_frame(s, WEBSOCKET_BINARY, errors ? CHANNEL_STDERR : CHANNEL_STDOUT,
                   (struct slice){bytes, size});
    if (size > 0 && exited)
        s->last_output += size;
    bool ended = size == 0 || (size < 0 && (exited || errno != EAGAIN));
    if (ended || s->last_output > (size_t)2 * LAST_OUTPUT_BYTES)
        fd_watch_close(take(s->streams[which]));
}

static bool has_output(const struct session *s)
{
    return s->streams[COMMAND_OUTPUT] || s->streams[COMMAND_ERRORS];
}

/* After the exit it reads all that is left, and ends the session. */
static void pump_output(void *arg)
{
    struct session *s = arg;
    const enum command_stream outputs[] = {COMMAND_OUTPUT, COMMAND_ERRORS};
    while (!s->full && has_output(s)) {
        for (size_t i = 0; i < countof(outputs); i++)
            if (s->streams[outputs[i]])
                read_output(s, outputs[i]);
        if (s->exit_code < 0)
            break;
    }
    for (size_t i = 0; i < countof(outputs); i++)
        if (s->streams[outputs[i]])
            fd_watch_want(s->streams[outputs[i]], s->full ? 0 : UV_READABLE);
    if (!has_output(s) && s->exit_code >= 0)
        end_with(s, status_of_exit(s->exit_code));
}

static void on_room(void *arg)
{
    struct session *s = arg;
    s->full = false;
    pump_output(s);
}

static void on_exit_code(void *arg)
{
    struct session *s = arg;
    unsigned char code;
    ssize_t size = read(fd_watch_fd(s->streams[COMMAND_EXIT]), &code, 1);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0) {
        end_with(s, status_failure(500, "InternalError", "the keeper is gone"));
        return;
    }
    fd_watch_close(take(s->streams[COMMAND_EXIT]));
    s->exit_code = code;
    pump_output(s);
}

/* From the client to the command */

/* While input waits, the client's pings and its leaving wait behind it. Pongs keep kubectl from
 * giving up, and fail if it has left. */
static void on_pong_due(void *arg)
{
    struct session *s = arg;
    if (http_stream_failed(s->request->stream)) {
        api_close(s->request);
        return;
    }
    if (!s->full)
        send_frame(s, WEBSOCKET_PONG, CHANNEL_NONE, SLICE(""));
    delay_start(s->pong, PONG_EVERY_MS);
}

static void pump_input(void *arg)
{
    struct session *s = arg;
    struct fd_watch *to = s->streams[COMMAND_INPUT];
    ssize_t size = to && s->input.len ? write(fd_watch_fd(to), s->input.data, s->input.len) : 0;
    if (size > 0) {
        buf_consume(&s->input, size);
    } else if (size < 0 && errno != EAGAIN) {
        s->input_ended = true;
        buf_fini(&s->input);
    }
    if (to && s->input_ended && !s->input.len)
        fd_watch_close(take(s->streams[COMMAND_INPUT]));
    else if (to)
        fd_watch_want(to, s->input.len ? UV_WRITABLE : 0);

    if (s->input.len < INPUT_AHEAD_BYTES) {
        http_stream_resume(s->request->stream);
        delay_stop(s->pong);
    } else if (!delay_armed(s->pong)) {
        http_stream_pause(s->request->stream);
        delay_start(s->pong, PONG_EVERY_MS);
    }
}

/* Does nothing to a pipe. */
static void resize(const struct session *s)
{
    if (s->streams[COMMAND_OUTPUT] && (s->size.ws_col || s->size.ws_row))
        ioctl(fd_watch_fd(s->streams[COMMAND_OUTPUT]), TIOCSWINSZ, &s->size);
}

static void end_message(struct session *s)
{
    if (s->channel == CHANNEL_CLOSE && s->note.len == 1 && s->note.data[0] == CHANNEL_STDIN) {
        s->input_ended = true;
    } else if (s->channel == CHANNEL_RESIZE) {
        json_auto_t *size = json_loadb(buf_slice(&s->note).data, s->note.len, 0, NULL);
        s->size = (struct winsize){.ws_col = obj_int(size, "Width", 0),
                                   .ws_row = obj_int(size, "Height", 0)};
        resize(s);
    }
    s->channel = CHANNEL_NONE;
    buf_fini(&s->note);
}

static void add_to_message(struct session *s, struct slice part)
{
    if (s->channel == CHANNEL_NONE && part.len) {
        s->channel = (unsigned char)part.data[0];
        part = slice_skip(part, 1);
    }
    if (s->channel != CHANNEL_STDIN)
        buf_add(&s->note, part.data, MIN(part.len, NOTE_BYTES_MAX - s->note.len));
    else if (!s->input_ended)
        buf_add_slice(&s->input, part);
}

static void on_data(void *arg, struct slice data)
{
    struct session *s = arg;
    scoped(buf_fini) struct buf payload = {0};
    while (data.len) {
        enum websocket_event event = websocket_read(&s->reader, &data, &payload);
        if (event == WEBSOCKET_CLOSED || event == WEBSOCKET_MALFORMED) {
            pump_input(s);
            close_with(s, event == WEBSOCKET_CLOSED ? 1000 : 1002);
            return;
        }
        if (event == WEBSOCKET_PART || event == WEBSOCKET_LAST_PART)
            add_to_message(s, buf_slice(&payload));
        if (event == WEBSOCKET_LAST_PART)
            end_message(s);
        if (event == WEBSOCKET_PINGED && !s->full)
            send_frame(s, WEBSOCKET_PONG, CHANNEL_NONE, buf_slice(&payload));
    }
    pump_input(s);
}

static void on_end(void *arg, struct http_fields trailers)
{
    (void)trailers;
    struct session *s = arg;
    api_close(s->request);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    on_end(arg, (struct http_fields){0});
}

/* The start */

static void on_started(void *arg, const int *fds, const struct err *failure)
{
    static void (*const on_ready[COMMAND_STREAMS])(void *) = {
        [COMMAND_INPUT] = pump_input,
        [COMMAND_OUTPUT] = pump_output,
        [COMMAND_ERRORS] = pump_output,
        [COMMAND_EXIT] = on_exit_code,
    };
    struct session *s = arg;
    s->starting = NULL;
    if (failure) {
        end_with(s, status_from_error(failure, NULL, NULL));
        return;
    }
    for (int i = 0; i < COMMAND_STREAMS; i++)
        s->streams[i] =
            fd_watch_new(cluster_loop(s->request->options->cluster), fds[i], on_ready[i], s);
    fd_watch_want(s->streams[COMMAND_EXIT], UV_READABLE);
    resize(s);
    pump_input(s);
    pump_output(s);
}

static void start_command(struct session *s, const json_t *pod)
{
    const struct apiserver_exec *source = &s->request->options->exec;
    json_auto_t *command = api_query_all(s->request, "command");
    scoped(free_drop) const char **args = xcalloc(json_array_size(command) + 1, sizeof *args);
    obj_each(word, command)
        args[word_index] = json_string_value(word);
    const struct command_spec spec = {.container = api_query(s->request, "container"),
                                      .args = args,
                                      .terminal = api_query_on(s->request, "tty")};
    scoped(err_fini) struct err err = {0};
    s->starting = source->start(source->arg, pod, &spec, on_started, s, &err);
    if (!s->starting)
        on_started(s, NULL, &err);
}

static bool shake_hands(struct api_request *request, struct err *err)
{
    static const struct slice v5 = SLICE_INIT("v5.channel.k8s.io"),
                              v4 = SLICE_INIT("v4.channel.k8s.io");
    scoped(buf_fini) struct buf accept = {0};
    struct slice protocol = websocket_offers(request->head, v5) ? v5 : v4;
    if (text_empty(api_query(request, "command")))
        return err_set(err, ERR_MALFORMED, "you must specify at least one command");
    if (!websocket_accept(request->head, &accept) || !websocket_offers(request->head, protocol))
        return err_set(err, ERR_MALFORMED,
                       "exec needs a WebSocket with the subprotocol %s or %s, not SPDY: use "
                       "kubectl 1.30 or later",
                       v5.data, v4.data);
    const struct http_field fields[] = {{SLICE("Sec-WebSocket-Accept"), buf_slice(&accept)},
                                        {SLICE("Sec-WebSocket-Protocol"), protocol}};
    const struct http_head head = {
        .status = 101, .upgrade = SLICE("websocket"), .fields = {fields, countof(fields)}};
    http_stream_send_head(request->stream, &head, false);
    return true;
}

void verb_exec(struct api_request *request)
{
    static const struct http_events events = {
        .on_data = on_data, .on_end = on_end, .on_room = on_room, .on_error = on_error};
    scoped(err_fini) struct err err = {0};
    json_auto_t *pod = verb_find(request, &err);
    if (!pod || !shake_hands(request, &err)) {
        api_fail(request, &err);
        return;
    }
    struct session *s = xmalloc(sizeof *s);
    *s = (struct session){
        .request = request,
        .channel = CHANNEL_NONE,
        .input_ended = !api_query_on(request, "stdin"),
        .pong = delay_new(cluster_loop(request->options->cluster), on_pong_due, s),
        .exit_code = -1,
    };
    request->state = s;
    request->on_close = session_free;
    http_stream_watch(request->stream, &events, s);
    start_command(s, pod);
}
