/* rollout.h: moves traffic to a Configuration's new Revision in steps. No I/O.
 *
 * The state rests in an annotation of the Ingress, in upstream's form, so a rollout goes on after a
 * restart. It has one entry for each Configuration that a host follows:
 *
 *     {configurations: [{configurationName, tag, percent,
 *                        revisions: [{revisionName, percent}],    the newest last
 *                        stepParams: {starttime, nextStepTime, stepDuration, stepSize}}]}
 *
 * Times are in nanoseconds. Targets are those of traffic.h. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

struct rollout_input {
    const json_t *targets;
    const json_t *previous; /* the stored state; NULL, or nonsense, starts afresh */
    const json_t *usable;   /* an object whose keys are the Revisions that can take requests */
    int64_t duration_ms, now_ms;
    bool ingress_ready; /* the stored state is in force */
};

/* The state for this moment. */
json_t *rollout_advance(const struct rollout_input *input);

bool rollout_done(const json_t *rollout);

/* How long until the next step; negative if none is planned. */
int64_t rollout_wait_ms(const json_t *rollout, int64_t now_ms);

/* traffic_for_tag, with part of each share left with older Revisions. */
json_t *rollout_targets(const json_t *rollout, const json_t *targets, const char *tag);
