#include "store/history.h"

#include <assert.h>

#include "base/alloc.h"

void history_init(struct history *history, size_t kind_count, uint64_t version)
{
    *history = (struct history){
        .ring = xcalloc(HISTORY_CHANGES_MAX, sizeof *history->ring),
        .floor = version,
        .latest = version,
        .lost = xcalloc(kind_count, sizeof *history->lost),
    };
    for (size_t kind = 0; kind < kind_count; kind++)
        history->lost[kind] = version;
}

static size_t change_size(const struct history_change *change)
{
    return record_size(change->before) + record_size(change->after);
}

static void forget_oldest(struct history *history)
{
    struct history_change *change = history->ring[++history->floor % HISTORY_CHANGES_MAX];
    history->lost[change->kind] = history->floor;
    history->bytes -= change_size(change);
    record_unref(change->before);
    record_unref(change->after);
    free(change);
}

void history_fini(struct history *history)
{
    while (history->floor < history->latest)
        forget_oldest(history);
    free(history->ring);
    free(history->lost);
}

void history_add(struct history *history, unsigned kind, const char *key, struct record *before,
                 struct record *after, bool removed)
{
    assert(after->version == history->latest + 1);
    size_t key_size = strlen(key) + 1;
    struct history_change *change = xmalloc(sizeof *change + key_size);
    *change = (struct history_change){kind, removed, record_ref(before), record_ref(after)};
    memcpy(change->key, key, key_size);

    history->bytes += change_size(change);
    while (history->latest - history->floor == HISTORY_CHANGES_MAX ||
           (history->bytes > HISTORY_BYTES_MAX && history->floor < history->latest))
        forget_oldest(history);
    history->ring[++history->latest % HISTORY_CHANGES_MAX] = change;
}

struct record *history_find(const struct history *history, uint64_t version)
{
    bool kept = version > history->floor && version <= history->latest;
    return kept ? history->ring[version % HISTORY_CHANGES_MAX]->after : NULL;
}

bool history_reaches(const struct history *history, unsigned kind, uint64_t version)
{
    return version >= history->lost[kind];
}

const struct history_change *history_next(const struct history *history, unsigned kind,
                                          uint64_t version)
{
    for (version = MAX(version, history->floor); version < history->latest; version++) {
        const struct history_change *change = history->ring[(version + 1) % HISTORY_CHANGES_MAX];
        if (change->kind == kind)
            return change;
    }
    return NULL;
}
