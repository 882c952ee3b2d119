#include "http/probe/check.h"

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/encode.h"
#include "base/fd_watch.h"
#include "base/text.h"
#include "http/pool.h"
#include "http/probe/health.h"
#include "http/tls.h"

#define USER_AGENT "kube-probe/1.34"

enum {
    BODY_MAX = 10 * 1024,
};

struct check {
    struct checker *checker;
    check_done_fn *done;
    void *arg;
    union address address;
    bool strict; /* a redirect is no success */

    /* When it is due, the check ends with this outcome: a timeout, unless one was known at once. */
    struct delay *deadline;
    enum probe_outcome outcome;
    char *cause;

    struct fd_watch *connecting;
    struct http_stream *stream;
    const struct check_exec *exec;
    void *command;
};

void checker_init(struct checker *checker, uv_loop_t *loop)
{
    *checker = (struct checker){.loop = loop, .http = http_loop_new(loop)};
}

void checker_fini(struct checker *checker)
{
    http_loop_free(checker->http);
    tls_context_free(checker->tls);
}

void check_cancel(struct check *check)
{
    if (!check)
        return;
    fd_watch_close(check->connecting);
    if (check->command)
        check->exec->cancel(check->command);
    http_stream_close(check->stream);
    delay_free(check->deadline);
    free(check->cause);
    free(check);
}

/* Takes `cause`. */
static void finish(struct check *check, enum probe_outcome outcome, char *cause)
{
    check_done_fn *done = check->done;
    void *arg = check->arg;
    check_cancel(check);
    done(arg, outcome, cause);
    free(cause);
}

static void on_deadline(void *arg)
{
    struct check *check = arg;
    finish(check, check->outcome, take(check->cause));
}

/* Takes `cause`. */
static void finish_after(struct check *check, int64_t after_ms, enum probe_outcome outcome,
                         char *cause)
{
    free(check->cause);
    check->outcome = outcome;
    check->cause = cause;
    delay_start(check->deadline, after_ms);
}

static char *describe_refusal(const struct check *check)
{
    return xasprintf("nothing listens on port %u", address_port(&check->address));
}

static char *describe_failure(const struct check *check, const char *what)
{
    return xasprintf("port %u: %s", address_port(&check->address), what);
}

static void on_connected(void *arg)
{
    struct check *check = arg;
    int code = 0;
    getsockopt(fd_watch_fd(check->connecting), SOL_SOCKET, SO_ERROR, &code,
               &(socklen_t){sizeof code});
    if (code == ECONNREFUSED)
        finish(check, PROBE_REFUSED, describe_refusal(check));
    else if (code && code != ECONNRESET) /* a reset comes only after an accept */
        finish(check, PROBE_FAILED, describe_failure(check, strerror(code)));
    else
        finish(check, PROBE_PASSED, NULL);
}

static void start_tcp(struct check *check)
{
    int fd = address_connect(&check->address, SOCK_STREAM);
    if (fd < 0) {
        if (errno == ECONNREFUSED)
            finish_after(check, 0, PROBE_REFUSED, describe_refusal(check));
        else
            finish_after(check, 0, PROBE_FAILED, describe_failure(check, strerror(errno)));
        return;
    }
    check->connecting = fd_watch_new(check->checker->loop, fd, on_connected, check);
    fd_watch_want(check->connecting, UV_WRITABLE);
}

static void on_http_error(void *arg, const struct http_failure *failure)
{
    struct check *check = arg;
    if (failure->error == HTTP_ERROR_CONNECT && strstr(failure->message, "refused"))
        finish(check, PROBE_REFUSED, describe_refusal(check));
    else
        finish(check, PROBE_FAILED, describe_failure(check, failure->message));
}

/* The body is read to its end, up to a bound, so that the app sees no broken connection. */
static void on_http_answer(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct check *check = arg;
    const struct http_head *head = http_stream_head(stream);
    if (!head)
        on_http_error(check, body->failure);
    else if (head->status >= 200 && head->status < (check->strict ? 300 : 400))
        finish(check, PROBE_PASSED, NULL);
    else if (check->strict)
        finish(check, PROBE_FAILED, xasprintf("the answer was %d", head->status));
    else
        finish(check, PROBE_FAILED,
               xasprintf("HTTP probe failed with statuscode: %d", head->status));
}

static void send_request(struct check *check, struct http_pool_options options,
                         const struct http_head *head, bool end)
{
    options.address = check->address;
    struct http_pool *pool = http_pool_new(check->checker->http, &options);
    check->stream = http_pool_request(pool, head, end, NULL, NULL);
    http_pool_free(pool);
}

static void add_default(struct http_field *fields, size_t *count, struct slice name,
                        struct slice value)
{
    if (!http_fields_get((struct http_fields){fields, *count}, name).data)
        fields[(*count)++] = (struct http_field){name, value};
}

static void add_target(struct buf *out, const char *path)
{
    if (!text_has_prefix(path, "/"))
        buf_add_char(out, '/');
    for (const char *c = path ?: ""; *c; c++)
        if (*c > ' ' && *c < 0x7f)
            buf_add_char(out, *c);
        else
            percent_encode(out, (struct slice){c, 1});
}

static void start_http(struct check *check, const json_t *get)
{
    struct checker *checker = check->checker;
    bool secure = text_eq(obj_str(get, "scheme"), "HTTPS");
    scoped(err_fini) struct err err = {0};
    if (secure && !checker->tls &&
        !(checker->tls = tls_client_new(&(struct tls_client_options){.insecure = true}, &err))) {
        finish_after(check, 0, PROBE_FAILED, xstrdup(err.message));
        return;
    }

    scoped(buf_fini) struct buf target = {0};
    add_target(&target, obj_str(get, "path"));
    struct slice body = slice_of(obj_str(get, "body"));
    check->strict = obj_str(get, "method") != NULL;
    struct http_head head = {.method = slice_of(obj_str(get, "method") ?: "GET"),
                             .target = buf_slice(&target),
                             .sized = body.len > 0,
                             .length = body.len};

    const json_t *headers = obj_get(get, "httpHeaders");
    scoped(free_drop) struct http_field *fields =
        xcalloc(json_array_size(headers) + 3, sizeof *fields);
    size_t count = 0;
    obj_each(header, headers) {
        struct http_field field = {slice_of(obj_str(header, "name")),
                                   slice_of(obj_str(header, "value"))};
        if (slice_eq_nocase(field.name, SLICE("Host")))
            head.authority = field.value;
        else
            fields[count++] = field;
    }
    add_default(fields, &count, SLICE("User-Agent"), SLICE(USER_AGENT));
    add_default(fields, &count, SLICE("Accept"), SLICE("*/*"));
    if (body.len)
        add_default(fields, &count, SLICE("Content-Type"), SLICE("application/json"));
    head.fields = (struct http_fields){fields, count};

    struct http_pool_options options = {.protocol = secure ? HTTP_PROTOCOL_ALPN : HTTP_PROTOCOL_1,
                                        .tls = secure ? checker->tls : NULL};
    send_request(check, options, &head, !body.len);
    http_stream_collect(check->stream, BODY_MAX, on_http_answer, check);
    if (body.len) {
        http_stream_send(check->stream, body);
        http_stream_end(check->stream, (struct http_fields){0});
    }
}

static void on_grpc_answer(void *arg, struct http_stream *stream, const struct http_body *body)
{
    if (body->result == HTTP_COLLECT_FAILED) {
        on_http_error(arg, body->failure);
        return;
    }
    /* An error may come as a head alone. */
    const struct http_head *head = http_stream_head(stream);
    struct slice status = http_fields_get(body->trailers, SLICE("grpc-status"));
    if (!status.data && head)
        status = http_fields_get(head->fields, SLICE("grpc-status"));
    scoped(err_fini) struct err err = {0};
    if (health_judge(status, body->data, &err))
        finish(arg, PROBE_PASSED, NULL);
    else
        finish(arg, PROBE_FAILED, xstrdup(err.message));
}

static void start_grpc(struct check *check, const json_t *grpc)
{
    static const struct http_field fields[] = {
        {SLICE_INIT("content-type"), SLICE_INIT("application/grpc")},
        {SLICE_INIT("te"), SLICE_INIT("trailers")},
        {SLICE_INIT("user-agent"), SLICE_INIT(USER_AGENT)},
    };
    struct http_head head = {
        .method = SLICE("POST"), .target = SLICE(HEALTH_PATH), .fields = {fields, countof(fields)}};
    scoped(buf_fini) struct buf message = {0};
    health_request(&message, obj_str(grpc, "service"));

    send_request(check, (struct http_pool_options){.protocol = HTTP_PROTOCOL_2}, &head, false);
    http_stream_collect(check->stream, BODY_MAX, on_grpc_answer, check);
    http_stream_send(check->stream, buf_slice(&message));
    http_stream_end(check->stream, (struct http_fields){0});
}

void check_exec_done(struct check *check, enum probe_outcome outcome, char *cause)
{
    check->command = NULL;
    if (outcome != PROBE_PASSED && !cause)
        on_deadline(check);
    else
        finish(check, outcome, cause);
}

static void start_exec(struct check *check, const json_t *exec, const struct check_target *target,
                       int64_t timeout_ms)
{
    scoped(err_fini) struct err err = {0};
    check->exec = target->exec;
    check->command =
        check->exec->start(target->exec_arg, obj_get(exec, "command"), timeout_ms, check, &err);
    if (check->command)
        delay_stop(check->deadline);
    else
        finish_after(check, 0, PROBE_FAILED, xstrdup(err.message));
}

uint16_t container_port(const json_t *container, const json_t *port)
{
    int64_t number = json_integer_value(port);
    const char *name = json_string_value(port);
    if (name && !text_to_i64(name, 1, UINT16_MAX, &number))
        number = obj_int(obj_find(obj_get(container, "ports"), "name", name), "containerPort", 0);
    return number > 0 && number <= UINT16_MAX ? number : 0;
}

uint16_t check_port(const json_t *handler, const struct check_target *target)
{
    const json_t *action =
        obj_get(handler, "tcpSocket") ?: obj_get(handler, "httpGet") ?: obj_get(handler, "grpc");
    return action
               ? container_port(target->container, obj_get(action, "port")) ?: target->default_port
               : 0;
}

struct check *check_start(struct checker *checker, const json_t *handler,
                          const struct check_target *target, int64_t timeout_ms,
                          check_done_fn *done, void *arg)
{
    struct check *check = xmalloc(sizeof *check);
    *check = (struct check){.checker = checker, .done = done, .arg = arg};
    check->deadline = delay_new(checker->loop, on_deadline, check);
    finish_after(check, timeout_ms, PROBE_FAILED,
                 xasprintf("no answer within %" PRId64 " s", timeout_ms / 1000));

    uint16_t port = check_port(handler, target);
    if (obj_get(handler, "exec"))
        start_exec(check, obj_get(handler, "exec"), target, timeout_ms);
    else if (obj_get(handler, "sleep"))
        finish_after(check, 1000 * MIN(MAX(obj_int(handler, "sleep.seconds", 0), 0), INT32_MAX),
                     PROBE_PASSED, NULL);
    else if (!port || !address_from_ip(target->ip, port, &check->address))
        finish_after(check, 0, PROBE_FAILED, xstrdup("it names no port of the container"));
    else if (obj_get(handler, "httpGet"))
        start_http(check, obj_get(handler, "httpGet"));
    else if (obj_get(handler, "grpc"))
        start_grpc(check, obj_get(handler, "grpc"));
    else
        start_tcp(check);
    return check;
}
