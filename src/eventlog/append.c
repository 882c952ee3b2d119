#include "eventlog/append.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "eventlog/private.h"

enum {
    QUEUED_BYTES_MAX = 128 << 20,
    ENTRY_BYTES = 32, /* about what a record adds to its chunk's head */
    ROOM_RECHECK_MS = 1000,
    KEEPING_UP_SHARE =
        64, /* a reader keeps up while it holds no more of the quota than one in this */
};

struct release {
    uint32_t reader;
    int64_t position;
};

struct eventlog_append {
    struct eventlog_job job;
    struct eventlog_topic *topic;
    bool overdraw;
    int64_t bytes;
    size_t count, capacity;
    struct eventlog_record **records, *only; /* the first points at the second while that will do */
    struct release *releases;
    size_t release_count;
    void (*done)(void *arg, const struct err *failure);
    void *arg;
};

#define each_append(append, log) \
    list_foreach(append, &(log)->lanes[LANE_APPEND], struct eventlog_append, job.link)

struct eventlog_append *eventlog_append_new(struct eventlog_topic *topic, bool overdraw)
{
    struct eventlog_append *append = xmalloc(sizeof *append);
    *append = (struct eventlog_append){
        .topic = topic_ref(topic), .overdraw = overdraw, .capacity = 1, .records = &append->only};
    return append;
}

void eventlog_append_add(struct eventlog_append *append, struct eventlog_record *record)
{
    if (append->count == append->capacity) {
        bool first = append->capacity == 1;
        append->capacity *= 4;
        append->records = xreallocarray(first ? NULL : append->records, append->capacity,
                                        sizeof(struct eventlog_record *));
        append->records[0] = append->only;
    }
    append->records[append->count++] = record;
    append->bytes += (int64_t)record->size + ENTRY_BYTES + record->reader_count;
}

void eventlog_append_release(struct eventlog_append *append, uint32_t reader, int64_t position)
{
    append->releases =
        xreallocarray(append->releases, append->release_count + 1, sizeof *append->releases);
    append->releases[append->release_count++] = (struct release){reader, position};
}

static void finish(struct eventlog_job *job)
{
    struct eventlog_append *append = container_of(job, struct eventlog_append, job);
    append->done(append->arg, job->err.code ? &job->err : NULL);
}

void eventlog_append_free(struct eventlog_append *append)
{
    if (!append)
        return;
    for (size_t i = 0; i < append->count; i++)
        eventlog_record_unref(append->records[i]);
    if (append->capacity > 1)
        free(append->records);
    free(append->releases);
    eventlog_topic_unref(append->topic);
    free(append);
}

static void append_free(struct eventlog_job *job)
{
    eventlog_append_free(container_of(job, struct eventlog_append, job));
}

struct eventlog_job *eventlog_append_submit(struct eventlog_append *append,
                                            struct eventlog_port *port,
                                            void (*done)(void *arg, const struct err *failure),
                                            void *arg)
{
    static const struct job_type type = {LANE_APPEND, .finish = finish, .free = append_free};
    struct eventlog *log = append->topic->log;
    append->done = done;
    append->arg = arg;
    if (log->queued_bytes < QUEUED_BYTES_MAX) {
        log->queued_bytes += append->bytes;
        job_gather(&append->job, &type, port);
    } else {
        job_init(&append->job, &type, port);
        err_set(&append->job.err, ERR_UNAVAILABLE, "the disk is not keeping up with the events");
        job_return(&append->job);
    }
    return &append->job;
}

/* The log's thread. */

static void flush_chunk(struct eventlog *log, struct eventlog_topic *topic)
{
    struct chunk_builder *chunk = &topic->chunk;
    if (!chunk->head.len)
        return;
    sqlite3_stmt *insert =
        eventfile_bind(log->file, SQL_CHUNK_INSERT, topic->id, chunk->last, log->wall_ms);
    eventfile_bind_blob(insert, 4, buf_slice(&chunk->head));
    eventfile_bind_blob(insert, 5, buf_slice(&chunk->body));
    eventfile_step(log->file, insert);
    topic->now.extent.bytes += (int64_t)(chunk->head.len + chunk->body.len) + EVENTFILE_ROW_BYTES;
    chunk_builder_fini(chunk);
    sweep_appended(topic);
}

static bool readers_keep_up(const struct eventlog_append *append)
{
    int64_t most = append->topic->limits.quota_bytes / KEEPING_UP_SHARE;
    for (size_t i = 0; i < append->count; i++) {
        const struct eventlog_record *record = append->records[i];
        for (uint32_t j = 0; j < record->reader_count; j++) {
            const struct eventlog_reader *reader = topic_reader(append->topic, record->readers[j]);
            if (reader &&
                reader->now.backlog.waiting_bytes + reader->now.backlog.failed_bytes > most)
                return false;
        }
    }
    return true;
}

static bool fits_quota(struct eventlog *log, struct eventlog_append *append)
{
    struct eventlog_topic *topic = append->topic;
    int64_t quota = topic->limits.quota_bytes;
    int64_t most = quota + (append->overdraw ? quota / 4 : 0) - append->bytes - EVENTFILE_ROW_BYTES;
    if (most < 0)
        return err_set(&append->job.err, ERR_TOO_LARGE,
                       "this is more than the log's whole quota of %lld bytes", (long long)quota);
    if (topic->now.extent.bytes + (int64_t)(topic->chunk.head.len + topic->chunk.body.len) <= most)
        return true;
    flush_chunk(log, topic);
    sweep_down_to(topic, most);
    /* Dead readers that fill the quota between them must not shut out the others' records. */
    if (!append->overdraw && readers_keep_up(append))
        most += quota / 8;
    return topic->now.extent.bytes <= most ||
           err_set(&append->job.err, ERR_CONFLICT,
                   "the log's quota of %lld bytes is used up by events that wait or have failed",
                   (long long)quota);
}

/* Adds the records to their readers' backlogs, or takes them off again. Returns a reader that
 * refuses what it has then, if there is one. */
static const struct eventlog_reader *charge(const struct eventlog_append *append, int sign)
{
    const struct eventlog_reader *over = NULL;
    for (size_t i = 0; i < append->count; i++) {
        const struct eventlog_record *record = append->records[i];
        for (uint32_t j = 0; j < record->reader_count; j++) {
            struct eventlog_reader *reader = topic_reader(append->topic, record->readers[j]);
            if (!reader)
                continue;
            struct reader_state *now = reader_change(reader);
            struct eventlog_backlog *b = &now->backlog;
            /* Spares a rarely matched reader a search through the records of others. */
            if (!b->waiting)
                now->position = append->topic->now.extent.end;
            b->waiting += sign;
            b->waiting_bytes += sign * (int64_t)record->size;
            /* A copy of a past record must not push out one that has never been delivered. */
            if ((reader->cap.reject || record->replayed) &&
                (b->waiting + b->failed > reader->cap.count ||
                 b->waiting_bytes + b->failed_bytes > reader->cap.bytes))
                over = reader;
        }
    }
    return over;
}

static bool admit(struct eventlog *log, struct eventlog_append *append)
{
    struct err *err = &append->job.err;
    if (append->topic->deleted)
        return err_set(err, ERR_NOT_FOUND, "it has been deleted");
    if (!append->count)
        return true;
    if (!fits_quota(log, append))
        return false;
    if (append->bytes > log->room_bytes) {
        log->starved = true;
        return err_set(err, ERR_UNAVAILABLE, "the disk is nearly full");
    }
    const struct eventlog_reader *over = charge(append, 1);
    if (over && !append->overdraw) {
        charge(append, -1);
        return err_set(err, ERR_CONFLICT, "the backlog of %s is at its cap", over->label);
    }
    log->room_bytes -= append->bytes;
    return true;
}

static void write_append(struct eventlog *log, struct eventlog_append *append)
{
    struct eventlog_topic *topic = append->topic;
    for (size_t i = 0; i < append->count; i++) {
        struct eventlog_record *record = append->records[i];
        record->position = topic_change(topic)->extent.end++;
        record->stored_ms = log->wall_ms;
        chunk_add_record(&topic->chunk, record);
        if (topic->chunk.body.len >= CHUNK_BYTES)
            flush_chunk(log, topic);
    }
    for (size_t i = 0; i < append->release_count; i++) {
        struct eventlog_reader *reader = topic_reader(topic, append->releases[i].reader);
        if (reader)
            reader_release(reader, append->releases[i].position);
    }
}

/* On a full disk, delivered events make way for new ones whatever their age. */
static void find_room(struct eventlog *log)
{
    int64_t wanted = log->starved ? CHUNK_BYTES : 0;
    each_append(append, log) wanted += append->bytes;
    log->room_bytes = wanted ? eventfile_room(log->file, wanted) : 0;
    if (log->room_bytes < wanted) {
        sweep_for_room(log, wanted - log->room_bytes + CHUNK_BYTES);
        log->room_bytes = eventfile_room(log->file, wanted);
    }
    log->starved &= log->room_bytes < wanted;
}

void appends_write(struct eventlog *log)
{
    find_room(log);
    each_append(append, log) if (admit(log, append)) write_append(log, append);
    list_foreach(topic, &log->changed_topics, struct eventlog_topic, changed)
        flush_chunk(log, topic);
    if (log->starved && !log->retry_at_ms)
        log->retry_at_ms = clock_mono_ms() + ROOM_RECHECK_MS;
}

static void feed_readers(const struct eventlog_append *append)
{
    for (size_t i = 0; i < append->count; i++) {
        struct eventlog_record *record = append->records[i];
        for (uint32_t j = 0; j < record->reader_count; j++) {
            struct eventlog_reader *reader = topic_reader(append->topic, record->readers[j]);
            if (reader)
                feed_offer(reader, record);
        }
    }
}

void appends_conclude(struct eventlog *log, const struct err *failure)
{
    each_append(append, log)
    {
        log->queued_bytes -= append->bytes;
        if (failure)
            err_set(&append->job.err, failure->code, "%s", failure->message);
        if (!append->job.err.code)
            feed_readers(append);
    }
    jobs_return(&log->lanes[LANE_APPEND]);
}
