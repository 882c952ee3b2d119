/* depot.h: a plane with a real log, a producer and subscribers, all on one loop and over real
 * sockets. No host is routed to a pod. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"
#include "base/map.h"
#include "eventing/plane/host.h"
#include "eventing/plane/plane.h"
#include "unit.h"

#define DEPOT_BROKER ((struct plane_topic_name){PLANE_BROKER, "ns", "b"})
#define DEPOT_HOST "broker-ingress.knative-eventing.svc.cluster.local"

/* A request to a subscriber, or an answer to the producer. */
struct letter {
    char *path;
    int status;
    json_t *fields; /* by their names in lower case */
    struct buf body;
    struct http_stream *stream; /* while a request is unanswered */
};

struct depot {
    uv_loop_t loop;
    char *dir, *path;
    struct plane *plane;
    struct station *station;

    /* Calls depot_answer, now or later. NULL answers 202. */
    void (*subscriber)(struct depot *depot, struct letter *letter);
    struct letter **received;
    size_t received_count;
    size_t open_posts;

    struct mailbox *mailbox;
    struct delay *tick;
    struct http_loop *http;
    struct http_server *server;
    struct http_pool *pool;
    union address address;
    struct map kept; /* what the helpers have returned */
    struct letter **answers;
    size_t answer_count;
};

/* For cmocka. The state is the depot. */
int depot_setup(void **state);
int depot_teardown(void **state);
#define depot_test(test) cmocka_unit_test_setup_teardown(test, depot_setup, depot_teardown)

/* Of the plane. The log, the subscribers' address and the letters stay. */
void depot_stop(struct depot *depot);
void depot_start(struct depot *depot);

void depot_turn(struct depot *depot, int64_t deadline_ms, const char *what);
#define depot_until(depot, condition)                                \
    for (int64_t deadline_ = clock_mono_ms() + 60000; !(condition);) \
    depot_turn(depot, deadline_, #condition)

/* Of the subscriber at this path. */
struct plane_destination depot_at(struct depot *depot, const char *path);

/* Puts DEPOT_BROKER, unless the topic has a name. A subscriber's UID is its name. */
void depot_put(struct depot *depot, struct plane_topic topic, struct plane_subscriber *subscribers,
               size_t count);
struct plane_subscriber_state depot_state(struct depot *depot, const char *subscriber);

/* `fields` are lines of "name: value". The answer's status is zero until it has come. */
struct letter *depot_post(struct depot *depot, const char *method, const char *host,
                          const char *target, const char *fields, struct slice body);
/* The fields of an event, where those in `more` come first, and so win. */
const char *depot_event(struct depot *depot, const char *id, const char *more);
/* Sends an event to DEPOT_BROKER, waits, and returns the status. */
int depot_send(struct depot *depot, const char *id, const char *more, struct slice body);

void depot_answer(struct letter *letter, int status, const char *fields, const char *body);

const char *letter_field(const struct letter *letter, const char *name);
/* The ids that have arrived at a path, in order, with spaces between them. */
const char *depot_ids(struct depot *depot, const char *path);
size_t depot_count(const struct depot *depot, const char *path);
/* Waits for the letter at a path with this index. */
struct letter *depot_letter(struct depot *depot, const char *path, size_t index);
