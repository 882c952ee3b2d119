/* tracker.h: which objects refer to which, by key. Start from {0}. Private to this folder. */
#pragma once

#include "api/kind.h"
#include "base/map.h"

struct tracker {
    struct map targets[KIND_COUNT]; /* key → the references to it */
    struct map sources;             /* key → the references that it makes */
};

void tracker_fini(struct tracker *tracker);

void tracker_add(struct tracker *tracker, const char *source, enum kind_id kind,
                 const char *target);

/* Drops every reference that `source` makes. */
void tracker_forget(struct tracker *tracker, const char *source);

/* Visits the sources that refer to `target`. `visit` must not change the tracker. */
void tracker_visit(const struct tracker *tracker, enum kind_id kind, const char *target,
                   void (*visit)(void *arg, const char *source), void *arg);
