#include "node/keeper/conduit.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/list.h"

enum {
    MAX_QUEUED = 1024,
    MESSAGES_PER_TURN = 64,
    FLUSH_PATIENCE_MS = 5000,
};

struct queued {
    struct list link;
    struct wire message;
};

struct conduit {
    uv_poll_t poll;
    int socket, watched;
    bool ended;
    const struct conduit_events *events;
    void *arg;
    struct wire incoming;
    struct list outgoing;
    size_t queued;
};

static void on_ready(uv_poll_t *poll, int status, int ready);

static void watch(struct conduit *conduit)
{
    int wanted = conduit->queued ? UV_WRITABLE : 0;
    if (!conduit->events->pushes_back || conduit->queued < MAX_QUEUED)
        wanted |= UV_READABLE;
    if (!conduit->ended && wanted != conduit->watched)
        uv_poll_start(&conduit->poll, wanted, on_ready);
    conduit->watched = wanted;
}

static void dequeue(struct conduit *conduit, struct queued *item)
{
    list_remove(&item->link);
    wire_fini(&item->message);
    free(item);
    conduit->queued--;
}

/* A message that cannot be sent is dropped: reading is what finds out that the peer is gone. */
static void flush(struct conduit *conduit)
{
    list_foreach(item, &conduit->outgoing, struct queued, link) {
        if (wire_send(&item->message, conduit->socket) == WIRE_AGAIN)
            break;
        dequeue(conduit, item);
    }
    watch(conduit);
}

static void on_ready(uv_poll_t *poll, int status, int ready)
{
    struct conduit *conduit = poll->data;
    enum wire_progress progress = status < 0 ? WIRE_BROKEN : WIRE_DONE;
    if (ready & UV_WRITABLE)
        flush(conduit);
    int turns = ready & UV_READABLE ? MESSAGES_PER_TURN : 0;
    while (turns-- && !conduit->ended && progress == WIRE_DONE) {
        progress = wire_receive(&conduit->incoming, conduit->socket);
        if (progress == WIRE_DONE) {
            conduit->events->message(conduit->arg, &conduit->incoming);
            wire_fini(&conduit->incoming);
        }
    }
    /* A peer that closes with messages unread causes an error, which overtakes what it has sent. */
    if (status < 0)
        conduit_collect(conduit);
    if (progress == WIRE_BROKEN && !conduit->ended) {
        conduit->ended = true;
        uv_poll_stop(poll);
        conduit->events->broken(conduit->arg);
    }
}

struct conduit *conduit_open(uv_loop_t *loop, int socket, const struct conduit_events *events,
                             void *arg)
{
    struct conduit *conduit = xcalloc(1, sizeof *conduit);
    conduit->socket = socket;
    conduit->events = events;
    conduit->arg = arg;
    list_init(&conduit->outgoing);
    uv_poll_init(loop, &conduit->poll, socket);
    conduit->poll.data = conduit;
    watch(conduit);
    return conduit;
}

void conduit_send(struct conduit *conduit, struct wire *message)
{
    if (conduit->ended) {
        wire_fini(message);
        return;
    }
    struct queued *item = xmalloc(sizeof *item);
    item->message = *message;
    *message = (struct wire){0};
    list_push_back(&conduit->outgoing, &item->link);
    conduit->queued++;
    flush(conduit);
}

void conduit_collect(struct conduit *conduit)
{
    while (!conduit->ended && wire_receive(&conduit->incoming, conduit->socket) == WIRE_DONE) {
        conduit->events->message(conduit->arg, &conduit->incoming);
        wire_fini(&conduit->incoming);
    }
}

void conduit_flush(struct conduit *conduit)
{
    struct pollfd ready = {.fd = conduit->socket, .events = POLLIN | POLLOUT};
    while (!conduit->ended && conduit->queued &&
           TEMP_FAILURE_RETRY(poll(&ready, 1, FLUSH_PATIENCE_MS)) > 0) {
        while (wire_receive(&conduit->incoming, conduit->socket) == WIRE_DONE)
            wire_fini(&conduit->incoming);
        flush(conduit);
    }
}

static void on_closed(uv_handle_t *handle)
{
    struct conduit *conduit = handle->data;
    list_foreach(item, &conduit->outgoing, struct queued, link)
        dequeue(conduit, item);
    wire_fini(&conduit->incoming);
    close(conduit->socket);
    free(conduit);
}

void conduit_close(struct conduit *conduit)
{
    if (!conduit)
        return;
    conduit->ended = true;
    uv_close((uv_handle_t *)&conduit->poll, on_closed);
}
