/* inspect.h: the server's side of `knap events`: a question about one topic's log, and its answer
 * in JSON. It knows neither HTTP nor who asks. For the control loop. */
#pragma once

#include <uv.h>

#include "eventing/plane/history.h"

enum {
    INSPECT_MAX_ITEMS = 500,
    INSPECT_MAX_WAIT_MS = 30 * 1000,
};

enum inspect_action {
    /* {items: [{position, stored, replayed, event, deliveries}], next, more}. `event` is as
     * ce_json_object gives it; history.h has the rest. */
    INSPECT_READ,
    /* {count}: of the subscribers that the event is for. */
    INSPECT_SEND,
    /* {count}: of the events. */
    INSPECT_REPLAY,
    INSPECT_DISCARD,
};

struct inspect_request {
    enum inspect_action action;
    struct plane_query query; /* its strings must outlive the inspection */

    /* Of a read. */
    int64_t last;  /* if not negative: start this many positions before the end */
    int64_t limit; /* 0: INSPECT_MAX_ITEMS */
    bool wait;     /* until the log reaches query.from, for at most INSPECT_MAX_WAIT_MS */

    struct ce_event *event; /* of a send; needed only during inspection_new */
};

struct inspection;

/* Gets an answer or a failure, once and never inline. It may free the inspection. */
typedef void inspection_done_fn(void *arg, const json_t *answer, const struct err *failure);

struct inspection *inspection_new(uv_loop_t *loop, struct plane *plane,
                                  const struct inspect_request *request, inspection_done_fn *done,
                                  void *arg, struct err *err);
/* Takes NULL. Cancels what is still to do. */
void inspection_free(struct inspection *inspection);

/* {items: [...]}: the part of plane_report that is about one namespace. */
json_t *inspect_topics(struct plane *plane, const char *ns);
