/* events.h: what the files of `knap events` share. */
#pragma once

#include "base/buf.h"
#include "cli/flags.h"
#include "cli/replicas.h"

struct events {
    struct client client;
    struct replicas replicas;
    const char *account;
    bool json;

    /* Which log, and whose part of it. */
    const char *broker, *channel, *trigger, *subscription;

    /* Which events. */
    const char *id, *since, *until;
    bool failed;
    int64_t since_ms, until_ms; /* 0: not given */

    /* Of tail. */
    int64_t last; /* negative: not given */
    bool no_follow;

    /* Of send. */
    const char *type, *source, *subject, *content_type, *data, *data_file, *file;
    struct flag_list extensions;
};

/* The verbs. */
bool events_send(struct events *events, struct err *err);
bool events_tail(struct events *events, struct err *err);
bool events_trace(struct events *events, struct err *err);
bool events_failed(struct events *events, struct err *err);
bool events_replay(struct events *events, struct err *err);
bool events_discard(struct events *events, struct err *err);
bool events_backlog(struct events *events, struct err *err);
