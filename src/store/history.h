/* history.h: the latest changes, in memory, bounded in count and in bytes. Versions are
 * consecutive, so a version finds its change at once. */
#pragma once

#include "store/record.h"

enum {
    HISTORY_CHANGES_MAX = 8192,
    HISTORY_BYTES_MAX = 4 << 20,
};

struct history_change {
    unsigned kind;
    bool removed;          /* then `after` is the object's last state */
    struct record *before; /* NULL: it was created */
    struct record *after;  /* its version is the change's */
    char key[];
};

struct history {
    struct history_change **ring;
    uint64_t floor;  /* the changes after this version are kept */
    uint64_t latest; /* the version of the last one */
    size_t bytes;
    uint64_t *lost; /* for each kind, the last version whose change may be gone */
};

/* Nothing up to `version` is known. */
void history_init(struct history *history, size_t kind_count, uint64_t version);
void history_fini(struct history *history);

/* References the records. The version of `after` must be the next one. */
void history_add(struct history *history, unsigned kind, const char *key, struct record *before,
                 struct record *after, bool removed);

/* The record with this version if it is still kept, or NULL. Borrowed. */
struct record *history_find(const struct history *history, uint64_t version);

/* Whether every change to `kind` after `version` is still kept. A quiet kind does not lose its past
 * to a busy one. */
bool history_reaches(const struct history *history, unsigned kind, uint64_t version);

/* The first kept change to `kind` after `version`, or NULL. Valid until the next history_add. */
const struct history_change *history_next(const struct history *history, unsigned kind,
                                          uint64_t version);
