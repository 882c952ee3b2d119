#include "eventing/plane/sender.h"

#include "base/alloc.h"
#include "base/delay.h"
#include "base/mailbox.h"
#include "eventing/plane/delivery.h"
#include "eventing/plane/message.h"
#include "eventing/plane/topics.h"
#include "telemetry/meter.h"

struct plane_sender {
    _Atomic unsigned refs;
    struct station *station;
    struct itinerary *itinerary;
    struct list parcels; /* the station's */

    pthread_mutex_t lock;
    struct mailbox *mailbox; /* NULL once the sender is freed; written under the lock */
};

struct parcel {
    struct lodger lodger;
    struct list link;
    struct plane_sender *sender;
    struct delivery delivery;
    struct delay *timer;
    enum eventlog_fate fate;
    void (*done)(void *arg, const struct plane_outcome *outcome);
    void *arg;
};

static void sender_unref(struct plane_sender *sender)
{
    if (--sender->refs)
        return;
    station_unref(sender->station);
    itinerary_unref(sender->itinerary);
    pthread_mutex_destroy(&sender->lock);
    free(sender);
}

/* On any thread, once the parcel has nothing on the station's loop. */
static void parcel_free(struct parcel *parcel)
{
    delivery_fini(&parcel->delivery);
    sender_unref(parcel->sender);
    free(parcel);
}

static void leave_station(struct parcel *parcel)
{
    list_remove(&parcel->lodger.link);
    list_remove(&parcel->link);
    delay_free(take(parcel->timer));
    delivery_cancel(&parcel->delivery);
}

static void on_back(void *arg)
{
    struct parcel *parcel = arg;
    struct plane_outcome outcome = {.result = PLANE_DELIVERED};
    if (parcel->fate != EVENTLOG_DELIVERED)
        outcome = (struct plane_outcome){parcel->fate == EVENTLOG_FAILED ? PLANE_FAILED
                                                                         : PLANE_DEAD_LETTERED,
                                         parcel->delivery.status, parcel->delivery.problem};
    if (parcel->sender->mailbox)
        parcel->done(parcel->arg, &outcome);
    parcel_free(parcel);
}

static void attempt(void *arg)
{
    struct parcel *parcel = arg;
    delivery_attempt(&parcel->delivery, parcel->sender->itinerary);
}

static void on_attempted(struct delivery *delivery, const struct verdict *verdict)
{
    struct parcel *parcel = container_of(delivery, struct parcel, delivery);
    struct plane_sender *sender = parcel->sender;
    if (verdict->fate == EVENTLOG_UNSETTLED) {
        parcel->timer = parcel->timer ?: delay_new(sender->station->uv, attempt, parcel);
        delay_start(parcel->timer, verdict->wait_ms);
        return;
    }
    parcel->fate = verdict->fate;
    leave_station(parcel);
    sender->refs++; /* the parcel's may go before the lock is let go */
    pthread_mutex_lock(&sender->lock);
    if (sender->mailbox)
        mailbox_post(sender->mailbox, on_back, take(parcel));
    pthread_mutex_unlock(&sender->lock);
    if (parcel)
        parcel_free(parcel);
    sender_unref(sender);
}

static void on_stop(struct lodger *lodger)
{
    struct parcel *parcel = container_of(lodger, struct parcel, lodger);
    leave_station(parcel);
    parcel_free(parcel);
}

static void on_arrived(void *arg)
{
    struct parcel *parcel = arg;
    struct plane_sender *sender = parcel->sender;
    if (sender->station->stopped) {
        parcel_free(parcel);
        return;
    }
    list_push_back(&sender->station->lodgers, &parcel->lodger.link);
    list_push_back(&sender->parcels, &parcel->link);
    attempt(parcel);
}

void plane_sender_send(struct plane_sender *sender, const struct ce_event *event,
                       void (*done)(void *arg, const struct plane_outcome *outcome), void *arg)
{
    struct parcel *parcel = xmalloc(sizeof *parcel);
    sender->refs++;
    *parcel = (struct parcel){
        .lodger.stop = on_stop,
        .sender = sender,
        .delivery = {sender->station, on_attempted, message_store(event, 0)},
        .done = done,
        .arg = arg,
    };
    if (!station_post(sender->station, on_arrived, parcel))
        parcel_free(parcel);
}

struct plane_sender *plane_sender_new(struct plane *plane, uv_loop_t *loop,
                                      const struct plane_sender_spec *spec)
{
    struct plane_sender *sender = xmalloc(sizeof *sender);
    *sender = (struct plane_sender){
        .refs = 1,
        .station = station_ref(plane_pick_station(plane)),
        .itinerary = itinerary_new(spec->ns, spec->target,
                                   (struct plane_destination){.url = spec->broker}, &spec->policy),
        .mailbox = mailbox_new(loop),
    };
    sender->itinerary->meter = meter_ref(spec->meter);
    if (spec->broker) {
        sender->itinerary->replies = REPLIES_STRICT;
        sender->itinerary->max_reply_bytes = PLANE_DEFAULT_EVENT_BYTES;
    }
    list_init(&sender->parcels);
    pthread_mutex_init(&sender->lock, NULL);
    return sender;
}

static void on_freed(void *arg)
{
    struct plane_sender *sender = arg;
    list_foreach(parcel, &sender->parcels, struct parcel, link)
        on_stop(&parcel->lodger);
    sender_unref(sender);
}

void plane_sender_free(struct plane_sender *sender)
{
    if (!sender)
        return;
    pthread_mutex_lock(&sender->lock);
    mailbox_close(take(sender->mailbox));
    pthread_mutex_unlock(&sender->lock);
    if (!station_post(sender->station, on_freed, sender))
        sender_unref(sender);
}
