/* The requests that the server makes on its loop. Each is a call that waits for one answer. */
#include "node/keeper/client.h"

#include <assert.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/file.h"
#include "base/json.h"
#include "node/keeper/conduit.h"

struct keeper_pod {
    struct list link;
    struct keeper *keeper;
    uint64_t id;
    const struct keeper_pod_events *events;
    void *arg;
};

struct keeper_call {
    struct list link;
    uint64_t id;
    enum keeper_verb verb;
    bool too_large;
    struct keeper_pod *pod; /* set if the answer is one of its events */
    char *container;
    keeper_done_fn *done;
    void (*ports_done)(void *, const struct keeper_port *, size_t);
    void (*exec_done)(void *, const struct keeper_exec_result *, const struct err *);
    void (*listen_done)(void *, int, const struct err *);
    command_started_fn *session_done;
    void *arg;
};

void keeper_cancel(struct keeper_call *call)
{
    list_remove(&call->link);
    free(call->container);
    free(call);
}

static void tell_pod(const struct keeper_call *call, const struct keeper_answer *answer,
                     const struct err *failure)
{
    const struct keeper_pod *pod = call->pod;
    if (call->verb == KEEPER_CREATE_POD) {
        pod->events->created(pod->arg, failure ? NULL : &answer->address, failure);
    } else if (failure) {
        pod->events->start_failed(pod->arg, call->container, failure);
    } else {
        pod->events->started(pod->arg, call->container, answer->number);
    }
}

/* May take the descriptors of the message that brought the answer. */
static void finish(struct keeper_call *call, const struct keeper_answer *answer,
                   struct wire *message)
{
    size_t fds_due = call->session_done ? COMMAND_STREAMS : call->listen_done ? 1 : 0;
    scoped(err_fini) struct err err = {0};
    if (answer->error)
        err_set(&err, answer->error, "%s", answer->text);
    else if (message->fd_count < fds_due)
        err_set(&err, ERR_UNAVAILABLE, "too many files are open: raise ulimit -n");
    const struct err *failure = err.code ? &err : NULL;
    list_remove(&call->link);
    if (call->pod) {
        tell_pod(call, answer, failure);
    } else if (call->ports_done) {
        scoped(free_drop) void *ports = xmemdup(answer->data.data ?: "", answer->data.len);
        call->ports_done(call->arg, ports, answer->data.len / sizeof(struct keeper_port));
    } else if (call->exec_done) {
        const struct keeper_exec_result result = {answer->number, answer->killed, answer->text};
        call->exec_done(call->arg, failure ? NULL : &result, failure);
    } else if (call->listen_done) {
        call->listen_done(call->arg, failure ? -1 : take_fd(message->fds[0]), failure);
    } else if (call->session_done) {
        if (!failure)
            message->fd_count = 0;
        call->session_done(call->arg, failure ? NULL : message->fds, failure);
    } else if (call->done) {
        call->done(call->arg, failure);
    }
    keeper_cancel(call);
}

static void on_message(void *arg, struct wire *message)
{
    struct keeper *keeper = arg;
    struct keeper_answer answer = {0};
    wire_answer(message, &answer);
    if (answer.exited) {
        const struct keeper_exit exit = {answer.number, answer.signal, answer.killed, answer.text};
        list_foreach(pod, &keeper->pods, struct keeper_pod, link) {
            if (pod->id == answer.call) {
                pod->events->exited(pod->arg, answer.exited, &exit);
                return;
            }
        }
        return;
    }
    list_foreach(call, &keeper->calls, struct keeper_call, link) {
        if (call->id == answer.call) {
            finish(call, &answer, message);
            return;
        }
    }
}

static struct keeper_call *first_hopeless(struct keeper *keeper)
{
    list_foreach(call, &keeper->calls, struct keeper_call, link)
        if (keeper->gone || call->too_large)
            return call;
    return NULL;
}

/* One call at a time, since its callback may cancel others or detach. */
static void on_refusal(void *arg)
{
    static const struct keeper_answer gone = {.error = ERR_UNAVAILABLE,
                                              .text = "the keeper is gone"};
    static const struct keeper_answer too_large = {
        .error = ERR_TOO_LARGE, .text = "the pod's files and settings are larger than 16 MiB"};
    struct keeper *keeper = arg;
    struct keeper_call *call = first_hopeless(keeper);
    if (!call)
        return;
    delay_start(keeper->refusal, 0);
    finish(call, call->too_large ? &too_large : &gone, &(struct wire){0});
}

static void on_broken(void *arg)
{
    struct keeper *keeper = arg;
    keeper->gone = true;
    delay_start(keeper->refusal, 0);
}

void keeper_attach(struct keeper *keeper, uv_loop_t *loop)
{
    static const struct conduit_events events = {.message = on_message, .broken = on_broken};
    assert(keeper->socket >= 0);
    keeper->refusal = delay_new(loop, on_refusal, keeper);
    list_init(&keeper->calls);
    list_init(&keeper->pods);
    keeper->conduit = conduit_open(loop, take_fd(keeper->socket), &events, keeper);
}

void keeper_detach(struct keeper *keeper)
{
    list_foreach(call, &keeper->calls, struct keeper_call, link)
        keeper_cancel(call);
    list_foreach(pod, &keeper->pods, struct keeper_pod, link)
        free(pod);
    list_init(&keeper->pods);
    delay_free(take(keeper->refusal));
    conduit_flush(keeper->conduit);
    conduit_close(take(keeper->conduit));
}

/* Takes `fd`, unless it is negative. */
static struct keeper_call *ask_with(struct keeper *keeper, struct keeper_request *request, int fd,
                                    keeper_done_fn *done, void *arg)
{
    struct keeper_call *call = xcalloc(1, sizeof *call);
    call->id = request->call = ++keeper->last_call;
    call->verb = request->verb;
    call->done = done;
    call->arg = arg;
    list_push_back(&keeper->calls, &call->link);

    scoped(wire_fini) struct wire message = {0};
    wire_request(&message, request);
    if (fd >= 0)
        wire_add_fd(&message, fd);
    call->too_large = message.body.len > WIRE_MAX_BYTES;
    if (call->too_large || keeper->gone)
        delay_start(keeper->refusal, 0);
    else
        conduit_send(keeper->conduit, &message);
    return call;
}

static struct keeper_call *ask_pod(struct keeper_pod *pod, struct keeper_request *request,
                                   keeper_done_fn *done, void *arg)
{
    request->pod = pod->id;
    return ask_with(pod->keeper, request, -1, done, arg);
}

struct keeper_call *keeper_layer_unpack(struct keeper *keeper, const char *diff_id, int blob_fd,
                                        keeper_done_fn *done, void *arg)
{
    struct keeper_request request = {.verb = KEEPER_UNPACK, .name = diff_id};
    return ask_with(keeper, &request, blob_fd, done, arg);
}

struct keeper_call *keeper_layers_prune(struct keeper *keeper, const char *const *keep,
                                        keeper_done_fn *done, void *arg)
{
    struct keeper_request request = {.verb = KEEPER_PRUNE, .list = keep};
    return ask_with(keeper, &request, -1, done, arg);
}

struct keeper_call *keeper_claim_remove(struct keeper *keeper, const char *claim,
                                        keeper_done_fn *done, void *arg)
{
    struct keeper_request request = {.verb = KEEPER_REMOVE_CLAIM, .name = claim};
    return ask_with(keeper, &request, -1, done, arg);
}

struct keeper_call *
keeper_service_listen(struct keeper *keeper, const union address *address,
                      void (*done)(void *arg, int fd, const struct err *failure), void *arg)
{
    struct keeper_request request = {.verb = KEEPER_LISTEN, .address = *address};
    struct keeper_call *call = ask_with(keeper, &request, -1, NULL, arg);
    call->listen_done = done;
    return call;
}

static struct keeper_pod *pod_new(struct keeper *keeper, uint64_t id,
                                  const struct keeper_pod_events *events, void *arg)
{
    struct keeper_pod *pod = xmalloc(sizeof *pod);
    *pod = (struct keeper_pod){.keeper = keeper, .id = id, .events = events, .arg = arg};
    list_push_back(&keeper->pods, &pod->link);
    return pod;
}

/* Waits for the answer to a call that the last server made. */
static void inherit_call(struct keeper_pod *pod, const json_t *outcome, const char *container)
{
    if (!obj_get(outcome, "call"))
        return;
    struct keeper_call *call = xmalloc(sizeof *call);
    *call = (struct keeper_call){.id = obj_int(outcome, "call", 0),
                                 .verb = container ? KEEPER_START : KEEPER_CREATE_POD,
                                 .pod = pod,
                                 .container = xstrdup(container)};
    list_push_back(&pod->keeper->calls, &call->link);
}

struct keeper_pod *keeper_pod_adopt(struct keeper *keeper, const json_t *survivor,
                                    const struct keeper_pod_events *events, void *arg)
{
    struct keeper_pod *pod = pod_new(keeper, obj_int(survivor, "id", 0), events, arg);
    const json_t *runs = obj_get(survivor, "runs");
    inherit_call(pod, obj_get(survivor, "sandbox"), NULL);
    obj_each_key(container, runs)
        inherit_call(pod, json_object_get(runs, container), container);
    return pod;
}

void keeper_pod_note(struct keeper_pod *pod, enum keeper_note which, const json_t *note)
{
    scoped(buf_fini) struct buf text = {0};
    scoped(wire_fini) struct wire message = {0};
    obj_write(&text, note);
    wire_request(&message, &(struct keeper_request){.verb = KEEPER_NOTE,
                                                    .pod = pod->id,
                                                    .number = which,
                                                    .data = buf_slice(&text)});
    conduit_send(pod->keeper->conduit, &message);
}

struct keeper_pod *keeper_pod_create(struct keeper *keeper, const struct keeper_pod_spec *spec,
                                     const struct keeper_pod_events *events, void *arg)
{
    struct keeper_request request = {.verb = KEEPER_CREATE_POD, .pod_spec = *spec};
    struct keeper_call *call = ask_with(keeper, &request, -1, NULL, NULL);
    call->pod = pod_new(keeper, call->id, events, arg);
    return call->pod;
}

void keeper_pod_redirect(struct keeper_pod *pod, const struct keeper_pod_events *events, void *arg)
{
    pod->events = events;
    pod->arg = arg;
}

struct keeper_call *keeper_pod_remove(struct keeper_pod *pod, keeper_done_fn *done, void *arg)
{
    list_foreach(call, &pod->keeper->calls, struct keeper_call, link)
        if (call->pod == pod)
            keeper_cancel(call);
    struct keeper_request request = {.verb = KEEPER_REMOVE_POD};
    struct keeper_call *removal = ask_pod(pod, &request, done, arg);
    list_remove(&pod->link);
    free(pod);
    return removal;
}

struct keeper_call *keeper_volume_update(struct keeper_pod *pod, const char *volume,
                                         const struct keeper_file *files, size_t file_count,
                                         keeper_done_fn *done, void *arg)
{
    struct keeper_request request = {
        .verb = KEEPER_UPDATE_VOLUME,
        .volume = {.name = volume, .files = files, .file_count = file_count},
    };
    return ask_pod(pod, &request, done, arg);
}

struct keeper_call *
keeper_pod_ports(struct keeper_pod *pod,
                 void (*done)(void *arg, const struct keeper_port *ports, size_t count), void *arg)
{
    struct keeper_request request = {.verb = KEEPER_LIST_PORTS};
    struct keeper_call *call = ask_pod(pod, &request, NULL, arg);
    call->ports_done = done;
    return call;
}

struct keeper_call *keeper_pod_expose_loopback(struct keeper_pod *pod, uint16_t port,
                                               keeper_done_fn *done, void *arg)
{
    struct keeper_request request = {.verb = KEEPER_EXPOSE_LOOPBACK, .number = port};
    return ask_pod(pod, &request, done, arg);
}

struct keeper_call *keeper_pod_freeze(struct keeper_pod *pod, keeper_done_fn *done, void *arg)
{
    return ask_pod(pod, &(struct keeper_request){.verb = KEEPER_FREEZE}, done, arg);
}

struct keeper_call *keeper_pod_reclaim(struct keeper_pod *pod, keeper_done_fn *done, void *arg)
{
    return ask_pod(pod, &(struct keeper_request){.verb = KEEPER_RECLAIM}, done, arg);
}

struct keeper_call *keeper_pod_thaw(struct keeper_pod *pod, keeper_done_fn *done, void *arg)
{
    return ask_pod(pod, &(struct keeper_request){.verb = KEEPER_THAW}, done, arg);
}

void keeper_container_start(struct keeper_pod *pod, const struct keeper_container_spec *spec)
{
    struct keeper_request request = {.verb = KEEPER_START, .container = *spec};
    struct keeper_call *call = ask_pod(pod, &request, NULL, NULL);
    call->pod = pod;
    call->container = xstrdup(spec->name);
}

void keeper_container_prepare(struct keeper_pod *pod, const struct keeper_container_spec *spec)
{
    ask_pod(pod, &(struct keeper_request){.verb = KEEPER_PREPARE, .container = *spec}, NULL, NULL);
}

void keeper_container_signal(struct keeper_pod *pod, const char *container, int signal)
{
    struct keeper_request request = {.verb = KEEPER_SIGNAL, .name = container, .number = signal};
    ask_pod(pod, &request, NULL, NULL);
}

struct keeper_call *keeper_container_exec(
    struct keeper_pod *pod, const char *container, const char *const *args, int64_t timeout_ms,
    void (*done)(void *arg, const struct keeper_exec_result *result, const struct err *failure),
    void *arg)
{
    struct keeper_request request = {
        .verb = KEEPER_EXEC, .name = container, .list = args, .number = timeout_ms};
    struct keeper_call *call = ask_pod(pod, &request, NULL, arg);
    call->exec_done = done;
    return call;
}

struct keeper_call *keeper_session_start(struct keeper_pod *pod, const struct command_spec *spec,
                                         command_started_fn *started, void *arg)
{
    struct keeper_request request = {.verb = KEEPER_SESSION,
                                     .name = spec->container,
                                     .list = spec->args,
                                     .number = spec->terminal};
    struct keeper_call *call = ask_pod(pod, &request, NULL, arg);
    call->session_done = started;
    return call;
}
