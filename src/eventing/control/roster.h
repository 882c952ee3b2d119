/* roster.h: a topic with all its members, as the plane is to have it.
 *
 * The plane takes a topic whole, and a member that is left out loses its backlog. So a roster
 * starts with every member that exists. From then on each member's own pass keeps its entry, and a
 * change to one of a thousand Triggers resolves and compiles only that one. */
#pragma once

#include "eventing/control/hop.h"
#include "eventing/control/reconcilers.h"

struct roster;

/* The roster of a Broker or an InMemoryChannel, borrowed for the pass. NULL while the object is not
 * yet on disk: were it lost in a crash, its events would go with it. Its controller then gets
 * another pass. */
struct roster *roster_open(struct pass *pass, const json_t *topic);

/* The object is gone: so is its roster, and its log. */
void roster_close(struct eventing_control *control, struct plane_topic_name name);

/* For map_clear. Leaves the plane as it is. */
void roster_free(void *arg);

struct plane_topic_name roster_name(const struct roster *roster);

/* The last step of a member's pass: enters the object of `set` in the roster of `topic`, or for
 * NULL takes it off. Marks `type` with the outcome, and reports its backlog. */
bool roster_join(struct pass *pass, const struct conditions *set, const char *type,
                 const json_t *topic, const struct hop *hop, struct err *err);

/* A controller_watch that takes each member that goes off its roster. */
void roster_on_member(struct controller *controller, void *control,
                      const struct cluster_change *change);

/* Hands the topic to the plane, unless it has it as it is. */
bool roster_flush(struct roster *roster, struct err *err);

/* A new array for a channel's spec.subscribers, sorted by name. */
json_t *roster_subscribers(const struct roster *roster);
