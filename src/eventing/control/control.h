/* control.h: the reconcilers of Brokers, channels, their subscribers, and flows. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct broker_class;
struct cluster;
struct eventing_control;
struct plane;

/* Becomes the plane's watcher. */
struct eventing_control *eventing_control_new(struct cluster *cluster, struct plane *plane);
/* Takes NULL. Free it before the plane. */
void eventing_control_free(struct eventing_control *control);

/* Each must outlive the control. */
struct eventing_replica {
    const char *gateway_host;          /* to which the hosts of Brokers and channels lead */
    const struct broker_class *others; /* may be NULL */
};

/* For one of several replicas. It keeps its plane as the objects say, and writes to them only while
 * it leads, which at first it does not. */
struct eventing_control *eventing_control_new_replica(struct cluster *cluster, struct plane *plane,
                                                      const struct eventing_replica *replica);
/* Not from within a pass. */
void eventing_control_lead(struct eventing_control *control, bool lead);

/* What the other replicas' logs hold, as totals_add gives it, for the status. Gains a reference. */
void eventing_control_set_elsewhere(struct eventing_control *control, json_t *report);

/* Whether this replica has set up every Broker and channel that is ready. */
bool eventing_control_loaded(struct eventing_control *control);
