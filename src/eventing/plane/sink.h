/* sink.h: an address whose events are checked as a Broker's are, and then handed to a function. */
#pragma once

#include "cloudevent/event.h"

struct plane;
struct plane_receipt;

struct plane_sink {
    /* On a gateway loop, so it must not block. `event` lasts for the call. */
    void (*receive)(void *arg, struct ce_event *event, struct plane_receipt *receipt);
    /* Once, on any thread, when `receive` will not be called again. May be NULL. */
    void (*release)(void *arg);
    void *arg;
    bool broker; /* events get an arrival time and spend their TTL, as at a Broker */
};

/* Both are for the control loop. The address is http://SERVICE.knative-eventing.svc/NS/NAME. A put
 * replaces the sink that is there. */
void plane_put_sink(struct plane *plane, const char *service, const char *ns, const char *name,
                    struct plane_sink sink);
void plane_remove_sink(struct plane *plane, const char *service, const char *ns, const char *name);

/* Exactly once for each receipt, on any thread, and also from `receive` or after the plane is gone.
 * NULL says that the event is safe. Else the producer gets the message, with 413 for ERR_TOO_LARGE,
 * 400 for ERR_MALFORMED and 503 for the rest. */
void plane_receipt_finish(struct plane_receipt *receipt, const struct err *failure);
