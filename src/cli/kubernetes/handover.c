/* Topic by topic and page by page: read, send, ask until it is stored. A page that fails goes to
 * the next peer. A topic is deleted here only once all of it is elsewhere, so a hand-over that is
 * cut short can repeat events but loses none that the volume keeps. */
#include <inttypes.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/encode.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/kubernetes/exchange.h"
#include "eventing/plane/history.h"
#include "eventing/plane/totals.h"
#include "kube/install/names.h"
#include "kube/peers/call.h"
#include "kube/peers/peers.h"

enum {
    PAGE_EVENTS = 1000,
    CALL_MS = 10 * 1000,
    ASK_MS = 10,
    RETRY_MS = 500,
    PATIENCE_MS = 20 * 1000, /* without a page that is taken */
};

struct handover {
    struct kubernetes *k;
    json_t *topics; /* that are left; the first is under way */
    struct delay *timer;
    struct plane_errand *reading;
    struct peer_client *peer;
    bool look_again; /* a drain that was cut short lets late events in */
    size_t turn;     /* among the peers */

    int64_t from, next, moved, give_up_ms;
    bool more;
    json_t *receipt; /* {from, serial}, while a page is at a peer */
    int64_t serial, page_count;
};

static int64_t undelivered(const json_t *topic)
{
    int64_t count = 0;
    obj_each(subscriber, obj_get(topic, "subscribers"))
        count += obj_int(subscriber, "backlog", 0) + obj_int(subscriber, "failed", 0);
    return count;
}

/* Whether a pod of this name will start again, on this volume. In doubt it will not. */
static bool will_return(const struct kubernetes *k)
{
    if (!k->in_pod)
        return true;
    json_auto_t *set = cluster_get(k->cluster, KIND_STATEFUL_SET, SYSTEM_NAMESPACE, INSTALL_NAME);
    const char *dash = strrchr(k->pod_name, '-');
    uint64_t ordinal;
    return json_array_size(obj_get(set, "spec.volumeClaimTemplates")) && !obj_deleting(set) &&
           dash && slice_to_u64(slice_of(dash + 1), INT32_MAX, &ordinal) &&
           (int64_t)ordinal < obj_int(set, "spec.replicas", 1);
}

static const json_t *current(const struct handover *handover)
{
    return json_array_get(handover->topics, 0);
}

static void next_topic(struct handover *handover)
{
    json_array_remove(handover->topics, 0);
    handover->from = handover->moved = 0;
    delay_start(handover->timer, 0);
}

static void give_up(struct handover *handover, const char *why)
{
    const json_t *topic = current(handover);
    handover->look_again = false; /* it would send its first pages twice */
    log_error("eventing",
              "%s %s/%s has undelivered events that stay on this replica's volume, and are lost "
              "if that is deleted: %s",
              obj_str(topic, "kind"), obj_str(topic, "namespace"), obj_str(topic, "name"), why);
    next_topic(handover);
}

static void retry(struct handover *handover, const char *why)
{
    json_decref(take(handover->receipt));
    handover->turn++;
    handover->give_up_ms = handover->give_up_ms ?: clock_mono_ms() + PATIENCE_MS;
    if (clock_mono_ms() < handover->give_up_ms)
        delay_start(handover->timer, RETRY_MS);
    else
        give_up(handover, why);
    peer_client_free(take(handover->peer));
}

static void finish_page(struct handover *handover)
{
    json_decref(take(handover->receipt));
    handover->moved += handover->page_count;
    handover->from = handover->next;
    if (handover->page_count)
        handover->give_up_ms = 0;
    const json_t *topic = current(handover);
    struct plane_topic_state state = {0};
    plane_read_topic(handover->k->plane, totals_name(topic), &state);
    if (handover->more || state.extent.end > handover->from) {
        delay_start(handover->timer, 0);
        return;
    }
    log_info("eventing", "handed %" PRId64 " events of %s %s/%s to another replica",
             handover->moved, obj_str(topic, "kind"), obj_str(topic, "namespace"),
             obj_str(topic, "name"));
    plane_remove_topic(handover->k->plane, totals_name(topic));
    next_topic(handover);
}

static void on_answer(void *arg, const json_t *answer, const char *error)
{
    struct handover *handover = arg;
    if (!answer || obj_str(answer, "error"))
        retry(handover, error ?: obj_str(answer, "error"));
    else if (obj_bool(answer, "done", false))
        finish_page(handover);
    else
        delay_start(handover->timer, ASK_MS);
}

static json_t *items_of(const struct plane_page *page)
{
    static const char *const open[] = {"Waiting", "Retrying", "Failed", NULL};
    json_t *items = json_array();
    for (const struct plane_item *item = page->items; item < page->items + page->count; item++) {
        json_auto_t *names = json_array();
        obj_each(delivery, item->deliveries)
            if (text_in(obj_str(delivery, "state"), open))
                json_array_append(names, obj_get(delivery, "subscriber"));
        if (!json_array_size(names))
            continue;
        scoped(buf_fini) struct buf text = {0};
        base64_encode(&text, item->event.data, item->event.len);
        json_array_append_new(items,
                              json_pack("{s:s, s:O}", "event", text.data, "subscribers", names));
    }
    return items;
}

static json_t *staying_peers(struct kubernetes *k)
{
    json_auto_t *all = peers_list(k->peers);
    json_t *staying = json_array();
    obj_each(peer, all)
        if (obj_bool(peer, "staying", false))
            json_array_append(staying, peer);
    return staying;
}

static void send_items(struct handover *handover, json_t *items)
{
    json_auto_t *peers = staying_peers(handover->k);
    if (!json_array_size(peers)) {
        retry(handover, "no other replica takes them");
        return;
    }
    const json_t *peer = json_array_get(peers, handover->turn % json_array_size(peers));
    handover->peer = handover->peer ?: exchange_connect(handover->k, peer);
    if (!handover->peer) {
        retry(handover, "the other replica has no address");
        return;
    }
    handover->receipt = json_pack("{s:s, s:I}", "from", handover->k->pod_name, "serial",
                                  (json_int_t)++handover->serial);
    json_auto_t *batch = json_deep_copy(handover->receipt);
    obj_set(batch, "topic", json_deep_copy(current(handover)));
    obj_set(batch, "topic.subscribers", NULL);
    obj_set(batch, "items", json_incref(items));
    peer_client_call(handover->peer, EXCHANGE_BATCH_PATH, batch, CALL_MS, on_answer, handover);
}

static void on_page(void *arg, const struct plane_page *page, const struct err *failure)
{
    struct handover *handover = arg;
    handover->reading = NULL;
    if (failure) {
        give_up(handover, failure->message);
        return;
    }
    json_auto_t *items = items_of(page);
    handover->next = page->next;
    handover->more = page->more;
    handover->page_count = (int64_t)json_array_size(items);
    if (handover->page_count)
        send_items(handover, items);
    else
        finish_page(handover);
}

static void list_topics(struct handover *handover)
{
    json_auto_t *report = plane_report(handover->k->plane);
    obj_each(topic, report)
        if (undelivered(topic))
            json_array_append(handover->topics, topic);
}

static void step(void *arg)
{
    struct handover *handover = arg;
    if (!current(handover) && handover->look_again) {
        handover->look_again = false;
        list_topics(handover);
    }
    if (!current(handover)) {
        kubernetes_drained(handover->k);
    } else if (handover->receipt) {
        peer_client_call(handover->peer, EXCHANGE_BATCH_PATH, handover->receipt, CALL_MS, on_answer,
                         handover);
    } else {
        const struct plane_query query = {totals_name(current(handover)), .from = handover->from};
        scoped(err_fini) struct err err = {0};
        handover->reading =
            plane_read(handover->k->plane, &query, PAGE_EVENTS, on_page, handover, &err);
        if (!handover->reading) /* it has been deleted */
            next_topic(handover);
    }
}

struct handover *handover_start(struct kubernetes *k)
{
    struct handover *handover = xmalloc(sizeof *handover);
    *handover = (struct handover){
        .k = k, .topics = json_array(), .timer = delay_new(k->loop, step, handover)};
    list_topics(handover);
    handover->look_again = current(handover) && !will_return(k);
    if (!handover->look_again)
        json_array_clear(handover->topics);
    delay_start(handover->timer, 0);
    return handover;
}

void handover_free(struct handover *handover)
{
    if (!handover)
        return;
    plane_errand_cancel(handover->reading);
    peer_client_free(handover->peer);
    delay_free(handover->timer);
    json_decref(handover->receipt);
    json_decref(handover->topics);
    free(handover);
}
