#include "gateway/worker.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/mailbox.h"
#include "base/rations.h"
#include "gateway/fields.h"
#include "gateway/front.h"
#include "gateway/gate.h"
#include "gateway/ownership.h"
#include "gateway/refusal.h"
#include "http/overload.h"
#include "http/server.h"
#include "http/tls.h"

struct listener {
    struct worker *worker;
    struct http_server *server;
    enum worker_stage drained_in;
    _Atomic bool empty; /* it has been shed, and has no connection left */
};

struct stage {
    struct worker *worker;
    void (*done)(void *arg);
    void *arg;
    size_t pending;
};

struct worker {
    uv_loop_t loop;
    pthread_t thread;
    bool started;
    uv_sem_t halted;
    struct mailbox *mailbox;

    struct inbox inbox;
    uv_async_t remote_wake;
    /* When a request hands its slot to another of this loop, that one is sent in the same turn.
     * The idle handle keeps the loop from sleeping before the check. */
    uv_check_t local_wake;
    uv_idle_t stay_awake;

    struct http_loop *http;
    struct tls_context *tls;
    struct front front;
    struct gate gate;
    struct proxy proxy;
    struct gateway_guest guest;
    void *guest_state;
    bool guest_drained; /* it has been told to */
    struct queues *queues;
    struct gateway_peers peers;
    struct stage stages[WORKER_STAGES];
    struct tls_context *successor_tls;
    bool diverts; /* the guest's requests go to the successor */
    _Atomic bool guest_idle, guest_answered;

    size_t listener_count;
    struct listener listeners[];
};

static _Thread_local const struct worker *current;

static void on_remote_wake(uv_async_t *handle)
{
    proxy_collect(&container_of(handle, struct worker, remote_wake)->proxy);
}

static void collect(struct worker *worker)
{
    uv_check_stop(&worker->local_wake);
    uv_idle_stop(&worker->stay_awake);
    proxy_collect(&worker->proxy);
}

static void on_local_wake(uv_check_t *handle)
{
    collect(container_of(handle, struct worker, local_wake));
}

static void on_awake(uv_idle_t *handle)
{
    collect(container_of(handle, struct worker, stay_awake));
}

static void wake(struct inbox *inbox)
{
    struct worker *worker = container_of(inbox, struct worker, inbox);
    if (worker != current) {
        uv_async_send(&worker->remote_wake);
        return;
    }
    uv_check_start(&worker->local_wake, on_local_wake);
    uv_idle_start(&worker->stay_awake, on_awake);
}

/* As if it had been relayed here, so that it goes on unchanged. */
static void divert(struct worker *worker, struct http_stream *stream, bool end)
{
    proxy_start_relayed(&worker->proxy, stream, end, queues_open_for_guest(worker->queues),
                        (struct relay_note){.hops = 1});
}

static void serve(struct worker *worker, struct http_stream *stream, bool end, bool internal)
{
    if (worker->proxy.closed) { /* an event accepted now would miss the hand-over of the log */
        refusal_send(stream, 503, "ShuttingDown", "knap is stopping and takes no more requests.");
        return;
    }
    struct route route;
    if (internal && worker->diverts) {
        if (routes_find(worker->front.routes, http_stream_head(stream), true, &route) ==
            ROUTES_NO_HOST) {
            divert(worker, stream, end);
            return;
        }
    } else if (internal && worker->guest.offer &&
               worker->guest.offer(worker->guest_state, stream, end)) {
        return;
    }
    if (!front_admit(&worker->front, stream, internal, &route))
        return;
    if (route.has_policy)
        gate_start(&worker->gate, stream, end, &route);
    else
        proxy_start(&worker->proxy, stream, end, &route, NULL);
}

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    (void)head;
    struct listener *listener = arg;
    serve(listener->worker, stream, end, listener->drained_in == WORKER_DRAIN_INTERNAL);
}

static void on_peer_request(void *arg, struct http_stream *stream, const struct http_head *head,
                            bool end)
{
    struct worker *worker = ((struct listener *)arg)->worker;
    struct slice revision;
    struct relay_note note;
    if (!relay_read_note(head->fields, &revision, &note)) {
        worker->peers.accept(worker->peers.arg, stream, end);
    } else if (note.hops > RELAY_HOPS_MAX) {
        refusal_send(stream, 503, "OwnerUnsettled",
                     "The replicas of knap do not agree on who owns %.*s; try again.",
                     SLICE_ARG(revision));
    } else if (slice_eq(revision, SLICE(QUEUE_FOR_GUEST))) {
        serve(worker, stream, end, true);
    } else {
        scoped(free_drop) char *ns = slice_dup(slice_cut(&revision, '/'));
        scoped(free_drop) char *name = slice_dup(revision);
        proxy_start_relayed(&worker->proxy, stream, end, queue_open(worker->queues, ns, name),
                            note);
    }
}

static struct tls_certificate *pick_certificate(void *arg, struct slice name)
{
    const struct front *front = arg;
    return routes_certificate(front->routes, name);
}

static struct tls_context *tls_for(struct worker *worker, int fd)
{
    if (!worker->tls) {
        worker->tls = tls_server_by_name(pick_certificate, &worker->front);
        union address address = {0};
        if (getsockname(fd, &address.any, &(socklen_t){sizeof address}) == 0)
            worker->front.tls_port = address_port(&address);
    }
    return worker->tls;
}

static bool listen_on(struct worker *worker, const struct gateway_listener *spec,
                      struct http_group *group, struct err *err)
{
    struct listener *listener = &worker->listeners[worker->listener_count++];
    struct http_server_options options = {
        .fd = spec->fd,
        .tls = spec->tls ? tls_for(worker, spec->fd) : NULL,
        .group = group,
        .on_request = on_request,
        .arg = listener,
        .reason_field = FIELD_NAME_REASON,
    };
    *listener = (struct listener){.worker = worker,
                                  .drained_in =
                                      spec->internal ? WORKER_DRAIN_INTERNAL : WORKER_DRAIN_PUBLIC};
    if (spec->peers) {
        listener->drained_in = WORKER_DRAIN_PEERS;
        options.tls = worker->peers.tls;
        options.on_request = on_peer_request;
    }
    listener->server = http_server_new(worker->http, &options, err);
    return listener->server != NULL;
}

/* What is left is for the API, the store and the pods, which must work under any load. */
static void ration(struct worker *worker, unsigned number, unsigned loops)
{
    static struct http_sockets sockets;
    if (number == 0)
        sockets.max = ration_descriptors() / 4 * 3;
    http_loop_share_sockets(worker->http, &sockets);
    http_loop_set_memory(worker->http, ration_memory_bytes() / 4 / loops);
}

struct worker *worker_new(unsigned number, const struct gateway_options *options,
                          struct http_group *const *groups, const struct routes *routes,
                          struct queues *queues, struct err *err)
{
    struct worker *worker =
        xcalloc(1, sizeof *worker + options->listener_count * sizeof *worker->listeners);
    int status = uv_loop_init(&worker->loop);
    if (status < 0) {
        err_set(err, ERR_SYSTEM, "cannot make an event loop: %s", uv_strerror(status));
        free(worker);
        return NULL;
    }
    uv_sem_init(&worker->halted, 0);
    worker->mailbox = mailbox_new(&worker->loop);
    inbox_init(&worker->inbox, number, wake);
    uv_async_init(&worker->loop, &worker->remote_wake, on_remote_wake);
    uv_check_init(&worker->loop, &worker->local_wake);
    uv_idle_init(&worker->loop, &worker->stay_awake);
    worker->http = http_loop_new(&worker->loop);
    ration(worker, number, queues->loops);
    worker->front.routes = routes;
    proxy_init(&worker->proxy, &worker->loop, worker->http, &worker->inbox, routes);
    worker->queues = queues;
    worker->peers = options->peers;
    worker->proxy.relay.tls = options->peers.tls;
    gate_init(&worker->gate, &worker->proxy);
    if (options->guest)
        worker->guest = *options->guest;

    for (size_t i = 0; i < options->listener_count; i++) {
        if (!listen_on(worker, &options->listeners[i], groups[i], err)) {
            worker_halt(worker);
            worker_free(worker);
            return NULL;
        }
    }
    return worker;
}

static void *run_loop(void *arg)
{
    struct worker *worker = arg;
    current = worker;
    if (worker->guest.start)
        worker->guest_state = worker->guest.start(worker->guest.arg, &worker->proxy.loop);
    uv_run(&worker->loop, UV_RUN_DEFAULT);
    current = NULL;
    return NULL;
}

bool worker_start(struct worker *worker, struct err *err)
{
    sigset_t all, before; /* Signals are for the control loop. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pthread_create(&worker->thread, NULL, run_loop, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status) {
        errno = status;
        return err_errno(err, "cannot start a thread");
    }
    char name[16];
    snprintf(name, sizeof name, "gateway-%hu", (unsigned short)worker->inbox.loop);
    pthread_setname_np(worker->thread, name);
    worker->started = true;
    return true;
}

void worker_post(struct worker *worker, void (*run)(void *arg), void *arg)
{
    mailbox_post(worker->mailbox, run, arg);
}

void gateway_loop_post(struct gateway_loop *loop, void (*run)(void *arg), void *arg)
{
    worker_post(container_of(loop, struct worker, proxy.loop), run, arg);
}

struct trust {
    struct front *front;
    struct networks proxies;
};

static void apply_trust(void *arg)
{
    scoped(free_drop) struct trust *trust = arg;
    networks_fini(&trust->front->proxies);
    trust->front->proxies = trust->proxies;
}

void worker_trust(struct worker *worker, const char *proxies)
{
    struct trust *trust = xcalloc(1, sizeof *trust);
    trust->front = &worker->front;
    scoped(err_fini) struct err err = {0};
    networks_parse(proxies, &trust->proxies, &err); /* a list that is not valid trusts nobody */
    if (worker->started)
        worker_post(worker, apply_trust, trust);
    else
        apply_trust(trust);
}

struct loss {
    struct proxy *proxy;
    union address owner;
};

static void apply_loss(void *arg)
{
    scoped(free_drop) struct loss *loss = arg;
    proxy_lose_owner(loss->proxy, &loss->owner);
}

void worker_lose_owner(struct worker *worker, const union address *owner)
{
    struct loss *loss = xmalloc(sizeof *loss);
    *loss = (struct loss){&worker->proxy, *owner};
    worker_post(worker, apply_loss, loss);
}

static void count_down(void *arg)
{
    struct stage *stage = arg;
    if (--stage->pending == 0)
        stage->done(stage->arg);
}

static void cut(struct worker *worker)
{
    worker->proxy.on_none_relayed = NULL;
    gate_close(&worker->gate);
    proxy_close(&worker->proxy);
}

static void ignore(void *arg)
{
    (void)arg;
}

static void run_stage(void *arg)
{
    struct stage *stage = arg;
    struct worker *worker = stage->worker;
    enum worker_stage which = stage - worker->stages;
    if (which == WORKER_DRAIN_PEERS && worker->proxy.relayed) {
        worker->proxy.on_none_relayed = run_stage;
        worker->proxy.none_relayed_arg = stage;
        return;
    }
    if (which == WORKER_CUT)
        cut(worker);
    if (which == WORKER_CUT && worker->guest.drain && !worker->guest_drained)
        worker->guest.drain(worker->guest_state, ignore, NULL);
    if (which == WORKER_DRAIN_INTERNAL && worker->guest.drain) {
        worker->guest_drained = true;
        stage->pending++;
        worker->guest.drain(worker->guest_state, count_down, stage);
    }
    for (size_t i = 0; i < worker->listener_count; i++) {
        if (worker->listeners[i].drained_in == which) {
            stage->pending++;
            http_server_drain(worker->listeners[i].server, count_down, stage);
        }
    }
    count_down(stage);
}

void worker_wind_down(struct worker *worker, enum worker_stage stage, void (*done)(void *arg),
                      void *arg)
{
    worker->stages[stage] = (struct stage){worker, done, arg, 1};
    worker_post(worker, run_stage, &worker->stages[stage]);
}

/* Succession */

static void on_guest_drained(void *arg)
{
    struct worker *worker = arg;
    worker->guest_idle = true;
}

static void drain_guest(void *arg)
{
    struct worker *worker = arg;
    worker->guest.drain(worker->guest_state, on_guest_drained, worker);
}

void worker_drain_guest(struct worker *worker)
{
    worker_post(worker, drain_guest, worker);
}

static void on_empty(void *arg)
{
    struct listener *listener = arg;
    listener->empty = true;
}

/* The successor inherits the listener for peers. Accepting there would bring each request back. */
static void start_diverting(void *arg)
{
    struct worker *worker = arg;
    worker->proxy.relay.tls = worker->successor_tls;
    worker->diverts = true;
    for (size_t i = 0; i < worker->listener_count; i++)
        if (worker->listeners[i].drained_in == WORKER_DRAIN_PEERS)
            http_server_shed(worker->listeners[i].server, on_empty, &worker->listeners[i]);
}

void worker_name_successor(struct worker *worker, struct tls_context *tls)
{
    worker->successor_tls = tls;
    worker_post(worker, start_diverting, worker);
}

static void check_guest(void *arg)
{
    struct worker *worker = arg;
    worker->guest_answered = !worker->guest.has_requests(worker->guest_state);
}

bool worker_guest_is_idle(struct worker *worker)
{
    if (!worker->successor_tls)
        return worker->guest_idle;
    worker_post(worker, check_guest, worker);
    return worker->guest_answered;
}

static void suspend(void *arg)
{
    struct worker *worker = arg;
    worker->guest.stop(worker->guest_state);
    worker->guest = (struct gateway_guest){0};
    for (size_t i = 0; i < worker->listener_count; i++)
        http_server_shed(worker->listeners[i].server, on_empty, &worker->listeners[i]);
    uv_stop(&worker->loop);
}

void worker_suspend(struct worker *worker)
{
    worker_post(worker, suspend, worker);
    pthread_join(worker->thread, NULL);
}

static void hurry(void *arg)
{
    struct worker *worker = arg;
    for (size_t i = 0; i < worker->listener_count; i++)
        http_server_drain(worker->listeners[i].server, on_empty, &worker->listeners[i]);
}

void worker_hurry(struct worker *worker)
{
    worker_post(worker, hurry, worker);
}

bool worker_is_empty(const struct worker *worker)
{
    for (size_t i = 0; i < worker->listener_count; i++)
        if (!worker->listeners[i].empty)
            return false;
    return true;
}

/* Stopping */

static void halt(void *arg)
{
    struct worker *worker = arg;
    if (worker->guest.stop)
        worker->guest.stop(worker->guest_state);
    cut(worker);
    for (size_t i = 0; i < worker->listener_count; i++)
        http_server_free(take(worker->listeners[i].server));
    uv_sem_post(&worker->halted);
}

void worker_halt(struct worker *worker)
{
    if (worker->started) {
        worker_post(worker, halt, worker);
    } else {
        worker->guest = (struct gateway_guest){0}; /* it was never started either */
        halt(worker);
    }
    uv_sem_wait(&worker->halted);
}

static void close_handles(void *arg)
{
    struct worker *worker = arg;
    gate_fini(&worker->gate);
    proxy_fini(&worker->proxy);
    http_loop_free(worker->http);
    uv_close((uv_handle_t *)&worker->remote_wake, NULL);
    uv_close((uv_handle_t *)&worker->local_wake, NULL);
    uv_close((uv_handle_t *)&worker->stay_awake, NULL);
    mailbox_close(worker->mailbox);
}

void worker_free(struct worker *worker)
{
    worker_post(worker, close_handles, worker);
    if (worker->started)
        pthread_join(worker->thread, NULL);
    else
        run_loop(worker);
    uv_loop_close(&worker->loop);
    tls_context_free(worker->tls);
    networks_fini(&worker->front.proxies);
    uv_sem_destroy(&worker->halted);
    free(worker);
}
