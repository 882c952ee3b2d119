/* hop.h: where a Trigger or a Subscription sends events, with every reference resolved. */
#pragma once

#include "eventing/control/destination.h"

/* A destination that was not asked for is empty, and has no error. */
struct hop_end {
    struct destination to;
    struct err err;
};

struct hop {
    struct hop_end subscriber, reply, dead_letter;
    const json_t *delivery; /* the DeliverySpec in force; borrowed, and may be NULL */
};

/* The member's delivery replaces that of its topic (may be NULL), but for the dead-letter sink. */
void hop_resolve(struct pass *pass, const json_t *member, const json_t *topic, struct hop *hop);
void hop_fini(struct hop *hop);

bool hop_is_resolved(const struct hop *hop);

/* The name of the topic that a Trigger or a Subscription asks for, or "". */
const char *member_topic_name(const json_t *member);

/* Whether it is a member of this Broker or InMemoryChannel, which may be NULL. */
bool member_belongs(const json_t *member, const json_t *topic);
