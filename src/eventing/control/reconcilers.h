/* reconcilers.h: what Eventing's reconcilers share. Private to this folder.
 *
 * A Broker or an InMemoryChannel is a topic, and its Triggers or Subscriptions are its members. */
#pragma once

#include "api/condition.h"
#include "api/eventing_keys.h"
#include "api/names.h"
#include "api/object.h"
#include "base/map.h"
#include "eventing/control/broker_class.h"
#include "eventing/control/control.h"
#include "eventing/plane/plane.h"

#define ADDRESSABLE "Addressable"
#define DEAD_LETTER_SINK_RESOLVED "DeadLetterSinkResolved"
#define EVENT_POLICIES_READY "EventPoliciesReady"
#define LOG_HAS_ROOM "LogHasRoom"
#define OIDC_IDENTITY_CREATED "OIDCIdentityCreated"

/* The context of every controller. */
struct eventing_control {
    struct cluster *cluster;
    struct plane *plane;
    struct eventing_replica replica;
    json_t *elsewhere; /* the sum of the other replicas' reports */
    /* The last two are by enum plane_topic_kind. */
    struct controller *others[8], *topics[2], *members[2];

    struct map rosters;     /* "kind/ns/name" → struct roster */
    uint64_t start_version; /* what is no newer came from the disk */
};

extern const struct controller_type broker_controller, trigger_controller, channel_controller,
    in_memory_channel_controller, channel_subscription_controller, sequence_controller,
    parallel_controller, event_type_controller, namespace_sugar_controller,
    trigger_sugar_controller, ingress_hosts_controller;

/* broker.c: NULL for no Broker, and for one that keeps its events in the log. */
const struct broker_class *class_of_broker(const struct eventing_control *control,
                                           const json_t *broker);

/* channel.c: pass_apply_child for an InMemoryChannel of a Channel or a flow, which hands down its
 * delivery and its annotations under knap.dev/. */
json_t *backing_channel_apply(struct pass *pass, const json_t *owner, const char *name,
                              struct err *err);

/* hosts.c */

struct name_text channel_service_name(const char *channel);
/* A core Service whose name leads to the gateway. */
json_t *host_service_new(const struct pass *pass, const char *name);

/* status.c */

void mark_no_policies(const struct conditions *set);
void mark_no_identity(const struct conditions *set);

/* Marks `type` False with the error's message, or True if there is no error. */
void mark_outcome(const struct conditions *set, const char *type, const char *reason,
                  const struct err *err);

/* Marks `type` as the object's Ready is, or Unknown while its status is of an earlier generation.
 */
void mark_like(const struct conditions *set, const char *type, const json_t *other);

/* Sets the address, and Addressable with it. NULL is none. */
void mark_address(const struct conditions *set, const char *url);

/* DeadLetterSinkResolved, and its fields of the status. */
void mark_dead_letter_sink(const struct conditions *set, const struct destination *sink,
                           const struct err *err);
/* The same for the object's own spec.delivery. */
void resolve_dead_letter_sink(struct pass *pass, const struct conditions *set);

/* What the plane says of a topic's log, or of a member's backlog. Neither bears on Ready. */
void mark_log(struct pass *pass, const struct conditions *set, struct plane_topic_name topic);
void mark_backlog(struct pass *pass, const struct conditions *set, struct plane_topic_name topic,
                  bool reject);
void forget_backlog(json_t *member);
