#include "eventing/plane/lanes.h"

#include <stdio.h>

#include "base/alloc.h"

/* Beyond these, a lane still keeps its first event and the one that follows. */
enum {
    LANE_MAX = 128,
    QUEUED_MAX = 400,
};

struct lane {
    struct lanes *lanes;
    struct list places; /* by position */
    size_t count;
    struct eventlog_parked parked; /* all of them follow the places */
    struct list refilling;
    struct eventlog_job *read; /* NULL while it waits for a save */
};

struct key_text {
    char text[17];
};

static struct key_text key_format(uint64_t key)
{
    struct key_text out;
    snprintf(out.text, sizeof out.text, "%llx", (unsigned long long)key);
    return out;
}

static struct lane *lane_of(struct lanes *lanes, uint64_t key)
{
    struct key_text name = key_format(key);
    struct lane *lane = map_get(&lanes->by_key, name.text);
    if (lane)
        return lane;
    lane = xmalloc(sizeof *lane);
    *lane = (struct lane){.lanes = lanes, .parked.key = key};
    list_init(&lane->places);
    list_init(&lane->refilling);
    map_put(&lanes->by_key, name.text, lane);
    return lane;
}

static void lane_free(void *arg)
{
    struct lane *lane = arg;
    eventlog_cancel(lane->read);
    free(lane);
}

void lanes_init(struct lanes *lanes, struct eventlog_reader *reader,
                const struct lanes_events *events)
{
    *lanes = (struct lanes){.reader = reader, .events = events};
    list_init(&lanes->refilling);
}

void lanes_fini(struct lanes *lanes)
{
    map_clear(&lanes->by_key, lane_free);
}

static bool has_parked(const struct lane *lane)
{
    return lane->parked.from < lane->parked.to;
}

static bool has_room(const struct lane *lane)
{
    return lane->count < 2 || (lane->count < LANE_MAX && lane->lanes->queued < QUEUED_MAX);
}

static void on_read(void *arg, struct eventlog_unparked *events, size_t count);

static void read_parked(struct lane *lane)
{
    size_t share = MAX(QUEUED_MAX / lane->lanes->parking, 2);
    lane->read =
        eventlog_unpark(lane->lanes->reader, &lane->parked, MIN(share, LANE_MAX), on_read, lane);
}

/* Starts while the last event is under way, so that the next is usually there in time. */
static void refill_if_low(struct lane *lane)
{
    if (lane->count > 1 || !has_parked(lane) || !list_empty(&lane->refilling))
        return;
    list_push_back(&lane->lanes->refilling, &lane->refilling);
    read_parked(lane);
}

static void on_read(void *arg, struct eventlog_unparked *events, size_t count)
{
    struct lane *lane = arg;
    struct lanes *lanes = lane->lanes;
    lane->read = NULL;
    for (size_t i = 0; i < count && has_room(lane); i++) {
        lane->parked.from = events[i].held.position + 1;
        lanes->events->unparked(lanes, &events[i].held, take(events[i].record));
    }
    if (count) {
        lanes->parking -= !has_parked(lane);
        list_remove(&lane->refilling);
        refill_if_low(lane);
    }
    lanes->events->refilled(lanes, !count);
}

bool lanes_park(struct lanes *lanes, const struct eventlog_held *held)
{
    struct lane *lane = map_get(&lanes->by_key, key_format(held->key).text);
    if (!lane || (!has_parked(lane) && has_room(lane)))
        return false;
    if (!has_parked(lane)) {
        lane->parked.from = held->position;
        lanes->parking++;
    }
    lane->parked.to = held->position + 1;
    eventlog_park(lanes->reader, held);
    return true;
}

void lanes_restore(struct lanes *lanes, const struct eventlog_parked *parked)
{
    struct lane *lane = lane_of(lanes, parked->key);
    lane->parked = *parked;
    lanes->parking++;
    refill_if_low(lane);
}

void lanes_saved(struct lanes *lanes)
{
    list_foreach(lane, &lanes->refilling, struct lane, refilling)
        if (!lane->read)
            read_parked(lane);
}

bool lanes_join(struct lanes *lanes, uint64_t key, struct place *place)
{
    struct lane *lane = place->lane = lane_of(lanes, key);
    list_push_back(&lane->places, &place->link);
    lanes->queued += lane->count > 0;
    return ++lane->count == 1;
}

struct place *lanes_leave(struct place *place)
{
    struct lane *lane = take(place->lane);
    bool was_first = list_first(&lane->places, struct place, link) == place;
    list_remove(&place->link);
    lane->lanes->queued -= --lane->count > 0;
    if (!lane->count && !has_parked(lane)) {
        lane_free(map_remove(&lane->lanes->by_key, key_format(lane->parked.key).text));
        return NULL;
    }
    refill_if_low(lane);
    return was_first ? list_first(&lane->places, struct place, link) : NULL;
}

int64_t lanes_horizon(const struct lanes *lanes)
{
    int64_t horizon = INT64_MAX;
    list_foreach(lane, &lanes->refilling, struct lane, refilling)
        horizon = MIN(horizon, lane->parked.from);
    return horizon;
}
