/* Retention. A topic's front moves over the chunks that are too old or too many, and takes out of
 * each the records that no reader needs. The others stay, in a smaller chunk, so a dead reader
 * pins its own records and nobody else's. When a reader lets go of records behind the front, that
 * range is swept again.
 *
 * All of it happens inside the commits, in steps of bounded effort. Nothing of its state is in the
 * file: after a start the front sets out from the beginning. */
#include "eventlog/private.h"

/* Effort is counted in bytes, and a row costs as much as this many. */
enum {
    ROW_EFFORT = 4096,
    STEP_EFFORT = 1 << 20,
    URGENT_EFFORT = 64 << 20,
    AGE_SLACK_MAX_MS = 60 * 1000,
};

void sweep_soon(struct eventlog_topic *topic)
{
    if (list_empty(&topic->untidy))
        list_push_back(&topic->log->untidy, &topic->untidy);
}

void sweep_freed(struct eventlog_reader *reader, int64_t from, int64_t to)
{
    to = MIN(to, reader->topic->now.front);
    if (from >= to)
        return;
    struct reader_state *now = reader_change(reader);
    now->freed_from = now->freed_from < now->freed_to ? MIN(now->freed_from, from) : from;
    now->freed_to = MAX(now->freed_to, to);
    sweep_soon(reader->topic);
}

/* Below the quota, so that an append seldom has to wait for a sweep. */
static int64_t comfortable_bytes(const struct eventlog_topic *topic)
{
    return topic->limits.quota_bytes - topic->limits.quota_bytes / 16;
}

/* A little late, so that one commit takes many chunks. */
static int64_t expiry_ms(const struct eventlog_topic *topic)
{
    int64_t retention_ms = topic->limits.retention_ms;
    if (!retention_ms || topic->now.oldest_ms > INT64_MAX / 2 || retention_ms > INT64_MAX / 4)
        return INT64_MAX;
    return topic->now.oldest_ms + retention_ms + MIN(retention_ms / 8, AGE_SLACK_MAX_MS);
}

void sweep_appended(struct eventlog_topic *topic)
{
    struct topic_state *now = topic_change(topic);
    if (now->oldest_ms == INT64_MAX && now->front < now->extent.end)
        now->oldest_ms = topic->log->wall_ms;
    topic->log->expiry_ms = MIN(topic->log->expiry_ms, expiry_ms(topic));
    if (now->extent.bytes > comfortable_bytes(topic))
        sweep_soon(topic);
}

void sweep_check_age(struct eventlog *log)
{
    if (log->wall_ms < log->expiry_ms)
        return;
    log->expiry_ms = INT64_MAX;
    list_foreach(topic, &log->topics, struct eventlog_topic, link) {
        if (expiry_ms(topic) <= log->wall_ms)
            sweep_soon(topic);
        else
            log->expiry_ms = MIN(log->expiry_ms, expiry_ms(topic));
    }
}

static bool is_needed(const struct eventlog_topic *topic, const struct chunk_entry *entry)
{
    struct eventfile *file = topic->log->file;
    uint32_t id;
    for (struct slice rest = entry->readers; chunk_next_reader(&rest, &id);) {
        const struct eventlog_reader *reader = topic_reader(topic, id);
        if (!reader)
            continue;
        const struct reader_state *now = &reader->now;
        if (entry->position >= now->position ||
            (now->backlog.waiting && eventfile_run(file, SQL_HELD_GET, id, entry->position)) ||
            (now->backlog.failed && eventfile_run(file, SQL_FAILED_GET, id, entry->position)))
            return true;
    }
    return false;
}

/* Takes what is not needed out of a chunk, and returns the effort. The body is read only if some of
 * its records go and some stay. */
static int64_t thin_out(struct eventlog_topic *topic, const struct chunk_row *chunk)
{
    struct eventfile *file = topic->log->file;
    scoped(buf_fini) struct buf needed = {0};
    size_t kept = 0;
    struct slice head = chunk->head;
    for (struct chunk_entry entry = {0}; chunk_next_entry(&head, &entry);) {
        bool stays = is_needed(topic, &entry);
        buf_add_char(&needed, (char)stays);
        kept += stays;
    }
    if (kept == needed.len)
        return ROW_EFFORT + (int64_t)kept * 256;

    int64_t before = (int64_t)(chunk->head.len + chunk->body_size) + EVENTFILE_ROW_BYTES, after = 0;
    struct slice body = kept ? eventfile_chunk_body(file, chunk) : (struct slice){0};
    if (body.data) {
        scoped(chunk_builder_fini) struct chunk_builder rest = {0};
        struct chunk_entry entry = {0};
        head = chunk->head;
        for (size_t i = 0; i < needed.len && chunk_next_entry(&head, &entry); i++)
            if (needed.data[i])
                chunk_add_entry(&rest, &entry, body);
        sqlite3_stmt *update = eventfile_bind(file, SQL_CHUNK_UPDATE, chunk->id);
        eventfile_bind_blob(update, 2, buf_slice(&rest.head));
        eventfile_bind_blob(update, 3, buf_slice(&rest.body));
        eventfile_step(file, update);
        after = (int64_t)(rest.head.len + rest.body.len) + EVENTFILE_ROW_BYTES;
    } else if (!kept) {
        eventfile_run(file, SQL_CHUNK_DELETE, chunk->id);
    }
    topic_change(topic)->extent.bytes -= before - after;
    topic->log->shrink = true;
    return ROW_EFFORT + before;
}

/* Each of the following does one piece of work and returns its effort, or zero if there is none. */

static int64_t purge_reader(struct eventlog_reader *reader)
{
    struct eventfile *file = reader->log->file;
    struct reader_state *now = reader_change(reader);
    sqlite3_stmt *failed = eventfile_run(file, SQL_FAILED_FROM, reader->id, 0);
    if (failed) {
        eventfile_run(file, SQL_FAILED_DELETE, reader->id, sqlite3_column_int64(failed, 0));
        return ROW_EFFORT / 4;
    }
    if (eventfile_run(file, SQL_HELD_CLEAR, reader->id))
        return ROW_EFFORT * 16L;
    now->purged = true;
    struct topic_state *topic = topic_change(reader->topic);
    topic->front = topic->oldest_ms = 0;
    return ROW_EFFORT;
}

static int64_t sweep_behind(struct eventlog_reader *reader)
{
    struct reader_state *now = &reader->now;
    if (reader->deleted)
        return now->purged ? 0 : purge_reader(reader);
    if (now->freed_from >= now->freed_to)
        return 0;
    struct chunk_row chunk;
    reader_change(reader);
    if (!topic_chunk_from(reader->topic, now->freed_from, &chunk) ||
        chunk.last >= reader->topic->now.front) {
        now->freed_from = now->freed_to = 0;
        return ROW_EFFORT;
    }
    now->freed_from = chunk.last + 1;
    return thin_out(reader->topic, &chunk);
}

static int64_t sweep_notes(struct eventlog_topic *topic)
{
    struct eventfile *file = topic->log->file;
    sqlite3_stmt *row = eventfile_run(file, SQL_NOTES_BEFORE, topic->id, topic->now.front);
    if (!row)
        return 0;
    int64_t bytes = sqlite3_column_int64(row, 1) + EVENTFILE_ROW_BYTES;
    eventfile_run(file, SQL_NOTES_DELETE, sqlite3_column_int64(row, 0));
    topic_change(topic)->extent.bytes -= bytes;
    return ROW_EFFORT + bytes;
}

static int64_t advance_front(struct eventlog_topic *topic, int64_t most_bytes)
{
    struct topic_state *now = topic_change(topic);
    struct chunk_row chunk;
    if (!topic_chunk_from(topic, now->front, &chunk)) {
        bool moves = now->front < now->extent.end;
        now->front = now->extent.end;
        now->oldest_ms = INT64_MAX;
        return moves ? ROW_EFFORT : 0;
    }
    now->oldest_ms = chunk.stored_ms;
    if (now->extent.bytes <= most_bytes &&
        topic->log->wall_ms - chunk.stored_ms < topic->limits.retention_ms)
        return 0;
    now->front = chunk.last + 1;
    return thin_out(topic, &chunk);
}

/* Returns whether it came to an end before the effort was spent. */
static bool sweep_until_spent(struct eventlog_topic *topic, int64_t most_bytes, int64_t *effort)
{
    struct eventlog *log = topic->log;
    for (size_t i = 0; i < topic->reader_count; i++)
        for (int64_t spent; (spent = sweep_behind(topic->readers[i]));)
            if ((*effort -= spent) <= 0 || eventfile_failed(log->file))
                return false;
    for (int64_t spent; (spent = sweep_notes(topic) ?: advance_front(topic, most_bytes));)
        if ((*effort -= spent) <= 0 || eventfile_failed(log->file))
            return false;
    log->expiry_ms = MIN(log->expiry_ms, expiry_ms(topic));
    return true;
}

static bool sweep(struct eventlog_topic *topic, int64_t most_bytes, int64_t *effort)
{
    struct eventfile *file = topic->log->file;
    if (topic->damaged || eventfile_failed(file))
        return false;
    bool ended = sweep_until_spent(topic, most_bytes, effort);
    topic->damaged = eventfile_failed(file) == ERR_MALFORMED;
    return ended;
}

/* One that has not been opened has no limits yet. */
static bool may_sweep(const struct eventlog_topic *topic)
{
    return !topic->damaged && (topic->deleted || topic->limits.quota_bytes);
}

void sweep_step(struct eventlog *log)
{
    int64_t effort = STEP_EFFORT;
    struct eventlog_topic *topic;
    while (effort > 0 && (topic = list_first(&log->untidy, struct eventlog_topic, untidy))) {
        list_remove(&topic->untidy);
        if (!may_sweep(topic))
            continue;
        if (!sweep(topic, topic->deleted ? INT64_MIN : comfortable_bytes(topic), &effort)) {
            sweep_soon(topic);
            return;
        }
        topic_change(topic)->purged = topic->deleted;
        effort -= ROW_EFFORT;
    }
}

void sweep_down_to(struct eventlog_topic *topic, int64_t bytes)
{
    int64_t effort = URGENT_EFFORT;
    if (!sweep(topic, bytes, &effort))
        sweep_soon(topic);
}

void sweep_for_room(struct eventlog *log, int64_t bytes)
{
    list_foreach(topic, &log->topics, struct eventlog_topic, link) {
        int64_t before = topic->now.extent.bytes;
        if (bytes <= 0 || !before || topic->deleted || !may_sweep(topic))
            continue;
        sweep_down_to(topic, before - bytes);
        bytes -= before - topic->now.extent.bytes;
    }
}
