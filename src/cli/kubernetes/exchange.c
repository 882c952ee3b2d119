#include "cli/kubernetes/exchange.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "base/json.h"
#include "base/list.h"
#include "base/text.h"
#include "cli/kubernetes/table.h"
#include "eventing/control/control.h"
#include "eventing/plane/history.h"
#include "eventing/plane/totals.h"
#include "kube/peers/call.h"
#include "kube/peers/peers.h"

#define REPORT_PATH "/events/report"

enum {
    BODY_MAX = 2 * PLANE_MAX_EVENT_BYTES,
    REPORT_MS = 1000,
    REPEAT_TICKS =
        10, /* a report that has not changed is sent again, for a leader that restarted */
    CALL_MS = 5000,
};

struct exchange {
    struct kubernetes *k;
    struct delay *tick;
    struct handover *handover;
    struct list adoptions;

    /* While it follows. */
    struct peer_client *leader;
    json_t *told; /* {to, topics} */
    unsigned quiet_ticks;
    bool calling;

    json_t *elsewhere; /* the sum of `reports` */

    /* Shared with the gateway's loops. The first two are by the sender's name. */
    pthread_mutex_t lock;
    json_t *reports, *outcomes, *batches;
    uv_async_t arrived;
};

struct adoption {
    struct list link;
    struct exchange *exchange;
    json_t *receipt; /* {from, serial} */
    struct plane_errand *errand;
};

/* On a gateway's loop, under the lock. Gives the answer. */
static char *take_message(struct exchange *exchange, bool is_report, json_t *message)
{
    const char *from = obj_str(message, "from") ?: "";
    if (is_report) {
        json_object_set(exchange->reports, from, obj_get(message, "topics"));
        return xstrdup("{}");
    }
    if (obj_get(message, "items")) {
        json_object_set_new(exchange->outcomes, from,
                            json_pack("{s:O*}", "serial", obj_get(message, "serial")));
        json_array_append(exchange->batches, message);
        uv_async_send(&exchange->arrived);
    }
    const json_t *outcome = json_object_get(exchange->outcomes, from);
    return obj_equal(obj_get(outcome, "serial"), obj_get(message, "serial")) && outcome
               ? obj_dump(outcome)
               : xstrdup("{\"error\":\"it knows of no such batch\"}");
}

static void on_body(void *arg, struct http_stream *stream, const struct http_body *body)
{
    struct exchange *exchange = arg;
    json_t *message = body->result == HTTP_COLLECTED
                          ? json_loadb(body->data.data, body->data.len, 0, NULL)
                          : NULL;
    if (!message) {
        http_stream_close(stream);
        return;
    }
    bool is_report = slice_eq(http_stream_head(stream)->target, SLICE(REPORT_PATH));
    pthread_mutex_lock(&exchange->lock);
    scoped(free_drop) char *answer = take_message(exchange, is_report, message);
    json_decref(message);
    pthread_mutex_unlock(&exchange->lock);
    http_stream_respond(stream, 200, "application/json", (struct http_fields){0}, slice_of(answer));
}

static void serve(void *exchange, struct http_stream *stream, bool end)
{
    (void)end;
    http_stream_collect(stream, BODY_MAX, on_body, exchange);
}

static void adoption_free(struct adoption *adoption)
{
    list_remove(&adoption->link);
    json_decref(adoption->receipt);
    free(adoption);
}

static void on_adopted(void *arg, int64_t count, const struct err *failure)
{
    (void)count;
    struct adoption *adoption = arg;
    struct exchange *exchange = adoption->exchange;
    pthread_mutex_lock(&exchange->lock);
    json_t *outcome = json_object_get(exchange->outcomes, obj_str(adoption->receipt, "from"));
    if (obj_equal(obj_get(outcome, "serial"), obj_get(adoption->receipt, "serial")))
        obj_set(outcome, failure ? "error" : "done",
                failure ? obj_text(failure->message) : json_true());
    pthread_mutex_unlock(&exchange->lock);
    adoption_free(adoption);
}

static void adopt(struct exchange *exchange, const json_t *batch)
{
    struct adoption *adoption = xmalloc(sizeof *adoption);
    *adoption = (struct adoption){
        .exchange = exchange,
        .receipt = json_pack("{s:s, s:o*}", "from", obj_str(batch, "from") ?: "", "serial",
                             json_deep_copy(obj_get(batch, "serial"))),
    };
    list_push_back(&exchange->adoptions, &adoption->link);
    scoped(err_fini) struct err err = {0};
    if (exchange->k->stopping)
        err_set(&err, ERR_UNAVAILABLE, "it is stopping too");
    else
        adoption->errand = plane_adopt(exchange->k->plane, totals_name(obj_get(batch, "topic")),
                                       obj_get(batch, "items"), on_adopted, adoption, &err);
    if (!adoption->errand)
        on_adopted(adoption, 0, &err);
}

static void on_arrived(uv_async_t *handle)
{
    struct exchange *exchange = handle->data;
    pthread_mutex_lock(&exchange->lock);
    json_auto_t *batches = exchange->batches;
    exchange->batches = json_array();
    pthread_mutex_unlock(&exchange->lock);
    obj_each(batch, batches)
        adopt(exchange, batch);
}

struct peer_client *exchange_connect(struct kubernetes *k, const json_t *peer)
{
    union address address;
    scoped(err_fini) struct err err = {0};
    return address_parse(obj_str(peer, "address") ?: "", &address, &err)
               ? peer_client_new(k->loop, peers_tls(k->peers), &address)
               : NULL;
}

static void on_told(void *arg, const json_t *answer, const char *error)
{
    (void)error;
    struct exchange *exchange = arg;
    exchange->calling = false;
    if (!answer)
        json_decref(take(exchange->told));
}

static void tell_leader(struct exchange *exchange, json_t *leader)
{
    struct kubernetes *k = exchange->k;
    json_auto_t *report = json_pack("{s:s, s:O, s:o}", "from", k->pod_name, "to", leader, "topics",
                                    plane_report(k->plane));
    bool in_use = json_array_size(obj_get(report, "topics")) ||
                  json_array_size(obj_get(exchange->told, "topics"));
    if (!in_use || (obj_equal(report, exchange->told) && ++exchange->quiet_ticks < REPEAT_TICKS))
        return;
    if (!obj_equal(leader, obj_get(exchange->told, "to"))) {
        peer_client_free(exchange->leader);
        exchange->leader = exchange_connect(k, leader);
    }
    if (!exchange->leader)
        return;
    exchange->calling = true;
    exchange->quiet_ticks = 0;
    peer_client_call(exchange->leader, REPORT_PATH, report, CALL_MS, on_told, exchange);
    json_decref(exchange->told);
    exchange->told = take(report);
}

static void add_up(struct exchange *exchange, const json_t *peers)
{
    json_auto_t *sum = json_array();
    json_t *kept = json_object();
    pthread_mutex_lock(&exchange->lock);
    obj_each(peer, peers) {
        const char *name = obj_str(peer, "name");
        json_t *report = exchange->k->leading ? json_object_get(exchange->reports, name) : NULL;
        totals_add(sum, report);
        json_object_set(kept, name, report);
    }
    json_decref(exchange->reports);
    exchange->reports = kept;
    pthread_mutex_unlock(&exchange->lock);
    if (obj_equal(sum, exchange->elsewhere))
        return;
    eventing_control_set_elsewhere(exchange->k->eventing, sum);
    json_decref(exchange->elsewhere);
    exchange->elsewhere = take(sum);
}

static void on_tick(void *arg)
{
    struct exchange *exchange = arg;
    delay_start(exchange->tick, REPORT_MS);
    if (!exchange->k->eventing)
        return;
    json_auto_t *peers = peers_list(exchange->k->peers);
    add_up(exchange, peers);
    obj_each(peer, peers)
        if (obj_bool(peer, "leading", false) && !exchange->calling)
            tell_leader(exchange, peer);
}

json_t *exchange_totals(struct kubernetes *k)
{
    json_t *sum = plane_report(k->plane);
    totals_add(sum, k->exchange->elsewhere);
    return sum;
}

static void *start_exchange(struct kubernetes *k, struct err *err)
{
    (void)err;
    struct exchange *exchange = xmalloc(sizeof *exchange);
    *exchange = (struct exchange){
        .k = k,
        .tick = delay_new(k->loop, on_tick, exchange),
        .reports = json_object(),
        .outcomes = json_object(),
        .batches = json_array(),
    };
    list_init(&exchange->adoptions);
    pthread_mutex_init(&exchange->lock, NULL);
    uv_async_init(k->loop, &exchange->arrived, on_arrived);
    exchange->arrived.data = exchange;
    peers_serve(k->peers, "/events/", serve, exchange);
    delay_start(exchange->tick, REPORT_MS);
    return k->exchange = exchange;
}

static void drain_exchange(struct kubernetes *k, void *state)
{
    struct exchange *exchange = state;
    exchange->handover = handover_start(k);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void stop_exchange(struct kubernetes *k, void *state)
{
    struct exchange *exchange = state;
    k->exchange = NULL;
    handover_free(exchange->handover);
    list_foreach(adoption, &exchange->adoptions, struct adoption, link) {
        plane_errand_cancel(adoption->errand);
        adoption_free(adoption);
    }
    delay_free(exchange->tick);
    peer_client_free(exchange->leader);
    json_decref(exchange->told);
    json_decref(exchange->elsewhere);
    json_decref(exchange->reports);
    json_decref(exchange->outcomes);
    json_decref(exchange->batches);
    pthread_mutex_destroy(&exchange->lock);
    uv_close((uv_handle_t *)&exchange->arrived, on_closed);
}

const struct part exchange_part = {PART_REPLICA, PART_EVENTING, start_exchange, drain_exchange,
                                   stop_exchange};
