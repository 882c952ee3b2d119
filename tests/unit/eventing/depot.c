#include "eventing/depot.h"

#include <unistd.h>

#include "base/delay.h"
#include "base/mailbox.h"
#include "base/text.h"
#include "http/pool.h"
#include "http/server.h"

enum {
    FIELDS_MAX = 32
};

static const char *keep(struct depot *depot, char *text)
{
    const char *kept = map_put(&depot->kept, text, NULL);
    free(text);
    return kept;
}

static struct letter *letter_new(struct letter ***list, size_t *count)
{
    *list = xreallocarray(*list, *count + 1, sizeof(struct letter *));
    return (*list)[(*count)++] = xcalloc(1, sizeof(struct letter));
}

static void letter_fill(struct letter *letter, const struct http_head *head, struct slice body)
{
    letter->fields = json_object();
    for (size_t i = 0; i < head->fields.count; i++) {
        struct http_field field = head->fields.items[i];
        scoped(free_drop) char *name = slice_dup(field.name);
        for (char *c = name; *c; c++)
            *c = ascii_lower(*c);
        json_object_set_new(letter->fields, name, json_stringn(field.value.data, field.value.len));
    }
    buf_add_slice(&letter->body, body);
}

static void letters_free(struct letter **list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        json_decref(list[i]->fields);
        buf_fini(&list[i]->body);
        free(list[i]->path);
        free(list[i]);
    }
    free(list);
}

const char *letter_field(const struct letter *letter, const char *name)
{
    return json_string_value(json_object_get(letter->fields, name));
}

static struct http_fields parse_fields(const char *text, struct http_field items[FIELDS_MAX])
{
    size_t count = 0;
    for (struct slice rest = slice_of(text); rest.len; count++) {
        struct slice line = slice_cut(&rest, '\n');
        items[count].name = slice_cut(&line, ':');
        items[count].value = slice_trim(line);
    }
    return (struct http_fields){items, count};
}

void depot_answer(struct letter *letter, int status, const char *fields, const char *body)
{
    struct http_field items[FIELDS_MAX];
    http_stream_respond(take(letter->stream), status, NULL, parse_fields(fields, items),
                        slice_of(body));
}

static void on_collected(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct depot *depot = arg;
    if (body->result != HTTP_COLLECTED) {
        http_stream_close(stream);
        return;
    }
    struct letter *letter = letter_new(&depot->received, &depot->received_count);
    letter->stream = stream;
    letter->path = slice_dup(http_stream_head(stream)->target);
    letter_fill(letter, http_stream_head(stream), body->data);
    if (depot->subscriber)
        depot->subscriber(depot, letter);
    else
        depot_answer(letter, 202, NULL, NULL);
}

static void on_request(void *arg, struct http_stream *stream, const struct http_head *head,
                       bool end)
{
    struct depot *depot = arg;
    if (!depot->station || !station_offer(depot->station, stream, end))
        http_stream_collect(stream, 64 << 20, on_collected, depot);
}

static void post(struct gateway_loop *loop, void (*run)(void *arg), void *arg)
{
    mailbox_post(((struct depot *)loop)->mailbox, run, arg);
}

static struct gateway_claim *no_claim(struct gateway_loop *loop, const struct http_head *request,
                                      void (*settled)(void *arg), void *arg)
{
    return NULL;
}

void depot_start(struct depot *depot)
{
    depot->plane = plane_new(&depot->loop, depot->path,
                             &(struct plane_host){1, .post = post, .claim_new = no_claim});
    depot->station =
        station_start(depot->plane, 0, (struct gateway_loop *)depot, &depot->loop, depot->http);
}

static void raise_flag(void *flag)
{
    *(bool *)flag = true;
}

void depot_stop(struct depot *depot)
{
    bool posts_have_run = false;
    station_stop(take(depot->station));
    mailbox_post(depot->mailbox, raise_flag, &posts_have_run);
    depot_until(depot, posts_have_run);
    plane_free(take(depot->plane));
}

static void on_tick(void *arg)
{
}

void depot_turn(struct depot *depot, int64_t deadline_ms, const char *what)
{
    if (clock_mono_ms() > deadline_ms)
        fail_msg("still waiting for %s", what);
    uv_update_time(&depot->loop);
    delay_start(depot->tick, 5);
    uv_run(&depot->loop, UV_RUN_ONCE);
}

int depot_setup(void **state)
{
    struct depot *depot = *state = xcalloc(1, sizeof *depot);
    scoped(err_fini) struct err err = {0};
    uv_loop_init(&depot->loop);
    depot->dir = unit_dir_new();
    depot->path = xasprintf("%s/events.db", depot->dir);
    depot->mailbox = mailbox_new(&depot->loop);
    depot->tick = delay_new(&depot->loop, on_tick, NULL);
    depot->http = http_loop_new(&depot->loop);
    address_from_ip("127.0.0.1", 0, &depot->address);
    int fd = address_listen(&depot->address, &err);
    depot->server = http_server_new(
        depot->http, &(struct http_server_options){fd, .on_request = on_request, .arg = depot},
        &err);
    close(fd);
    depot->pool = http_pool_new(depot->http, &(struct http_pool_options){depot->address});
    depot_start(depot);
    return 0;
}

int depot_teardown(void **state)
{
    struct depot *depot = *state;
    if (depot->plane)
        depot_stop(depot);
    depot_until(depot, !depot->open_posts);
    http_pool_free(depot->pool);
    http_server_free(depot->server);
    uv_run(&depot->loop, UV_RUN_NOWAIT);
    for (size_t i = 0; i < depot->received_count; i++)
        http_stream_close(depot->received[i]->stream);
    http_loop_free(depot->http);
    delay_free(depot->tick);
    mailbox_close(depot->mailbox);
    uv_run(&depot->loop, UV_RUN_DEFAULT);
    int result = uv_loop_close(&depot->loop);

    letters_free(depot->received, depot->received_count);
    letters_free(depot->answers, depot->answer_count);
    map_fini(&depot->kept);
    unit_dir_drop(&depot->dir);
    free(depot->path);
    free(depot);
    return result;
}

struct plane_destination depot_at(struct depot *depot, const char *path)
{
    return (struct plane_destination){
        keep(depot, xasprintf("http://%s%s", address_format(&depot->address).text, path))};
}

void depot_put(struct depot *depot, struct plane_topic topic, struct plane_subscriber *subscribers,
               size_t count)
{
    scoped(err_fini) struct err err = {0};
    for (size_t i = 0; i < count; i++)
        subscribers[i].uid = subscribers[i].name;
    topic.name = topic.name.name ? topic.name : DEPOT_BROKER;
    topic.uid = topic.uid ?: "first";
    topic.subscribers = subscribers;
    topic.subscriber_count = count;
    if (!plane_put_topic(depot->plane, &topic, &err))
        fail_msg("%s", err.message);
}

struct plane_subscriber_state depot_state(struct depot *depot, const char *subscriber)
{
    struct plane_subscriber_state state;
    assert_true(plane_read_subscriber(depot->plane, DEPOT_BROKER, subscriber, &state));
    return state;
}

struct post {
    struct depot *depot;
    struct letter *answer;
};

static void on_answer(void *arg, struct http_stream *stream, const struct http_body *body)
{
    scoped(free_drop) struct post *post = arg;
    post->depot->open_posts--;
    post->answer->status = -1;
    if (body->result == HTTP_COLLECTED) {
        post->answer->status = http_stream_head(stream)->status;
        letter_fill(post->answer, http_stream_head(stream), body->data);
    }
    http_stream_close(stream);
}

struct letter *depot_post(struct depot *depot, const char *method, const char *host,
                          const char *target, const char *fields, struct slice body)
{
    struct http_field items[FIELDS_MAX];
    struct http_head head = {
        .method = slice_of(method),
        .authority = slice_of(host),
        .target = slice_of(target),
        .fields = parse_fields(fields, items),
        .length = body.len,
    };
    head.sized = !http_fields_get(head.fields, SLICE("Chunked")).data;
    struct post *post = xmalloc(sizeof *post);
    *post = (struct post){depot, letter_new(&depot->answers, &depot->answer_count)};
    depot->open_posts++;
    struct http_stream *stream = http_pool_request(depot->pool, &head, false, NULL, NULL);
    http_stream_send(stream, body);
    http_stream_end(stream, (struct http_fields){0});
    http_stream_collect(stream, 1 << 20, on_answer, post);
    return post->answer;
}

const char *depot_event(struct depot *depot, const char *id, const char *more)
{
    return keep(depot, xasprintf("%s%sce-specversion: 1.0\nce-source: /s\nce-type: t\nce-id: %s",
                                 more ?: "", more ? "\n" : "", id));
}

int depot_send(struct depot *depot, const char *id, const char *more, struct slice body)
{
    struct letter *answer =
        depot_post(depot, "POST", DEPOT_HOST, "/ns/b", depot_event(depot, id, more), body);
    depot_until(depot, answer->status);
    return answer->status;
}

const char *depot_ids(struct depot *depot, const char *path)
{
    struct buf ids = {0};
    for (size_t i = 0; i < depot->received_count; i++)
        if (text_eq(depot->received[i]->path, path))
            buf_printf(&ids, "%s%s", ids.len ? " " : "", letter_field(depot->received[i], "ce-id"));
    return keep(depot, buf_take(&ids));
}

size_t depot_count(const struct depot *depot, const char *path)
{
    size_t count = 0;
    for (size_t i = 0; i < depot->received_count; i++)
        count += text_eq(depot->received[i]->path, path);
    return count;
}

struct letter *depot_letter(struct depot *depot, const char *path, size_t index)
{
    depot_until(depot, depot_count(depot, path) > index);
    for (size_t i = 0;; i++)
        if (text_eq(depot->received[i]->path, path) && index-- == 0)
            return depot->received[i];
}
