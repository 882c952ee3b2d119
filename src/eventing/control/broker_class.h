/* broker_class.h: a class of Broker that keeps its events outside the plane's log. */
#pragma once

#include "api/condition.h"
#include "eventing/control/hop.h"

struct broker_class {
    const char *name;
    const char *service; /* its Brokers are at http://SERVICE.knative-eventing.svc/NS/NAME */

    /* The last step of a pass. Each sets up the object of `set`, and marks `type` with how it is.
     */
    void (*put_broker)(void *arg, struct pass *pass, const struct conditions *set,
                       const char *type);
    void (*put_trigger)(void *arg, struct pass *pass, const struct conditions *set,
                        const char *type, const json_t *broker, const struct hop *hop);

    /* Whether this replica has found out if it can take the Broker's events. */
    bool (*has_tried)(void *arg, const json_t *broker);

    /* The Broker or Trigger of the pass is gone, or is not of this class. */
    void (*drop)(void *arg, struct pass *pass);
    void *arg;
};
