/* views.h: the answers of the console's endpoints. Each checks the user's rights, and gives a new
 * value or NULL. */
#pragma once

#include "console/console.h"

/* {version, services: [{namespace, name, url, state, reason, gone}], next, fresh}. With `since`
 * they are those that changed after that version. If that is no longer known, or without it, they
 * are a page of all: the first is `fresh`, and `next` is the `after` of the next. */
json_t *view_services(const struct console_call *call, struct err *err);

/* {why, traffic, routed, latestReady, revisions: [{name, ready, history}], newest first,
 *  containers: [{pod, container, label, restarts}]}. `traffic` is the spec's, `routed` the
 * status's. `restarts` is -1 for a container of a pod that has gone. */
json_t *view_service(const struct console_call *call, const char *ns, const char *name,
                     struct err *err);

/* The body is {from, to}: the traffic that the user saw, and what it is to be. */
json_t *view_set_traffic(const struct console_call *call, const char *ns, const char *name,
                         struct err *err);

/* {nodes: [{id, kind, namespace, name, problem, knative, and the counts of plane_report}],
 *  edges: [{from, to, failures}]}. `knative` marks a Knative Service, and `failures` the way to a
 * dead-letter sink. */
json_t *view_flow(const struct console_call *call, struct err *err);
