/* index.h: all that stays in memory of an object: where its row is, and the terms that find it.
 *
 * A term's text is kept once, however many objects have it. Adding and removing a term take
 * constant time. */
#pragma once

#include "base/map.h"
#include "base/random.h"

struct index_entry {
    const char *key;
    union {
        int64_t id;            /* of its row */
        struct record *record; /* in a store without a file, which holds the reference */
    };
    uint64_t version;
    struct index_link *links; /* one for each term */
    uint32_t link_count;
    uint16_t kind;
    char uid[UUID_SIZE];
};

struct index_term {
    const char *text;
    struct index_entry **entries;
    uint32_t count, capacity;
};

struct index {
    struct map *kinds; /* for each kind, key → struct index_entry */
    bool *whole;       /* for each kind; see store_index_whole */
    size_t kind_count;
    struct map terms; /* text → struct index_term */
};

void index_init(struct index *index, size_t kind_count);
void index_fini(struct index *index);

/* The key must be new. The entry has no terms yet. */
struct index_entry *index_add(struct index *index, unsigned kind, const char *key, const char *uid);
void index_remove(struct index *index, struct index_entry *entry);

/* `terms` as in struct record. */
void index_set_terms(struct index *index, struct index_entry *entry, struct slice terms);

/* The entry's terms, for `i` below link_count. */
const char *index_entry_term(const struct index_entry *entry, size_t i);
