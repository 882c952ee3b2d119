/* entrance.h: an address at which events are accepted. It is immutable and shared by all loops; a
 * change makes a new one. Private to this folder.
 *
 * The key of an address is "SERVICE.NS" for a channel, and "SERVICE.NS/NS/NAME" for a Broker or a
 * sink, so that every form of a Service's host gives the same. */
#pragma once

#include "base/map.h"
#include "cloudevent/matcher.h"
#include "eventing/plane/sink.h"
#include "eventlog/eventlog.h"

#define SYSTEM_NAMESPACE "knative-eventing"
#define BROKER_SERVICE "broker-ingress"

struct entrance {
    _Atomic unsigned refs;
    enum entrance_kind {
        ENTRANCE_BROKER,
        ENTRANCE_CHANNEL,
        ENTRANCE_SINK,
        ENTRANCE_EARLY, /* a topic from an earlier run, whose subscribers are not known yet */
    } kind;
    char *label; /* "Broker default/default" */
    size_t max_event_bytes;
    struct meter *meter;

    struct eventlog_topic *topic;
    struct ce_matcher *matcher;
    uint32_t *readers; /* for each of the matcher's filters */
    size_t reader_count;

    struct plane_sink sink;
};

/* Takes `label`. */
struct entrance *entrance_new(enum entrance_kind kind, char *label);
struct entrance *entrance_ref(struct entrance *entrance);
/* Takes NULL. A void pointer, for map_clear. */
void entrance_unref(void *pointer);

/* The caller frees them. */
char *entrance_key_by_host(const char *service, const char *ns);
char *entrance_key_by_path(const char *service, const char *ns, const char *name);

enum entrance_found {
    ENTRANCE_FOUND,
    ENTRANCE_FOREIGN, /* the host is none of the plane's */
    ENTRANCE_MISSING,
    ENTRANCE_BAD_PATH,
};

/* Looks a request's address up in a map of keys. The entrance is borrowed. */
enum entrance_found entrance_find(const struct map *entrances, struct slice authority,
                                  struct slice target, struct entrance **entrance);

/* "SERVICE.NS" of an authority that names a Service. Its `data` is NULL for any other. */
struct slice entrance_service_of(struct slice authority);
