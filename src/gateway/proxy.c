/* An exchange is one request: it waits for a slot, is sent to that pod, and is relayed both ways
 * under backpressure until its response ends. Nothing of the body is read while it waits.
 *
 * It is sent again only if that is safe. The app cannot have seen it, or else it is idempotent and
 * met a kept-alive connection that the app had just closed. The latter goes to the same pod only,
 * since it may be what crashed the app. The start of the body is kept until the app answers.
 * Where another replica owns the revision, that one stands in the place of the pod. */
#include "gateway/proxy.h"

#include "base/alloc.h"
#include "gateway/affinity.h"
#include "gateway/brake.h"
#include "gateway/ownership.h"
#include "gateway/passage.h"
#include "gateway/refusal.h"
#include "http/overload.h"

enum {
    /* More than a stream takes before it asks for a pause, so a body is still whole when its
     * connection turns out to be refused. */
    REPLAY_MAX = 256 * 1024,

    HALF_CLOSED_IDLE_S = 30, /* for a tunnel that one end has closed */

    SPARE_MAX = 1024,
    SPARE_REPLAY_MAX = 16 * 1024,
};

struct exchange {
    struct passage passage;
    struct http_stream *client, *app; /* no `app` while it waits */
    struct deadline deadline;         /* its link also holds a spare */

    struct buf replay; /* all of the body that was read, if `replayable` */
    bool replayable;
    unsigned resends;
    bool perhaps_seen; /* by the app, on an earlier try */
    bool met_full_queue;

    bool bodiless, request_ended;
    bool tunnel, response_ended;
    int status; /* of the app's final answer; 0 before it */
    uint64_t response_bytes;
};

static const struct http_events app_events;

static const char *backend(const struct exchange *x)
{
    return queue_name(x->passage.route.queue);
}

static void forget_body(struct exchange *x)
{
    x->replayable = false;
    if (x->replay.cap > SPARE_REPLAY_MAX) {
        buf_fini(&x->replay);
        x->replay = (struct buf){0};
    }
    buf_truncate(&x->replay, 0);
}

static void destroy(struct exchange *x)
{
    buf_fini(&x->replay);
    free(x);
}

/* A response that has not ended is cut, in a way that the client can tell. `refusal`, which may be
 * NULL, is sent in place of an answer that has not begun. */
static void end_with(struct exchange *x, const struct gateway_refusal *refusal)
{
    struct proxy *proxy = x->passage.proxy;
    int64_t now_us = passage_now_us();
    bool refuse = refusal && !x->status;
    struct served_outcome outcome = {
        .request = http_stream_head(x->client),
        .peer = http_stream_peer(x->client),
        .status = refuse ? refusal->status : x->status,
        .reason = refuse ? refusal->reason : NULL,
        .response_bytes = x->response_bytes,
    };
    passage_record(&x->passage, &outcome, now_us);
    http_stream_close(x->app);
    if (refuse && x->met_full_queue)
        brake_refuse(proxy->brake, x->client, refusal);
    else if (refuse)
        refusal_send(x->client, refusal->status, refusal->reason, "%s", refusal->message);
    else
        http_stream_close(x->client);
    passage_leave(&x->passage, now_us);
    list_remove(&x->deadline.link);
    if (x->passage.note.hops && --proxy->relayed == 0 && proxy->on_none_relayed)
        take(proxy->on_none_relayed)(proxy->none_relayed_arg);

    forget_body(x);
    if (proxy->spare_count == SPARE_MAX) {
        destroy(x);
        return;
    }
    list_push_front(&proxy->spares, &x->deadline.link);
    proxy->spare_count++;
}

static void finish(struct exchange *x)
{
    end_with(x, NULL);
}

/* Takes the message. */
static void refuse(struct exchange *x, struct gateway_refusal refusal)
{
    end_with(x, &refusal);
    free((char *)refusal.message);
}

#define fail(x, status, reason, ...) \
    refuse(x, (struct gateway_refusal){status, reason, xasprintf(__VA_ARGS__)})

static void send_request(struct exchange *x)
{
    x->app = passage_send(&x->passage, http_stream_head(x->client), http_stream_peer(x->client),
                          http_stream_secure(x->client), x->bodiless, &app_events, x);
    if (x->bodiless)
        return;
    bool room = !x->replay.len || http_stream_send(x->app, buf_slice(&x->replay));
    if (x->request_ended)
        http_stream_end(x->app, (struct http_fields){0});
    else if (room)
        http_stream_resume(x->client);
}

static void follow(struct exchange *x, enum queue_answer answer)
{
    if (answer == QUEUE_BOUND) {
        send_request(x);
    } else if (answer == QUEUE_WAIT) {
        http_stream_pause(x->client);
    } else {
        x->met_full_queue = answer == QUEUE_FULL;
        refuse(x, refusal_of_queue(x->passage.route.queue, &x->passage.ticket, answer));
    }
}

static void on_arrived(struct ticket *ticket)
{
    struct exchange *x = container_of(ticket, struct exchange, passage.ticket);
    follow(x, passage_arrive(&x->passage));
}

void proxy_collect(struct proxy *proxy)
{
    for (struct list *link; (link = inbox_take(proxy->inbox));) {
        struct ticket *ticket = container_of(link, struct ticket, link);
        ticket->arrived(ticket);
    }
}

/* The app has sent something, or a tunnel was used. */
static void note_activity(struct exchange *x)
{
    bool half_closed = x->tunnel && (x->request_ended || x->response_ended);
    deadline_set(&x->passage.proxy->open, &x->deadline,
                 queue_tighter(x->passage.limits.idle_s, half_closed ? HALF_CLOSED_IDLE_S : 0));
}

static void note_end(struct exchange *x)
{
    if (x->response_ended && (x->request_ended || !x->tunnel))
        finish(x);
    else if (x->tunnel)
        note_activity(x);
}

static void on_client_data(void *arg, struct slice data)
{
    struct exchange *x = arg;
    if (x->replayable && x->replay.len + data.len > REPLAY_MAX)
        forget_body(x);
    if (x->replayable)
        buf_add_slice(&x->replay, data);
    if (x->tunnel)
        note_activity(x);
    if (!http_stream_send(x->app, data))
        http_stream_pause(x->client);
}

/* A body that can be kept whole for another try is copied. */
static struct http_stream *splice_to_app(void *arg)
{
    struct exchange *x = arg;
    return http_stream_head(x->client)->length > REPLAY_MAX ? x->app : NULL;
}

static void on_client_spliced(void *arg, size_t count)
{
    (void)count;
    forget_body(arg);
}

static void on_client_end(void *arg, struct http_fields trailers)
{
    struct exchange *x = arg;
    x->request_ended = true;
    if (trailers.count)
        forget_body(x);
    http_stream_end(x->app, trailers);
    note_end(x);
}

static void on_client_room(void *arg)
{
    struct exchange *x = arg;
    if (x->app)
        http_stream_resume(x->app);
}

static void on_client_error(void *arg, const struct http_failure *failure)
{
    (void)failure;
    finish(arg);
}

static void on_app_end(void *arg, struct http_fields trailers)
{
    struct exchange *x = arg;
    x->response_ended = true;
    http_stream_end(x->client, trailers);
    note_end(x);
}

/* A session's tag needs the pod, which only the owner knows, and the route, which it does not. */
static void send_tagged_head(struct exchange *x, struct http_head head, bool end)
{
    const struct passage *passage = &x->passage;
    struct forward *forward = &passage->proxy->forward;
    uint32_t pod_id = passage->away ? 0 : passage->ticket.pod->id;
    bool known = !passage->away || relay_read_pod(head.fields, &pod_id);
    if (known && passage->note.hops) {
        head.fields = relay_add_pod(forward, head.fields, pod_id);
    } else if (known) {
        head.fields = affinity_tag(forward, &passage->route, pod_id, http_stream_head(x->client),
                                   head.fields, http_stream_secure(x->client));
        head.fields = relay_strip(forward, head.fields);
    }
    http_stream_send_head(x->client, &head, end);
}

static void on_app_head(void *arg, const struct http_head *head, bool end)
{
    struct exchange *x = arg;
    forget_body(x);
    x->tunnel = head->status == 101;
    x->status = head->status >= 200 || x->tunnel ? head->status : 0;
    if (x->status && (x->passage.note.wants_pod || affinity_applies(&x->passage.route)))
        send_tagged_head(x, *head, end);
    else
        http_stream_send_head(x->client, head, end);
    if (x->status && end)
        finish(x);
    else if (x->status)
        note_activity(x);
}

static struct http_stream *splice_to_client(void *arg)
{
    return ((struct exchange *)arg)->client;
}

static void count_app_data(void *arg, size_t count)
{
    struct exchange *x = arg;
    note_activity(x);
    x->response_bytes += count;
}

static void on_app_data(void *arg, struct slice data)
{
    struct exchange *x = arg;
    count_app_data(x, data.len);
    if (!http_stream_send(x->client, data))
        http_stream_pause(x->app);
}

static void on_app_room(void *arg)
{
    struct exchange *x = arg;
    http_stream_resume(x->client);
}

static bool may_resend(struct exchange *x, const struct http_failure *failure)
{
    if (failure->error == HTTP_ERROR_CONNECT)
        return passage_report_refusal(&x->passage) && x->replayable && !x->perhaps_seen;
    bool harmless = failure->reused && http_method_idempotent(http_stream_head(x->client)->method);
    return x->replayable && (failure->unseen || harmless) && x->resends++ < PASSAGE_RESEND_MAX;
}

/* An owner answers whatever the app does, so this is the loss of the owner or of the way there. */
static void on_owner_error(struct exchange *x, const struct http_failure *failure)
{
    if (!failure->reused)
        passage_report_refusal(&x->passage);
    bool idempotent = http_method_idempotent(http_stream_head(x->client)->method);
    if (x->replayable && (failure->unseen || (idempotent && x->resends++ < PASSAGE_RESEND_MAX))) {
        http_stream_close(take(x->app));
        http_stream_pause(x->client);
        follow(x, passage_reenter(&x->passage));
    } else {
        fail(x, 502, "OwnerLost", "The replica of knap that owns %s gave no answer: %s.",
             backend(x), failure->message);
    }
}

static void on_app_error(void *arg, const struct http_failure *failure)
{
    struct exchange *x = arg;
    if (http_failure_is_shortage(failure)) {
        fail(x, 503, "Overloaded", "knap has no descriptor left for a connection to %s.",
             backend(x));
    } else if (x->passage.away) {
        on_owner_error(x, failure);
    } else if (may_resend(x, failure)) {
        http_stream_close(take(x->app));
        http_stream_pause(x->client);
        x->perhaps_seen |= !failure->unseen;
        if (x->perhaps_seen)
            send_request(x);
        else
            follow(x, passage_reenter(&x->passage));
    } else if (failure->error == HTTP_ERROR_CONNECT && !x->perhaps_seen) {
        fail(x, 502, "PodUnreachable", "A ready pod of %s takes no connection: %s.", backend(x),
             failure->message);
    } else if (failure->error == HTTP_ERROR_PROTOCOL) {
        fail(x, 502, "InvalidResponse", "%s did not answer in valid %s: %s.", backend(x),
             x->passage.limits.h2c ? "HTTP/2, as its port name h2c promises" : "HTTP/1.1",
             failure->message);
    } else {
        fail(x, 502, "NoResponse", "%s dropped the request without an answer: %s.", backend(x),
             failure->message);
    }
}

static const struct http_events client_events = {
    .on_data = on_client_data,
    .on_end = on_client_end,
    .on_room = on_client_room,
    .on_error = on_client_error,
    .splice_to = splice_to_app,
    .on_spliced = on_client_spliced,
};

static const struct http_events app_events = {
    .on_head = on_app_head,
    .on_data = on_app_data,
    .on_end = on_app_end,
    .on_room = on_app_room,
    .on_error = on_app_error,
    .splice_to = splice_to_client,
    .on_spliced = count_app_data,
};

static struct http_holding weigh(void *arg)
{
    const struct exchange *x = arg;
    return (struct http_holding){x->passage.route.queue,
                                 sizeof *x + x->replay.len + http_stream_weight(x->app), !x->app};
}

static void shed(void *arg)
{
    struct exchange *x = arg;
    fail(x, 503, "Overloaded",
         "The requests for %s hold more than their share of knap's memory; try again later.",
         backend(x));
}

static const struct http_holder holder = {weigh, shed};

static const char *describe_wait(const struct exchange *x)
{
    if (x->app)
        return "gave no answer";
    if (queue_is_away(x->passage.route.queue))
        return "had no owner that this replica of knap could reach";
    return queue_ready_pods(x->passage.route.queue) ? "had no pod with a free slot"
                                                    : "had no ready pod";
}

static void on_expired(struct deadline *deadline)
{
    struct exchange *x = container_of(deadline, struct exchange, deadline);
    uint32_t limit_s = queue_answer_limit_s(&x->passage.limits);
    const char *reason = "IdleTimeout", *field = "idleTimeoutSeconds";
    if (limit_s == x->passage.limits.timeout_s) {
        reason = "RequestTimeout";
        field = "timeoutSeconds";
    } else if (limit_s == x->passage.limits.response_start_s) {
        reason = "ResponseStartTimeout";
        field = "responseStartTimeoutSeconds";
    }
    fail(x, 504, reason, "%s %s within its request timeout (%s: %u).", backend(x), describe_wait(x),
         field, limit_s);
}

static void fail_for_shutdown(struct exchange *x)
{
    fail(x, 503, "ShuttingDown", "knap is stopping and can wait no longer for this request.");
}

static bool refuse_if_closed(const struct proxy *proxy, struct http_stream *client)
{
    if (proxy->closed)
        refusal_send(client, 503, "ShuttingDown", "knap is stopping and takes no more requests.");
    return proxy->closed;
}

static struct exchange *exchange_new(struct proxy *proxy, struct http_stream *client, bool end,
                                     const struct route *route)
{
    struct exchange *x = list_first(&proxy->spares, struct exchange, deadline.link);
    if (x) {
        list_remove(&x->deadline.link);
        proxy->spare_count--;
    } else {
        x = xcalloc(1, sizeof *x);
    }
    *x = (struct exchange){
        .passage = {.proxy = proxy, .route = *route, .ticket = {.arrived = on_arrived}},
        .client = client,
        .replay = x->replay,
        .replayable = true,
        .bodiless = end,
        .request_ended = end,
    };
    return x;
}

/* A revision may have as many open requests as there are sockets to spare. So however many are
 * overloaded, there is room for one that has few (Choudhury and Hahne's dynamic threshold). */
static bool has_too_many(const struct exchange *x, int64_t now_us)
{
    size_t spare;
    return http_loop_crowded(x->passage.proxy->loop.http, &spare) &&
           queue_read_demand(x->passage.route.queue, now_us).open > spare;
}

static void begin(struct exchange *x, int64_t now_us)
{
    struct proxy *proxy = x->passage.proxy;
    enum queue_answer answer = passage_enter(&x->passage, now_us);
    deadline_add(&proxy->open, &x->deadline);
    deadline_set(&proxy->open, &x->deadline, queue_answer_limit_s(&x->passage.limits));
    http_stream_watch(x->client, &client_events, x);
    http_stream_set_holder(x->client, &holder);
    if (has_too_many(x, now_us))
        fail(x, 503, "Overloaded",
             "%s has more than its share of knap's connections; try again later.", backend(x));
    else
        follow(x, answer);
}

void proxy_start(struct proxy *proxy, struct http_stream *client, bool end,
                 const struct route *route, struct buf *body)
{
    if (refuse_if_closed(proxy, client))
        return;
    struct exchange *x = exchange_new(proxy, client, end, route);
    if (body) {
        buf_fini(&x->replay);
        x->replay = *body;
        *body = (struct buf){0};
        x->request_ended = true;
    }
    int64_t now_us = passage_now_us();
    served_begin(&x->passage.served, queue_meter(route->queue), http_stream_head(client), now_us);
    begin(x, now_us);
}

void proxy_start_relayed(struct proxy *proxy, struct http_stream *client, bool end,
                         struct queue *queue, struct relay_note note)
{
    if (refuse_if_closed(proxy, client)) {
        queue_unref(queue);
        return;
    }
    struct exchange *x =
        exchange_new(proxy, client, end, &(struct route){.queue = queue, .wish = note.wish});
    x->passage.note = note;
    proxy->relayed++;
    begin(x, passage_now_us());
}

void proxy_lose_owner(struct proxy *proxy, const union address *owner)
{
    const struct http_failure lost = {.error = HTTP_ERROR_CLOSED, .message = "it is out of reach"};
    relay_forget(&proxy->relay, owner);
    list_foreach(x, &proxy->open.all, struct exchange, deadline.link)
        if (x->passage.away && !x->status && address_eq(&x->passage.owner, owner))
            on_owner_error(x, &lost);
}

void proxy_close(struct proxy *proxy)
{
    proxy->closed = true;
    list_foreach(x, &proxy->open.all, struct exchange, deadline.link)
        fail_for_shutdown(x);
    brake_release(proxy->brake);
    chores_fini(&proxy->chores);
}

void proxy_init(struct proxy *proxy, uv_loop_t *loop, struct http_loop *http, struct inbox *inbox,
                const struct routes *routes)
{
    *proxy = (struct proxy){.loop = {inbox->loop, loop, http}, .routes = routes, .inbox = inbox};
    deadlines_init(&proxy->open, loop, on_expired);
    proxy->brake = brake_new(loop);
    chores_init(&proxy->chores, loop);
    list_init(&proxy->spares);
    list_init(&proxy->relay.pools);
}

void proxy_fini(struct proxy *proxy)
{
    list_foreach(x, &proxy->spares, struct exchange, deadline.link)
        destroy(x);
    deadlines_fini(&proxy->open);
    brake_free(proxy->brake);
    relay_fini(&proxy->relay);
    forward_fini(&proxy->forward);
}
