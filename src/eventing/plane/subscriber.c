/* A subscriber has a bounded window on its backlog: the events that are in flight, and those that
 * rest until a retry is due or an earlier event of their key has gone. The remainder is in the log
 * only, so a backlog costs no memory. Even a resting event gives up its bytes when there are many,
 * and is read again, and a long queue for one key is parked in the log (lanes.h).
 *
 * Progress is saved a few times a second rather than for each event. A crash repeats what was
 * delivered since, which at-least-once allows. */
#include "eventing/plane/subscriber.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/text.h"
#include "cloudevent/stored.h"
#include "eventing/plane/delivery.h"
#include "eventing/plane/lanes.h"

enum {
    SAVE_MS = 100,
    RESTING_MAX = 1000,
    RESTING_BYTES = 1 << 20, /* beyond this, resting events are read again */
    WINDOW_BYTES = 16 << 20, /* and one event more */
    UNSAVED_MAX = 20000,     /* failed and parked events, while the log cannot take them */
};

struct item {
    struct subscriber *subscriber;
    struct list link; /* in the window, by position */
    struct list turn; /* among the ready ones */
    struct place place;
    int64_t position, due_ms;
    uint32_t size;
    uint64_t key; /* zero for none */
    size_t bytes; /* that it counts for */
    bool active, held, changed;
    struct delay *timer;
    struct eventlog_job *fetch;
    struct delivery delivery;
};

struct subscriber {
    struct lodger lodger;
    struct station *station;
    struct eventlog_reader *reader;
    struct itinerary *itinerary;
    bool running;

    struct list window, ready;
    struct lanes lanes;
    size_t count, bytes, unsaved;
    _Atomic uint32_t active;

    struct delay *save_timer;
    bool dirty, saving;

    pthread_mutex_t lock; /* for writing `problem`, and for reading it on another thread */
    char problem[sizeof((struct plane_subscriber_state){0}.problem)];
};

static void pump(struct subscriber *subscriber);

/* Saving. */

static struct eventlog_held held_of(const struct item *item)
{
    return (struct eventlog_held){
        item->position, item->size, item->delivery.tries[STAGE_SUBSCRIBER],
        item->due_ms,   item->key,  item->delivery.problem};
}

static void save(void *arg)
{
    struct subscriber *subscriber = arg;
    list_foreach(item, &subscriber->window, struct item, link) {
        if (!item->changed)
            continue;
        struct eventlog_held held = held_of(item);
        eventlog_hold(subscriber->reader, &held);
        item->held = true;
        item->changed = false;
    }
    eventlog_save(subscriber->reader);
    subscriber->dirty = false;
    subscriber->saving = true;
    subscriber->unsaved = 0;
}

static void save_soon(struct subscriber *subscriber)
{
    if (!subscriber->dirty && !subscriber->saving)
        delay_start(subscriber->save_timer, SAVE_MS);
    subscriber->dirty = true;
}

static void on_saved(void *arg)
{
    struct subscriber *subscriber = arg;
    subscriber->saving = false;
    if (subscriber->dirty)
        delay_start(subscriber->save_timer, SAVE_MS);
    lanes_saved(&subscriber->lanes);
    pump(subscriber);
}

/* Items. */

static uint64_t key_of(struct eventlog_record *record)
{
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    if (!ce_load(&event, eventlog_record_bytes(record)))
        return 0;
    struct slice key = ce_get(&event, SLICE("partitionkey")).value;
    return key.data ? eventlog_hash(key) | 1 : 0;
}

static void recount(struct item *item)
{
    const struct delivery *delivery = &item->delivery;
    size_t bytes = (delivery->record || item->fetch ? item->size : 0) +
                   (size_t)(delivery->onward ? delivery->onward->size : 0);
    item->subscriber->bytes += bytes - item->bytes;
    item->bytes = bytes;
}

static void rest(struct item *item)
{
    if (item->subscriber->bytes > RESTING_BYTES)
        eventlog_record_unref(take(item->delivery.record));
    recount(item);
}

static void set_active(struct item *item, bool active)
{
    struct subscriber *subscriber = item->subscriber;
    if (item->active == active)
        return;
    item->active = active;
    if (active) {
        subscriber->active++;
        subscriber->station->busy++;
    } else {
        subscriber->active--;
        station_relax(subscriber->station);
    }
}

static void on_due(void *arg)
{
    struct item *item = arg;
    list_push_back(&item->subscriber->ready, &item->turn);
    pump(item->subscriber);
}

/* Makes it ready, now or when its retry is due. */
static void schedule(struct item *item)
{
    int64_t wait_ms = item->due_ms ? item->due_ms - clock_wall_ms() : 0;
    if (wait_ms <= 0) {
        list_push_back(&item->subscriber->ready, &item->turn);
        return;
    }
    item->timer = item->timer ?: delay_new(item->subscriber->station->uv, on_due, item);
    delay_start(item->timer, wait_ms);
    rest(item);
}

static void on_attempted(struct delivery *delivery, const struct verdict *verdict);

/* Takes the record, which may be NULL. */
static struct item *item_add(struct subscriber *subscriber, const struct eventlog_held *held,
                             struct eventlog_record *record)
{
    struct item *item = xmalloc(sizeof *item);
    *item = (struct item){
        .subscriber = subscriber,
        .position = held->position,
        .due_ms = held->due_ms,
        .size = held->size,
        .key = held->key,
        .delivery = {subscriber->station, on_attempted, record, .tries = {held->tries},
                     .problem = xstrdup(held->problem)},
    };
    list_init(&item->turn);
    struct list *after = subscriber->window.prev;
    while (after != &subscriber->window &&
           container_of(after, struct item, link)->position > item->position)
        after = after->prev;
    list_push_back(after->next, &item->link);
    subscriber->count++;
    recount(item);

    if (!item->key || lanes_join(&subscriber->lanes, item->key, &item->place))
        schedule(item);
    else
        rest(item);
    return item;
}

static void item_free(struct item *item)
{
    struct subscriber *subscriber = item->subscriber;
    list_remove(&item->link);
    list_remove(&item->turn);
    subscriber->count--;
    subscriber->bytes -= item->bytes;
    eventlog_cancel(item->fetch);
    delay_free(item->timer);
    delivery_fini(&item->delivery);
    set_active(item, false);
    free(item);
}

static void settle(struct item *item, enum eventlog_fate fate)
{
    struct subscriber *subscriber = item->subscriber;
    struct eventlog_held held = held_of(item);
    eventlog_settle(subscriber->reader, &held, item->held, fate);
    subscriber->unsaved += fate == EVENTLOG_FAILED;
    save_soon(subscriber);
    struct place *next = item->key ? lanes_leave(&item->place) : NULL;
    if (next)
        schedule(container_of(next, struct item, place));
    item_free(item);
}

/* Attempts. */

static void set_problem(struct subscriber *subscriber, const char *problem)
{
    if (!problem && !subscriber->problem[0])
        return;
    pthread_mutex_lock(&subscriber->lock);
    snprintf(subscriber->problem, sizeof subscriber->problem, "%s", problem ?: "");
    pthread_mutex_unlock(&subscriber->lock);
}

static void on_attempted(struct delivery *delivery, const struct verdict *verdict)
{
    struct item *item = container_of(delivery, struct item, delivery);
    struct subscriber *subscriber = item->subscriber;
    if (verdict->error || verdict->stage != STAGE_DEAD_LETTER)
        set_problem(subscriber, verdict->error ? delivery->problem : NULL);
    int64_t now_ms = clock_wall_ms();
    if (!verdict->excused)
        eventlog_note(subscriber->reader,
                      &(struct eventlog_note){item->position, now_ms - verdict->duration_ms,
                                              verdict->duration_ms, verdict->status, verdict->stage,
                                              verdict->fate, slice_of(verdict->error)});

    if (verdict->fate != EVENTLOG_UNSETTLED) {
        settle(item, verdict->fate);
    } else if (verdict->moves_on && !subscriber->itinerary->paused) {
        recount(item);
        save_soon(subscriber);
        delivery_attempt(delivery, subscriber->itinerary);
    } else {
        item->due_ms = verdict->wait_ms ? now_ms + verdict->wait_ms : 0;
        item->changed = true;
        save_soon(subscriber);
        recount(item);
        set_active(item, false);
        schedule(item);
    }
    pump(subscriber);
}

static void on_fetched(void *arg, struct eventlog_record *record)
{
    struct item *item = arg;
    item->fetch = NULL;
    item->delivery.record = record;
    delivery_attempt(&item->delivery, item->subscriber->itinerary);
}

static void start(struct item *item)
{
    struct subscriber *subscriber = item->subscriber;
    list_remove(&item->turn);
    set_active(item, true);
    if (item->delivery.record) {
        delivery_attempt(&item->delivery, subscriber->itinerary);
    } else {
        item->fetch = eventlog_fetch(subscriber->reader, item->position, on_fetched, item);
        recount(item);
    }
}

static bool take_next(struct subscriber *subscriber)
{
    if (subscriber->count >= subscriber->itinerary->max_in_flight + RESTING_MAX ||
        subscriber->unsaved >= UNSAVED_MAX || subscriber->bytes >= WINDOW_BYTES)
        return false;
    struct eventlog_record *record = eventlog_take(subscriber->reader);
    if (!record)
        return false;
    struct eventlog_held held = {.position = record->position,
                                 .size = record->size,
                                 .key = subscriber->itinerary->ordered ? key_of(record) : 0};
    if (held.key && lanes_park(&subscriber->lanes, &held)) {
        eventlog_record_unref(record);
        subscriber->unsaved++;
    } else {
        item_add(subscriber, &held, record)->changed = true;
    }
    save_soon(subscriber);
    return true;
}

static void pump(struct subscriber *subscriber)
{
    const struct itinerary *itinerary = subscriber->itinerary;
    if (itinerary->paused || subscriber->station->draining)
        return;
    while (subscriber->active < itinerary->max_in_flight &&
           (subscriber->bytes < WINDOW_BYTES || !subscriber->active)) {
        struct item *item = list_first(&subscriber->ready, struct item, turn);
        if (item)
            start(item);
        else if (!take_next(subscriber))
            return;
    }
}

/* Overflow. */

static bool is_being_sent(const struct item *item)
{
    return item->active && !item->fetch && !call_is_waiting(&item->delivery.call);
}

static void note_dropped(struct subscriber *subscriber, int64_t position)
{
    eventlog_note(subscriber->reader,
                  &(struct eventlog_note){.position = position,
                                          .time_ms = clock_wall_ms(),
                                          .fate = EVENTLOG_DROPPED,
                                          .error = SLICE("the backlog was over its cap")});
}

/* Returns the size of the event, or -1 if there is none at hand. */
static int64_t drop_oldest(struct subscriber *subscriber)
{
    int64_t horizon = lanes_horizon(&subscriber->lanes);
    list_foreach(item, &subscriber->window, struct item, link) {
        if (item->position >= horizon)
            break;
        if (is_being_sent(item))
            continue;
        int64_t size = item->size;
        note_dropped(subscriber, item->position);
        settle(item, EVENTLOG_DROPPED);
        return size;
    }
    struct eventlog_record *record =
        horizon == INT64_MAX ? eventlog_take(subscriber->reader) : NULL;
    if (!record)
        return -1;
    struct eventlog_held held = {.position = record->position, .size = record->size};
    eventlog_record_unref(record);
    note_dropped(subscriber, held.position);
    eventlog_settle(subscriber->reader, &held, false, EVENTLOG_DROPPED);
    save_soon(subscriber);
    return held.size;
}

static void on_wake(void *arg)
{
    struct subscriber *subscriber = arg;
    const struct eventlog_cap *cap = &subscriber->itinerary->cap;
    pump(subscriber);
    if (cap->reject)
        return;
    struct eventlog_backlog b = eventlog_reader_waiting(subscriber->reader);
    /* It is a save that removes failed events. */
    if (b.waiting + b.failed > cap->count || b.waiting_bytes + b.failed_bytes > cap->bytes)
        save_soon(subscriber);
    for (int64_t size; (b.waiting > cap->count || b.waiting_bytes > cap->bytes) &&
                       (size = drop_oldest(subscriber)) >= 0;
         b.waiting--)
        b.waiting_bytes -= size;
    pump(subscriber);
}

/* Parked events. */

/* It is saved as held again, so that what is parked always follows the held events of its key. */
static void on_unparked(struct lanes *lanes, const struct eventlog_held *held,
                        struct eventlog_record *record)
{
    struct item *item = item_add(container_of(lanes, struct subscriber, lanes), held, record);
    item->held = item->changed = true;
}

static void on_refilled(struct lanes *lanes, bool unsaved)
{
    struct subscriber *subscriber = container_of(lanes, struct subscriber, lanes);
    if (unsaved && subscriber->dirty && !subscriber->saving)
        delay_start(subscriber->save_timer, 0);
    on_wake(subscriber);
}

/* Its life. */

static void on_restore(void *arg, const struct eventlog_held *held)
{
    struct subscriber *subscriber = arg;
    struct eventlog_held restored = *held;
    restored.key = subscriber->itinerary->ordered ? held->key : 0;
    /* The clock may have been set back since. */
    const struct plane_policy *policy = &subscriber->itinerary->policy;
    int64_t now_ms = clock_wall_ms();
    int64_t longest_ms = MAX(policy_wait_ms(policy, held->tries, 0, SLICE(""), now_ms),
                             policy->spec.retry_after_max_ms);
    if (held->due_ms - now_ms > longest_ms)
        restored.due_ms = now_ms + longest_ms;
    item_add(subscriber, &restored, NULL)->held = true;
}

static void on_restore_parked(void *arg, const struct eventlog_parked *parked)
{
    struct subscriber *subscriber = arg;
    lanes_restore(&subscriber->lanes, parked);
}

/* What has not left yet goes back in line, and stops being demand. */
static void recall(struct subscriber *subscriber)
{
    list_foreach(item, &subscriber->window, struct item, link) {
        if (!item->active || is_being_sent(item))
            continue;
        eventlog_cancel(take(item->fetch));
        delivery_cancel(&item->delivery);
        set_active(item, false);
        recount(item);
        list_push_back(&subscriber->ready, &item->turn);
    }
}

/* A back-off that one address has earned says nothing about another. */
static void cut_waits_short(struct subscriber *subscriber)
{
    list_foreach(item, &subscriber->window, struct item, link)
        if (item->timer && delay_armed(item->timer))
            delay_start(item->timer, 0);
}

static void on_drain(struct lodger *lodger)
{
    recall(container_of(lodger, struct subscriber, lodger));
}

static void on_stop(struct lodger *lodger)
{
    struct subscriber *subscriber = container_of(lodger, struct subscriber, lodger);
    if (subscriber->dirty)
        save(subscriber);
    list_foreach(item, &subscriber->window, struct item, link)
        item_free(item);
    lanes_fini(&subscriber->lanes);
    delay_free(subscriber->save_timer);
    eventlog_reader_detach(subscriber->reader);
    list_remove(&lodger->link);
    subscriber->running = false;
}

static void on_begin(void *arg)
{
    static const struct eventlog_reader_events events = {on_restore, on_wake, on_saved,
                                                         on_restore_parked};
    static const struct lanes_events lanes_events = {on_unparked, on_refilled};
    struct subscriber *subscriber = arg;
    struct station *station = subscriber->station;
    if (station->stopped)
        return;
    subscriber->running = true;
    lanes_init(&subscriber->lanes, subscriber->reader, &lanes_events);
    subscriber->save_timer = delay_new(station->uv, save, subscriber);
    list_push_back(&station->lodgers, &subscriber->lodger.link);
    eventlog_reader_attach(subscriber->reader, station_port(station), &events, subscriber);
}

struct subscriber *subscriber_new(struct station *station, struct eventlog_reader *reader,
                                  struct itinerary *itinerary)
{
    struct subscriber *subscriber = xmalloc(sizeof *subscriber);
    *subscriber = (struct subscriber){
        .lodger = {.drain = on_drain, .stop = on_stop},
        .station = station,
        .reader = reader,
        .itinerary = itinerary_ref(itinerary),
    };
    list_init(&subscriber->window);
    list_init(&subscriber->ready);
    pthread_mutex_init(&subscriber->lock, NULL);
    station_post(station, on_begin, subscriber);
    return subscriber;
}

struct update {
    struct subscriber *subscriber;
    struct itinerary *itinerary;
};

static void on_update(void *arg)
{
    scoped(free_drop) struct update *update = arg;
    struct subscriber *subscriber = update->subscriber;
    bool moved = !text_eq(subscriber->itinerary->stops[STAGE_SUBSCRIBER].url,
                          update->itinerary->stops[STAGE_SUBSCRIBER].url);
    itinerary_unref(subscriber->itinerary);
    subscriber->itinerary = update->itinerary;
    if (!subscriber->running)
        return;
    recall(subscriber);
    if (moved)
        cut_waits_short(subscriber);
    on_wake(subscriber);
}

void subscriber_update(struct subscriber *subscriber, struct itinerary *itinerary)
{
    struct update *update = xmalloc(sizeof *update);
    *update = (struct update){subscriber, itinerary_ref(itinerary)};
    if (station_post(subscriber->station, on_update, update))
        return;
    itinerary_unref(itinerary);
    free(update);
}

static void on_end(void *arg)
{
    struct subscriber *subscriber = arg;
    if (subscriber->running)
        on_stop(&subscriber->lodger);
    eventlog_reader_unref(subscriber->reader);
    itinerary_unref(subscriber->itinerary);
    pthread_mutex_destroy(&subscriber->lock);
    free(subscriber);
}

/* A post fails only after gateway_free, which the control loop itself has waited for. */
void subscriber_free(struct subscriber *subscriber)
{
    if (!station_post(subscriber->station, on_end, subscriber))
        on_end(subscriber);
}

void subscriber_read(struct subscriber *subscriber, struct plane_subscriber_state *state)
{
    state->backlog = eventlog_reader_backlog(subscriber->reader);
    state->in_flight = subscriber->active;
    pthread_mutex_lock(&subscriber->lock);
    memcpy(state->problem, subscriber->problem, sizeof state->problem);
    pthread_mutex_unlock(&subscriber->lock);
}
