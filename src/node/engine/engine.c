#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock_watch.h"
#include "cluster/token.h"
#include "node/engine/state.h"
#include "node/net/resolv.h"

/* One shape for what goes to the engine and for what comes back. */
struct message {
    struct engine *engine;
    struct engine_events events; /* a copy, since an answer may outlive the engine */
    void (*handle)(struct message *message);
    char *ns, *name, *text;
    json_t *json;
    int number;
    union address address;
};

static void deliver(void *arg)
{
    struct message *message = arg;
    message->handle(message);
    free(message->ns);
    free(message->name);
    free(message->text);
    json_decref(message->json);
    free(message);
}

/* Takes the members of `fields`. */
static void post_to(struct mailbox *mailbox, struct engine *engine, struct message fields)
{
    struct message *message = xmalloc(sizeof *message);
    *message = fields;
    message->engine = engine;
    message->events = engine->events;
    mailbox_post(mailbox, deliver, message);
}

static void ask(struct engine *engine, struct message fields)
{
    post_to(engine->thread.mailbox, engine, fields);
}

static void answer(struct engine *engine, struct message fields)
{
    post_to(engine->events.mailbox, engine, fields);
}

static char *workload_key(enum workload_kind kind, const char *ns, const char *name)
{
    return xasprintf("%c/%s/%s", (char)kind, ns, name);
}

static void handle_set(struct message *m)
{
    if (m->json || map_get(&m->engine->workloads, m->text))
        workload_set(workload_ensure(m->engine, m->text), m->json, m->number);
}

void engine_set(struct engine *engine, enum workload_kind kind, const char *ns, const char *name,
                json_t *plan, int replicas)
{
    ask(engine, (struct message){.handle = handle_set,
                                 .text = workload_key(kind, ns, name),
                                 .json = json_incref(plan),
                                 .number = MIN(replicas, ENGINE_MAX_PODS)});
}

static void tell_unknown_wake(struct message *m)
{
    m->events.on_unknown_wake(m->events.arg, m->ns, m->name);
}

static void handle_wake(struct message *m)
{
    scoped(free_drop) char *key = workload_key(WORKLOAD_DEPLOYMENT, m->ns, m->name);
    struct workload *workload = workload_ensure(m->engine, key);
    if (!workload->packed)
        answer(m->engine, (struct message){.handle = tell_unknown_wake,
                                           .ns = take(m->ns),
                                           .name = take(m->name)});
    workload_wake(workload);
}

void engine_wake(struct engine *engine, const char *ns, const char *deployment)
{
    ask(engine,
        (struct message){.handle = handle_wake, .ns = xstrdup(ns), .name = xstrdup(deployment)});
}

static void handle_reconsider(struct message *m)
{
    arbiter_reconsider(m->engine);
}

/* The pass that follows sets the flag again, so a flood of calls makes one message. */
void engine_reconsider(struct engine *engine)
{
    if (engine->contended && atomic_exchange(&engine->contended, false))
        ask(engine, (struct message){.handle = handle_reconsider});
}

static void handle_stop_pod(struct message *m)
{
    struct pod *pod = map_get(&m->engine->pods, m->text);
    if (pod)
        pod_stop(pod);
}

void engine_stop_pod(struct engine *engine, const char *uid)
{
    ask(engine, (struct message){.handle = handle_stop_pod, .text = xstrdup(uid)});
}

/* A request to the keeper, with the answer that it will become. */
struct errand {
    struct list link;
    struct message answer;
};

static struct errand *errand_new(struct message *request, void (*tell)(struct message *))
{
    struct errand *errand = xmalloc(sizeof *errand);
    errand->answer = (struct message){.engine = request->engine,
                                      .handle = tell,
                                      .ns = take(request->ns),
                                      .name = take(request->name),
                                      .address = request->address};
    list_push_back(&request->engine->errands, &errand->link);
    return errand;
}

static void errand_finish(struct errand *errand, int fd, const char *failure)
{
    errand->answer.number = fd;
    errand->answer.text = xstrdup(failure);
    answer(errand->answer.engine, errand->answer);
    list_remove(&errand->link);
    free(errand);
}

static void tell_listening(struct message *m)
{
    m->events.on_listening(m->events.arg, &m->address, m->number, m->text);
}

static void on_listening(void *errand, int fd, const struct err *failure)
{
    errand_finish(errand, fd, failure ? failure->message : NULL);
}

static void handle_listen(struct message *m)
{
    keeper_service_listen(m->engine->keeper, &m->address, on_listening,
                          errand_new(m, tell_listening));
}

void engine_listen(struct engine *engine, const union address *address)
{
    ask(engine, (struct message){.handle = handle_listen, .address = *address});
}

static void tell_claim_removed(struct message *m)
{
    m->events.on_claim_removed(m->events.arg, m->ns, m->name, m->text);
}

static void on_claim_removed(void *errand, const struct err *failure)
{
    errand_finish(errand, -1, failure ? failure->message : NULL);
}

static void handle_remove_claim(struct message *m)
{
    keeper_claim_remove(m->engine->keeper, m->text, on_claim_removed,
                        errand_new(m, tell_claim_removed));
}

void engine_remove_claim(struct engine *engine, const char *ns, const char *name, const char *uid)
{
    ask(engine, (struct message){.handle = handle_remove_claim,
                                 .ns = xstrdup(ns),
                                 .name = xstrdup(name),
                                 .text = xstrdup(uid)});
}

static void handle_prune(struct message *m)
{
    puller_prune(&m->engine->puller);
}

void engine_prune_layers(struct engine *engine)
{
    ask(engine, (struct message){.handle = handle_prune});
}

static void tell_report(struct message *m)
{
    m->events.on_report(m->events.arg, m->json);
}

void engine_post_report(struct engine *engine, json_t *report)
{
    answer(engine, (struct message){.handle = tell_report, .json = report});
}

static void tell_yield(struct message *m)
{
    m->events.on_yield(m->events.arg, m->ns, m->name, m->number);
}

void engine_post_yield(struct engine *engine, const char *ns, const char *revision, int pods)
{
    answer(engine,
           (struct message){
               .handle = tell_yield, .ns = xstrdup(ns), .name = xstrdup(revision), .number = pods});
}

static void tell_found_awake(struct message *m)
{
    m->events.on_found_awake(m->events.arg, m->ns, m->name);
}

void engine_post_found_awake(struct engine *engine, const char *ns, const char *revision)
{
    answer(engine, (struct message){
                       .handle = tell_found_awake, .ns = xstrdup(ns), .name = xstrdup(revision)});
}

static void tell_devices(struct message *m)
{
    m->events.on_devices(m->events.arg, m->json);
}

void engine_post_devices(struct engine *engine)
{
    if (json_array_size(engine->devices))
        answer(engine,
               (struct message){.handle = tell_devices, .json = room_describe_devices(engine)});
}

static void tell_stopped(struct message *m)
{
    m->events.on_stopped(m->events.arg);
}

void engine_notice_idle(struct engine *engine)
{
    if (engine->stopping && !engine->stopped && engine->pods.count == 0) {
        engine->stopped = true;
        answer(engine, (struct message){.handle = tell_stopped});
    }
}

static void handle_stop(struct message *m)
{
    m->engine->stopping = true;
    standbys_drop(m->engine);
    map_foreach(entry, &m->engine->pods)
        pod_stop(entry->value);
    engine_notice_idle(m->engine);
}

void engine_stop(struct engine *engine)
{
    ask(engine, (struct message){.handle = handle_stop});
}

/* The timer of a running pod renews its tokens, whose dates are wrong now. */
static void on_clock_stepped(void *arg, int64_t by_ms)
{
    (void)by_ms;
    struct engine *engine = arg;
    map_foreach(entry, &engine->pods) {
        struct pod *pod = entry->value;
        if (pod->stage == POD_SANDBOXED && delay_armed(pod->timer))
            delay_start(pod->timer, 0);
    }
}

static void handle_begin(struct message *m)
{
    struct engine *engine = m->engine;
    uv_loop_t *loop = &engine->thread.loop;
    keeper_attach(engine->keeper, loop);
    checker_init(&engine->checker, loop);
    engine->puller.loop = loop;
    engine->door = drain_door_new(engine);
    engine->clock_watch = clock_watch_new(loop, on_clock_stepped, engine);
    engine->pass_timer = delay_new(loop, workloads_pass, engine);
    engine->report_timer = delay_new(loop, reports_flush, engine);
    engine->standby_timer = delay_new(loop, standbys_make, engine);
    engine->arbiter_timer = delay_new(loop, arbiter_run, engine);
    adopt_all(engine, m->json);
    engine_post_devices(engine);
    puller_prune(&engine->puller);
}

static void engine_release(struct engine *engine)
{
    token_key_free(engine->token_key);
    json_decref(engine->host_search);
    json_decref(engine->committed);
    json_decref(engine->devices);
    free(engine);
}

struct engine *engine_new(const struct node_options *options, const json_t *devices,
                          json_t *survivors, const struct engine_events *events, struct err *err)
{
    const struct keeper_info *info = keeper_info(options->keeper);
    scoped(resolv_fini) struct resolv resolv = resolv_read(RESOLV_PATH);

    struct engine *engine = xmalloc(sizeof *engine);
    *engine = (struct engine){
        .keeper = options->keeper,
        .hooks = options->hooks,
        .events = *events,
        .token_key = token_key_open(info->state_dir, err),
        .host_ip = address_format_ip(&info->bridge),
        .host_search = json_incref(resolv.search),
        .puller = {.store = options->images, .keeper = options->keeper},
        .log_archive.state_dir = info->state_dir,
        .committed = json_object(),
        .devices = json_deep_copy(devices),
    };
    list_init(&engine->line);
    list_init(&engine->standbys);
    list_init(&engine->touched);
    list_init(&engine->changed);
    list_init(&engine->errands);
    list_init(&engine->execs);
    if (!engine->token_key || !loop_thread_start(&engine->thread, "knap-engine", err)) {
        json_decref(survivors);
        engine_release(engine);
        return NULL;
    }
    ask(engine, (struct message){.handle = handle_begin, .json = survivors});
    return engine;
}

static void end(void *arg)
{
    struct engine *engine = arg;
    drain_door_close(engine->door);
    map_foreach(entry, &engine->pods)
        adopt_note(entry->value);
    map_foreach(entry, &engine->pods)
        pod_free(entry->value);
    map_foreach(entry, &engine->workloads)
        workload_free(entry->value);
    map_fini(&engine->pods);
    map_fini(&engine->workloads);
    list_foreach(errand, &engine->errands, struct errand, link)
        errand_finish(errand, -1, "knap is stopping");
    execs_abandon(engine);
    puller_fini(&engine->puller);
    checker_fini(&engine->checker);
    clock_watch_free(engine->clock_watch);
    delay_free(engine->pass_timer);
    delay_free(engine->report_timer);
    delay_free(engine->arbiter_timer);
    delay_free(engine->standby_timer);
    keeper_detach(engine->keeper);
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    loop_thread_join(&engine->thread, end, engine);
    engine_release(engine);
}
