/* store.h: objects as bytes in SQLite, with an index and their recent changes in memory.
 *
 * The store knows nothing of what objects hold. A write takes effect at once and reaches the disk
 * later, from another thread; a read comes from the rows that still wait, or from the file. Every
 * write has the next version, and no version is used twice, even after a crash. For one thread. */
#pragma once

#include "store/history.h"
#include "store/index.h"
#include "store/writer.h"

/* Users may read `index` and `history`, and ask `writer` for a sync or for its health. */
struct store {
    struct index index;
    struct history history;
    struct writer *writer;

    struct database *database;
    char **kind_names;
    int64_t last_id;
};

/* A kind is a position in `kind_names`, which is copied. The file holds the names, so kinds can be
 * added and reordered; rows of a kind that is not named are left alone. */
struct store *store_open(uv_loop_t *loop, const char *path, const char *const *kind_names,
                         size_t kind_count, struct err *err);

/* A store without a file or a writer, which keeps every object in memory. */
struct store *store_open_memory(size_t kind_count);

/* Takes NULL. Commits what waits. */
void store_close(struct store *store);

/* Of the latest write. */
uint64_t store_version(const struct store *store);

/* NULL if it is absent. Valid until the object is removed. */
struct index_entry *store_find(const struct store *store, unsigned kind, const char *key);

/* A new reference. Ends the process if the file can no longer be read, because callers would take
 * any other answer for the truth and act on it. */
struct record *store_read(struct store *store, const struct index_entry *entry);

/* Around many reads, which they make cheaper. The loop must not turn between them. */
void store_begin_reads(struct store *store);
void store_end_reads(struct store *store);

/* Labels would be most of the index, and few kinds are ever searched by them. So an object's terms
 * from the first with this prefix on are left out until store_index_whole, which reads every object
 * of the kind once. */
#define STORE_LAZY_TERM "label:"
void store_index_whole(struct store *store, unsigned kind);

struct store_write {
    unsigned kind;
    const char *key, *uid;
    struct slice terms, bytes; /* as in struct record */
    bool remove;               /* the object exists, and this is its last state */
};

/* Creates, replaces or removes an object, as version store_version() + 1. */
bool store_write(struct store *store, const struct store_write *write, struct err *err);
