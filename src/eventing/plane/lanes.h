/* lanes.h: the events of an ordered subscriber, in one queue for each key. For a station's thread.
 * Private to this folder.
 *
 * Only the front of a lane is in memory. The rest is parked in the log and comes back in batches,
 * so a key that is slow or stuck neither grows the window nor keeps other keys out of it. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "eventlog/reader.h"

struct lane;
struct lanes;

struct lanes_events {
    /* A parked event is back, and must join its lane. Takes `record`, which may be NULL. */
    void (*unparked)(struct lanes *lanes, const struct eventlog_held *held,
                     struct eventlog_record *record);
    /* After each batch. With `unsaved` it was empty, and the lane waits for lanes_saved. */
    void (*refilled)(struct lanes *lanes, bool unsaved);
};

struct lanes {
    struct eventlog_reader *reader;
    const struct lanes_events *events;
    struct map by_key;
    struct list refilling; /* lanes whose next event is parked */
    size_t queued;         /* events in memory that are not the first of their lane */
    size_t parking;        /* lanes that have parked events */
};

/* An event's place in its lane. */
struct place {
    struct list link;
    struct lane *lane; /* NULL while it is in none */
};

void lanes_init(struct lanes *lanes, struct eventlog_reader *reader,
                const struct lanes_events *events);
void lanes_fini(struct lanes *lanes);

/* Parks an event that was just taken, unless its lane has room for it. A save must follow. */
bool lanes_park(struct lanes *lanes, const struct eventlog_held *held);
/* What an earlier run parked. Its other events must have joined. */
void lanes_restore(struct lanes *lanes, const struct eventlog_parked *parked);
void lanes_saved(struct lanes *lanes);

/* Returns whether it is the first in its lane. */
bool lanes_join(struct lanes *lanes, uint64_t key, struct place *place);
/* Returns the place that has become the first by this, if one has. */
struct place *lanes_leave(struct place *place);

/* Each parked event before this position has one in memory that waits ahead of it. */
int64_t lanes_horizon(const struct lanes *lanes);
