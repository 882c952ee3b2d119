#include "kube/peers/call.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "base/json.h"
#include "base/list.h"
#include "http/pool.h"

struct peer_client {
    struct http_loop *loop;
    struct http_pool *pool;
    uv_loop_t *uv;
    struct list calls;
};

struct call {
    struct list link;
    struct http_stream *stream;
    struct delay *timeout;
    peer_done_fn *done;
    void *arg;
};

/* HTTP/1, so that a call which times out takes its connection with it. */
struct peer_client *peer_client_new(uv_loop_t *uv, struct tls_context *tls,
                                    const union address *address)
{
    struct peer_client *client = xmalloc(sizeof *client);
    *client = (struct peer_client){.uv = uv, .loop = http_loop_new(uv)};
    client->pool =
        http_pool_new(client->loop, &(struct http_pool_options){.address = *address, .tls = tls});
    list_init(&client->calls);
    return client;
}

static void call_free(struct call *call)
{
    list_remove(&call->link);
    http_stream_close(call->stream);
    delay_free(call->timeout);
    free(call);
}

void peer_client_free(struct peer_client *client)
{
    if (!client)
        return;
    list_foreach(call, &client->calls, struct call, link)
        call_free(call);
    http_pool_free(client->pool);
    http_loop_free(client->loop);
    free(client);
}

static void finish(struct call *call, const json_t *answer, const char *error)
{
    const struct call ended = *call;
    call_free(call);
    ended.done(ended.arg, answer, error);
}

static void on_timeout(void *call)
{
    finish(call, NULL, "no answer in time");
}

static void on_answer(void *call, struct http_stream *stream, const struct http_body *body)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *answer = NULL;
    if (body->result != HTTP_COLLECTED)
        err_set(&err, ERR_UNAVAILABLE, "%s",
                body->failure ? body->failure->message : "the answer is too large");
    else if (http_stream_head(stream)->status != 200)
        err_set(&err, ERR_UNAVAILABLE, "it answers %d", http_stream_head(stream)->status);
    else
        answer = obj_parse(body->data, &err);
    finish(call, answer, err.message);
}

void peer_client_call(struct peer_client *client, const char *path, const json_t *body,
                      int64_t timeout_ms, peer_done_fn *done, void *arg)
{
    scoped(buf_fini) struct buf text = {0};
    obj_write(&text, body);
    const struct http_head head = {
        .method = SLICE("POST"), .target = slice_of(path), .sized = true, .length = text.len};
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){
        .stream = http_pool_request(client->pool, &head, false, NULL, NULL),
        .timeout = delay_new(client->uv, on_timeout, call),
        .done = done,
        .arg = arg,
    };
    list_push_back(&client->calls, &call->link);
    http_stream_send(call->stream, buf_slice(&text));
    http_stream_end(call->stream, (struct http_fields){0});
    http_stream_collect(call->stream, PEER_BODY_MAX, on_answer, call);
    delay_start(call->timeout, timeout_ms);
}
