#include "store/writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/list.h"
#include "base/log.h"
#include "base/map.h"

enum {
    GATHER_MS = 100,
    RETRY_MS = 1000,
    PROMPT_BYTES = 1 << 20, /* this much does not wait to gather more */
    WAITING_BYTES_MAX = 64 << 20,

    /* Clients see versions that are not on disk yet. So each commit reserves this many ahead, and
     * a start after a crash continues beyond them. */
    VERSIONS_RESERVED = 1000000,
};

struct writer_sync {
    struct list link;
    uint64_t version;
    void (*done)(void *arg, const struct err *err);
    void *arg;
};

/* Belongs to the thread while `state` is GROUP_POSTED. */
struct group {
    enum {
        GROUP_NONE,
        GROUP_POSTED,
        GROUP_DONE,
        GROUP_STOP,
    } state;
    struct database_row *rows;
    size_t count;
    uint64_t version;
    struct err err;
};

struct writer {
    struct database *database;
    struct map waiting, committing; /* id → struct database_row, each id's latest */
    size_t bytes;                   /* in both */
    uint64_t version, synced_version, version_limit;
    struct err failure; /* of the last commit */
    struct list syncs;  /* oldest first */
    struct delay *delay;
    bool busy; /* a group is out */

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t posted;
    struct group group;
    uv_async_t finished;
};

struct id_text {
    char text[sizeof "-9223372036854775808"];
};

static struct id_text id_format(int64_t id)
{
    struct id_text out;
    snprintf(out.text, sizeof out.text, "%lld", (long long)id);
    return out;
}

static void row_free(struct writer *writer, struct database_row *row)
{
    if (!row)
        return;
    writer->bytes -= sizeof *row + record_size(row->record);
    record_unref(row->record);
    free((char *)row->key);
    free((char *)row->uid);
    free(row);
}

static void set_state(struct writer *writer, int state)
{
    pthread_mutex_lock(&writer->lock);
    writer->group.state = state;
    pthread_cond_signal(&writer->posted);
    pthread_mutex_unlock(&writer->lock);
}

static void *commit_groups(void *arg)
{
    struct writer *writer = arg;
    struct group *group = &writer->group;
    pthread_mutex_lock(&writer->lock);
    while (group->state != GROUP_STOP) {
        if (group->state != GROUP_POSTED) {
            pthread_cond_wait(&writer->posted, &writer->lock);
            continue;
        }
        pthread_mutex_unlock(&writer->lock);
        database_commit(writer->database, group->rows, group->count,
                        group->version + VERSIONS_RESERVED, &group->err);
        pthread_mutex_lock(&writer->lock);
        if (group->state == GROUP_POSTED)
            group->state = GROUP_DONE;
        uv_async_send(&writer->finished);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static int compare_ids(const void *a, const void *b)
{
    int64_t x = ((const struct database_row *)a)->id, y = ((const struct database_row *)b)->id;
    return (x > y) - (x < y);
}

/* In the order of the table, which keeps its pages full. */
static void group_fill(struct writer *writer)
{
    struct group *group = &writer->group;
    writer->committing = writer->waiting;
    writer->waiting = (struct map){0};
    group->rows = xcalloc(writer->committing.count + 1, sizeof *group->rows);
    group->count = 0;
    group->version = writer->version;
    map_foreach(entry, &writer->committing)
        group->rows[group->count++] = *(struct database_row *)entry->value;
    qsort(group->rows, group->count, sizeof *group->rows, compare_ids);
}

/* With `again`, rows that nothing has replaced go back to waiting. */
static void group_empty(struct writer *writer, bool again)
{
    map_foreach(entry, &writer->committing) {
        if (again && !map_get(&writer->waiting, entry->key))
            map_put(&writer->waiting, entry->key, entry->value);
        else
            row_free(writer, entry->value);
    }
    map_fini(&writer->committing);
    free(take(writer->group.rows));
    err_fini(&writer->group.err);
}

static void schedule(struct writer *writer)
{
    if (writer->busy)
        return;
    bool failing = writer->failure.code != ERR_NONE;
    if (!list_empty(&writer->syncs) || (!failing && writer->bytes >= PROMPT_BYTES))
        delay_start(writer->delay, 0);
    else if (writer->waiting.count && !delay_armed(writer->delay))
        delay_start(writer->delay, failing ? RETRY_MS : GATHER_MS);
}

/* Answers the syncs up to `version`, but none that a callback opens. */
static void answer_syncs(struct writer *writer, uint64_t version, const struct err *err)
{
    struct list due;
    list_init(&due);
    list_foreach(sync, &writer->syncs, struct writer_sync, link) {
        if (sync->version > version)
            break;
        list_remove(&sync->link);
        list_push_back(&due, &sync->link);
    }
    struct writer_sync *first;
    while ((first = list_first(&due, struct writer_sync, link))) {
        struct writer_sync sync = *first;
        writer_sync_cancel(first);
        sync.done(sync.arg, err);
    }
}

static void on_due(void *arg)
{
    struct writer *writer = arg;
    if (writer->waiting.count) {
        group_fill(writer);
        writer->busy = true;
        set_state(writer, GROUP_POSTED);
    }
    answer_syncs(writer, writer->synced_version, NULL);
}

static void note_outcome(struct writer *writer)
{
    const struct group *group = &writer->group;
    bool was_failing = writer->failure.code != ERR_NONE;
    if (group->err.code) {
        err_set(&writer->failure, ERR_UNAVAILABLE,
                "objects cannot be saved: %s; check the disk and its free space",
                group->err.message);
        if (!was_failing)
            log_error("store", "%s", writer->failure.message);
        return;
    }
    if (was_failing)
        log_info("store", "objects are being saved again");
    err_fini(&writer->failure);
    writer->synced_version = group->version;
    writer->version_limit = group->version + VERSIONS_RESERVED;
}

static void on_finished(uv_async_t *async)
{
    struct writer *writer = async->data;
    pthread_mutex_lock(&writer->lock);
    bool done = writer->group.state == GROUP_DONE;
    if (done)
        writer->group.state = GROUP_NONE;
    pthread_mutex_unlock(&writer->lock);
    if (!done)
        return;

    note_outcome(writer);
    bool failed = writer->failure.code != ERR_NONE;
    group_empty(writer, failed);
    writer->busy = false;
    answer_syncs(writer, writer->group.version, failed ? &writer->failure : NULL);
    schedule(writer);
}

struct writer *writer_new(uv_loop_t *loop, struct database *database, uint64_t version,
                          struct err *err)
{
    if (!database_commit(database, NULL, 0, version + VERSIONS_RESERVED, err))
        return NULL;
    scoped(free_drop) struct writer *writer = xcalloc(1, sizeof *writer);
    writer->database = database;
    writer->version = writer->synced_version = version;
    writer->version_limit = version + VERSIONS_RESERVED;
    list_init(&writer->syncs);
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->posted, NULL);
    errno = pthread_create(&writer->thread, NULL, commit_groups, writer);
    if (errno) {
        err_errno(err, "start the store's thread");
        return NULL;
    }
    pthread_setname_np(writer->thread, "knap-store");
    uv_async_init(loop, &writer->finished, on_finished);
    writer->finished.data = writer;
    writer->delay = delay_new(loop, on_due, writer);
    return take(writer);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    set_state(writer, GROUP_STOP);
    pthread_join(writer->thread, NULL);

    /* Whatever became of the last group, writing its rows again does no harm. No version follows,
     * so the reserved ones are given back. */
    struct group *group = &writer->group;
    group_empty(writer, true);
    group_fill(writer);
    if (!database_commit(writer->database, group->rows, group->count, group->version, &group->err))
        log_error("store", "%zu unacknowledged changes are lost: %s", group->count,
                  group->err.message);
    group_empty(writer, false);

    list_foreach(sync, &writer->syncs, struct writer_sync, link)
        writer_sync_cancel(sync);
    err_fini(&writer->failure);
    delay_free(writer->delay);
    pthread_cond_destroy(&writer->posted);
    pthread_mutex_destroy(&writer->lock);
    uv_close((uv_handle_t *)&writer->finished, on_closed);
}

bool writer_healthy(const struct writer *writer, struct err *err)
{
    return !writer->failure.code ||
           err_set(err, writer->failure.code, "%s", writer->failure.message);
}

bool writer_has_room(const struct writer *writer, uint64_t version, struct err *err)
{
    if (version <= writer->version_limit && writer->bytes < WAITING_BYTES_MAX)
        return true;
    return writer_healthy(writer, err) &&
           err_set(err, ERR_UNAVAILABLE, "the disk is not keeping up with writes; try again");
}

void writer_add(struct writer *writer, const struct database_row *row, uint64_t version)
{
    struct database_row *copy = xmalloc(sizeof *copy);
    *copy = (struct database_row){row->id, row->kind, xstrdup(row->key), xstrdup(row->uid),
                                  record_ref(row->record)};
    struct id_text id = id_format(row->id);
    row_free(writer, map_get(&writer->waiting, id.text));
    map_put(&writer->waiting, id.text, copy);
    writer->bytes += sizeof *copy + record_size(copy->record);
    writer->version = version;
    schedule(writer);
}

struct record *writer_find(const struct writer *writer, int64_t id)
{
    struct id_text key = id_format(id);
    const struct database_row *row =
        map_get(&writer->waiting, key.text) ?: map_get(&writer->committing, key.text);
    return row ? row->record : NULL;
}

struct writer_sync *writer_sync(struct writer *writer,
                                void (*done)(void *arg, const struct err *err), void *arg)
{
    struct writer_sync *sync = xmalloc(sizeof *sync);
    *sync = (struct writer_sync){.version = writer->version, .done = done, .arg = arg};
    list_push_back(&writer->syncs, &sync->link);
    schedule(writer);
    return sync;
}

void writer_sync_cancel(struct writer_sync *sync)
{
    list_remove(&sync->link);
    free(sync);
}
