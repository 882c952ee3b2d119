/* Owners that act at random, from within their callbacks and outside them, on any stream. Whatever
 * the order, nothing calls back inline, a body that ends is whole, and no stream is left hanging.
 */
#include "http/rig.h"

enum {
    MAX_ACTORS = 24,
    SEEDS = 5,
    STEPS = 400,
};

struct actor {
    struct http_stream *stream; /* NULL for a free place */
    bool head_sent, out_ended, in_ended, failed, blocked;
    size_t sent, received;
};

static struct {
    struct rig *rig;
    struct actor actors[MAX_ACTORS];
    unsigned seed;
    bool acting, winding_up;
    size_t whole_bodies;
} world;

static const struct http_events events;

static unsigned roll(unsigned sides)
{
    return (unsigned)rand_r(&world.seed) % sides;
}

static struct actor *free_place(void)
{
    for (size_t i = 0; i < MAX_ACTORS; i++)
        if (!world.actors[i].stream)
            return memset(&world.actors[i], 0, sizeof world.actors[i]);
    return NULL;
}

static void send_head(struct actor *actor)
{
    if (!actor->head_sent)
        http_stream_send_head(actor->stream, &(struct http_head){.status = 200}, false);
    actor->head_sent = true;
}

static void send_some(struct actor *actor)
{
    static const char zeros[150 * 1000];
    if (actor->out_ended || actor->blocked)
        return;
    size_t size = roll(4) ? roll(100) : roll(sizeof zeros);
    send_head(actor);
    actor->blocked = !http_stream_send(actor->stream, (struct slice){zeros, size});
    actor->sent += size;
}

static void send_end(struct actor *actor)
{
    scoped(free_drop) char *total = xasprintf("%zu", actor->sent);
    struct http_field field = {SLICE("total"), slice_of(total)};
    send_head(actor);
    http_stream_end(actor->stream, (struct http_fields){&field, 1});
    actor->out_ended = true;
}

static void request(struct actor *actor)
{
    struct http_head head = {.method = SLICE("POST"), .target = SLICE("/")};
    *actor = (struct actor){.head_sent = true};
    actor->stream = http_pool_request(world.rig->pool, &head, false, &events, actor);
}

static void act(struct actor *actor)
{
    unsigned choice = roll(20);
    if (world.winding_up || (!actor->stream && choice > 5))
        return;
    world.acting = true;
    if (!actor->stream)
        request(actor);
    else if (choice == 0 || actor->failed || (actor->in_ended && actor->out_ended))
        http_stream_close(take(actor->stream));
    else if (choice < 4)
        http_stream_pause(actor->stream);
    else if (choice < 9)
        http_stream_resume(actor->stream);
    else if (choice < 12)
        send_end(actor);
    else
        send_some(actor);
    world.acting = false;
}

static void react(struct actor *actor)
{
    assert_true(actor->stream && !world.acting);
    if (roll(2))
        act(roll(2) ? actor : &world.actors[roll(MAX_ACTORS)]);
}

static void on_head(void *actor, const struct http_head *head, bool end)
{
    ((struct actor *)actor)->in_ended = end;
    react(actor);
}

static void on_data(void *actor, struct slice data)
{
    ((struct actor *)actor)->received += data.len;
    react(actor);
}

static void on_end(void *arg, struct http_fields trailers)
{
    struct actor *actor = arg;
    scoped(free_drop) char *total = xasprintf("%zu", actor->received);
    assert_false(actor->in_ended || actor->failed);
    assert_slice(http_fields_get(trailers, SLICE("total")), total);
    actor->in_ended = true;
    world.whole_bodies++;
    react(actor);
}

static void on_room(void *actor)
{
    ((struct actor *)actor)->blocked = false;
    react(actor);
}

static void on_error(void *arg, const struct http_failure *failure)
{
    struct actor *actor = arg;
    if (actor->failed ||
        (failure->error != HTTP_ERROR_CLOSED && failure->error != HTTP_ERROR_RESET))
        fail_msg("%s", failure->message);
    actor->failed = true;
    react(actor);
}

static const struct http_events events = {on_head, on_data, on_end, on_room, on_error};

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    struct actor *actor = free_place();
    if (!actor) {
        http_stream_close(stream);
        return;
    }
    *actor = (struct actor){.stream = stream, .in_ended = end};
    http_stream_watch(stream, &events, actor);
    react(actor);
}

/* Each owner reads on, ends its body once it has room, and closes when nothing more can come. */
static bool wound_up(void)
{
    bool done = true;
    for (struct actor *actor = world.actors; actor < world.actors + MAX_ACTORS; actor++) {
        if (!actor->stream)
            continue;
        http_stream_resume(actor->stream);
        if (!actor->blocked && !actor->out_ended)
            send_end(actor);
        if (actor->failed || (actor->in_ended && actor->out_ended))
            http_stream_close(take(actor->stream));
        done = false;
    }
    return done;
}

static void test_any_order(void **state)
{
    static const enum link routes[][2] = {
        {LINK_H1},          {LINK_H2},          {LINK_TLS_H1},      {LINK_TLS_ALPN},
        {LINK_H1, LINK_H1}, {LINK_H1, LINK_H2}, {LINK_H2, LINK_H1}, {LINK_H2, LINK_H2}};
    for (unsigned seed = 0; seed < SEEDS * countof(routes); seed++) {
        const enum link *route = routes[seed % countof(routes)];
        scoped(rig_drop) struct rig *rig =
            rig_new((struct rig_options){route[0], route[1], .server.on_request = on_request});
        print_message("route %zu, seed %u\n", seed % countof(routes), seed);
        world.rig = rig;
        world.seed = seed;
        world.winding_up = false;
        for (int step = 0; step < STEPS; step++) {
            act(&world.actors[roll(MAX_ACTORS)]);
            if (roll(4) == 0)
                uv_run(&rig->uv, UV_RUN_NOWAIT);
        }
        world.winding_up = true;
        rig_until(rig, wound_up());
    }
    assert_true(world.whole_bodies > SEEDS * countof(routes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_any_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
