/* subscriber.h: a Trigger or a Subscription at work. It lives on one station; these functions are
 * for the control loop. Private to this folder. */
#pragma once

#include "eventing/plane/itinerary.h"
#include "eventing/plane/plane.h"

struct station;
struct subscriber;

/* Takes the reference to the reader, and adds one to the itinerary. */
struct subscriber *subscriber_new(struct station *station, struct eventlog_reader *reader,
                                  struct itinerary *itinerary);
void subscriber_update(struct subscriber *subscriber, struct itinerary *itinerary);
void subscriber_free(struct subscriber *subscriber);

/* Sets `backlog`, `in_flight` and `problem`. */
void subscriber_read(struct subscriber *subscriber, struct plane_subscriber_state *state);
