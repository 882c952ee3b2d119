#include "store/store.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"

static void set_terms(struct store *store, struct index_entry *entry, struct slice terms)
{
    struct slice lazy = store->index.whole[entry->kind] ? SLICE("") : terms;
    while (lazy.len && !slice_has_prefix(lazy, SLICE(STORE_LAZY_TERM)))
        record_next_term(&lazy);
    terms.len -= lazy.len;
    index_set_terms(&store->index, entry, terms);
}

static void load_row(void *arg, const struct database_row *row)
{
    struct store *store = arg;
    store->last_id = MAX(store->last_id, row->id);
    for (size_t kind = 0; kind < store->index.kind_count; kind++) {
        if (strcmp(store->kind_names[kind], row->kind) != 0)
            continue;
        struct index_entry *entry = index_add(&store->index, kind, row->key, row->uid);
        entry->id = row->id;
        entry->version = row->record->version;
        set_terms(store, entry, row->record->terms);
        return;
    }
}

struct store *store_open(uv_loop_t *loop, const char *path, const char *const *kind_names,
                         size_t kind_count, struct err *err)
{
    struct store *store = xcalloc(1, sizeof *store);
    store->kind_names = xcalloc(kind_count, sizeof *store->kind_names);
    for (size_t kind = 0; kind < kind_count; kind++)
        store->kind_names[kind] = xstrdup(kind_names[kind]);
    index_init(&store->index, kind_count);

    uint64_t version = 0;
    store->database = database_open(path, err);
    if (store->database && database_load(store->database, load_row, store, &version, err))
        store->writer = writer_new(loop, store->database, version, err);
    if (!store->writer) {
        store_close(store);
        return NULL;
    }
    history_init(&store->history, kind_count, version);
    return store;
}

struct store *store_open_memory(size_t kind_count)
{
    struct store *store = xcalloc(1, sizeof *store);
    index_init(&store->index, kind_count);
    history_init(&store->history, kind_count, 0);
    return store;
}

static bool in_memory(const struct store *store)
{
    return !store->kind_names;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    writer_free(store->writer);
    database_close(store->database);
    history_fini(&store->history);
    for (size_t kind = 0; kind < store->index.kind_count; kind++) {
        if (in_memory(store)) {
            map_foreach(slot, &store->index.kinds[kind])
                record_unref(((struct index_entry *)slot->value)->record);
        } else {
            free(store->kind_names[kind]);
        }
    }
    free(store->kind_names);
    index_fini(&store->index);
    free(store);
}

uint64_t store_version(const struct store *store)
{
    return store->history.latest;
}

struct index_entry *store_find(const struct store *store, unsigned kind, const char *key)
{
    return map_get(&store->index.kinds[kind], key);
}

struct record *store_read(struct store *store, const struct index_entry *entry)
{
    struct record *record =
        in_memory(store) ? entry->record : history_find(&store->history, entry->version);
    record = record ?: writer_find(store->writer, entry->id);
    if (record)
        return record_ref(record);
    struct err err = {0};
    record = database_read(store->database, entry->id, &err);
    if (!record) {
        log_error("store", "cannot go on: %s", err.message);
        _exit(EXIT_FAILURE);
    }
    return record;
}

/* The snapshot cannot fall behind: the writer keeps each row until the loop hears of its commit. */
void store_begin_reads(struct store *store)
{
    if (!in_memory(store))
        database_begin_reads(store->database);
}

void store_end_reads(struct store *store)
{
    if (!in_memory(store))
        database_end_reads(store->database);
}

void store_index_whole(struct store *store, unsigned kind)
{
    if (store->index.whole[kind])
        return;
    store->index.whole[kind] = true;
    store_begin_reads(store);
    map_foreach(slot, &store->index.kinds[kind]) {
        scoped(record_drop) struct record *record = store_read(store, slot->value);
        set_terms(store, slot->value, record->terms);
    }
    store_end_reads(store);
}

bool store_write(struct store *store, const struct store_write *write, struct err *err)
{
    uint64_t version = store_version(store) + 1;
    if (!in_memory(store) && !writer_has_room(store->writer, version, err))
        return false;

    struct index_entry *entry = store_find(store, write->kind, write->key);
    scoped(record_drop) struct record *before = entry ? store_read(store, entry) : NULL;
    scoped(record_drop) struct record *after = record_new(version, write->terms, write->bytes);
    entry = entry ?: index_add(&store->index, write->kind, write->key, write->uid);
    history_add(&store->history, write->kind, write->key, before, after, write->remove);
    if (in_memory(store)) {
        record_unref(entry->record);
        entry->record = write->remove ? NULL : record_ref(after);
    } else {
        entry->id = entry->id ?: ++store->last_id;
        writer_add(store->writer,
                   &(struct database_row){entry->id, store->kind_names[write->kind], write->key,
                                          write->uid, write->remove ? NULL : after},
                   version);
    }
    if (write->remove) {
        index_remove(&store->index, entry);
    } else {
        entry->version = version;
        set_terms(store, entry, write->terms);
    }
    return true;
}
