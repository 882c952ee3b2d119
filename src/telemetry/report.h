/* report.h: the meters as JSON, for the console. For the control loop. Each returns a new value.
 * Totals start again from zero after a quarter of an hour of sleep. */
#pragma once

#include <jansson.h>

/* The revisions that are awake or lately were:
 *   {time: wall ms, boundsMs: [upper bounds of the buckets; one more bucket is unbounded],
 *    revisions: [{namespace, name, service, requests, errors, latencySumMs, buckets: [counts],
 *                 open, waiting, ready, desired, panic}]}
 * `errors` are the answers of 500 and above. Buckets are not cumulative. */
json_t *report_revisions(void);

/* One revision's last ten minutes, oldest first. Any revision gives at least empty lists:
 *   {time, metric: "concurrency" | "rps", target: for one pod,
 *    timeline: [{time, demand, ready, desired, panic}], one a second while it is awake,
 *    coldStarts: [{time, durationMs}],
 *    lastColdStart: null | {time, kind, durationMs, phases: [{name, startMs, durationMs}]}} */
json_t *report_revision(const char *ns, const char *name);
