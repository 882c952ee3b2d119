/* control.h: the reconcilers of Brokers, channels, their subscribers, and flows. */
#pragma once

struct cluster;
struct eventing_control;
struct plane;

/* Becomes the plane's watcher. */
struct eventing_control *eventing_control_new(struct cluster *cluster, struct plane *plane);
/* Takes NULL. Free it before the plane. */
void eventing_control_free(struct eventing_control *control);
