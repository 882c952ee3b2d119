/* ownership.h: who set which field (metadata.managedFields), and server-side apply.
 *
 * An apply has two steps with admission between them: ownership_merge makes the object, and
 * ownership_record judges what it changes. An update has only the second. Changes are taken after
 * admission, so another spelling of a value, or a default, is never a conflict. */
#pragma once

#include "api/config.h"
#include "api/kind.h"
#include "base/err.h"

enum {
    AUTHOR_NAME_MAX = 128
};

/* Who writes, and how. */
struct author {
    const char *name;        /* the field manager */
    const char *subresource; /* or NULL */
    const json_t *manifest;  /* what it applies; NULL for an update */
    bool force;              /* an apply takes the fields that others own */
};

/* A new object: `live` (NULL if absent) with the manifest laid over it, and without what the author
 * applied before, has now left out, and shares with nobody. */
json_t *ownership_merge(const struct kind *kind, const json_t *live, const struct author *author);

struct ownership_write {
    const struct kind *kind;
    const struct author *author;
    const json_t *old;   /* NULL on create */
    const json_t *given; /* what the client asked for */
    json_t *next;        /* that, admitted */
    const struct config *config;
    int64_t now_ms;
};

/* Sets the managedFields of `next`. An apply that would change another's field fails with
 * ERR_CONFLICT and a cause for each such field. */
bool ownership_record(const struct ownership_write *write, struct err *err);
