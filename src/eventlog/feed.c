/* How records reach a reader. One that keeps up is live: each commit hands it the very records
 * that were appended, and nothing is read back. When its feed is full it falls behind, costs no
 * memory however far, and is fed by reads until it reaches the end again. */
#include "base/alloc.h"
#include "eventlog/private.h"

enum {
    REFILL_CHUNKS = 256, /* in one step */
};

struct reading {
    struct eventlog_job job;
    struct eventlog_reader *reader;

    struct eventlog_held *held;
    size_t held_count;
    struct eventlog_parked *parked;
    size_t parked_count;

    int64_t position;
    struct eventlog_record *record;
    void (*fetched)(void *arg, struct eventlog_record *record);
    void *arg;
};

static struct reading *reading_new(struct eventlog_reader *reader)
{
    struct reading *reading = xmalloc(sizeof *reading);
    *reading = (struct reading){.reader = reader_ref(reader)};
    return reading;
}

static struct reading *reading_of(struct eventlog_job *job)
{
    return container_of(job, struct reading, job);
}

static void forget_held(struct reading *reading)
{
    while (reading->held_count)
        free(reading->held[--reading->held_count].problem);
    free(take(reading->held));
    free(take(reading->parked));
    reading->parked_count = 0;
}

static void reading_free(struct eventlog_job *job)
{
    struct reading *reading = reading_of(job);
    forget_held(reading);
    eventlog_record_unref(reading->record);
    eventlog_reader_unref(reading->reader);
    free(reading);
}

/* The ring. These are called under the feed's lock. */

static bool is_full(const struct feed *feed)
{
    return feed->count == FEED_RECORDS || feed->bytes >= FEED_BYTES;
}

static struct eventlog_record **slot(const struct feed *feed, size_t index)
{
    return &feed->ring[(feed->start + index) & (feed->capacity - 1)];
}

static void push(struct feed *feed, struct eventlog_record *record)
{
    if (feed->count == feed->capacity) {
        size_t capacity = MAX(feed->capacity * 4, 4);
        struct eventlog_record **ring = xcalloc(capacity, sizeof(struct eventlog_record *));
        for (size_t i = 0; i < feed->count; i++)
            ring[i] = *slot(feed, i);
        free(feed->ring);
        feed->ring = ring;
        feed->capacity = capacity;
        feed->start = 0;
    }
    *slot(feed, feed->count++) = record;
    feed->bytes += record->size;
}

static struct eventlog_record *pop(struct feed *feed)
{
    if (!feed->count)
        return NULL;
    struct eventlog_record *record = *slot(feed, 0);
    feed->start++;
    feed->count--;
    feed->bytes -= record->size;
    return record;
}

void feed_fini(struct feed *feed)
{
    while (feed->count)
        eventlog_record_unref(pop(feed));
    free(feed->ring);
    pthread_mutex_destroy(&feed->lock);
}

static void finish_wake(struct eventlog_job *job)
{
    struct eventlog_reader *reader = reading_of(job)->reader;
    pthread_mutex_lock(&reader->feed.lock);
    reader->feed.woken = false;
    pthread_mutex_unlock(&reader->feed.lock);
    if (reader->events && reader->restored)
        reader->events->wake(reader->arg);
}

/* Ends a change to the feed by the log's thread. */
static void unlock_and_wake(struct eventlog_reader *reader)
{
    static const struct job_type type = {.finish = finish_wake, .free = reading_free};
    struct feed *feed = &reader->feed;
    struct reading *wake = feed->port && !feed->woken ? reading_new(reader) : NULL;
    if (wake) {
        job_init(&wake->job, &type, feed->port);
        feed->woken = true;
    }
    pthread_mutex_unlock(&feed->lock);
    if (wake)
        list_push_back(&reader->log->wakes, &wake->job.link);
}

void feed_offer(struct eventlog_reader *reader, struct eventlog_record *record)
{
    struct feed *feed = &reader->feed;
    pthread_mutex_lock(&feed->lock);
    if (feed->live && is_full(feed)) {
        feed->live = false;
        feed->next = record->position;
    } else if (feed->live) {
        push(feed, eventlog_record_ref(record));
    }
    unlock_and_wake(reader);
}

/* Returns whether there is room for more. */
static bool feed_from(struct eventlog_reader *reader, const struct chunk_row *chunk)
{
    struct feed *feed = &reader->feed;
    struct slice head = chunk->head, body = {0};
    for (struct chunk_entry entry = {0}; chunk_next_entry(&head, &entry);) {
        if (entry.position < feed->next || !chunk_entry_names(&entry, reader->id))
            continue;
        if (!body.data && !(body = eventfile_chunk_body(reader->log->file, chunk)).data)
            return false;
        struct eventlog_record *record = chunk_record(&entry, body, chunk->stored_ms);
        pthread_mutex_lock(&feed->lock);
        push(feed, record);
        feed->next = entry.position + 1;
        bool full = is_full(feed);
        pthread_mutex_unlock(&feed->lock);
        if (full)
            return false;
    }
    feed->next = chunk->last + 1;
    return true;
}

static bool refill(struct eventlog *log, struct eventlog_job *job)
{
    struct eventlog_reader *reader = reading_of(job)->reader;
    struct feed *feed = &reader->feed;
    if (reader->deleted)
        return true;
    sqlite3_stmt *chunks =
        eventfile_bind(log->file, SQL_CHUNKS_FROM, reader->topic->id, feed->next);
    struct chunk_row chunk;
    bool room = true, more = true;
    for (int i = 0; i < REFILL_CHUNKS && room && more; i++) {
        more = eventfile_next_chunk(log->file, chunks, &chunk);
        room = !more || feed_from(reader, &chunk);
    }
    bool done = !eventfile_failed(log->file) && (!room || !more);
    pthread_mutex_lock(&feed->lock);
    feed->refilling = !done;
    feed->live = done && !more;
    unlock_and_wake(reader);
    return done;
}

struct eventlog_record *eventlog_take(struct eventlog_reader *reader)
{
    static const struct job_type type = {LANE_READ, refill, .free = reading_free};
    struct feed *feed = &reader->feed;
    if (!reader->restored)
        return NULL;
    pthread_mutex_lock(&feed->lock);
    struct eventlog_record *record = pop(feed);
    bool wanted = !feed->live && !feed->refilling && feed->count <= FEED_RECORDS / 2 &&
                  feed->bytes <= FEED_BYTES / 2;
    feed->refilling |= wanted;
    pthread_mutex_unlock(&feed->lock);

    if (wanted)
        job_submit(reader->log, &reading_new(reader)->job, &type, NULL);
    if (record)
        reader->taken_to = record->position + 1;
    return record;
}

/* Returns how many records they are. */
static int64_t read_parked(struct eventfile *file, struct reading *reading)
{
    int64_t records = 0;
    sqlite3_stmt *row = eventfile_bind(file, SQL_PARKED_KEYS, reading->reader->id);
    while (eventfile_step(file, row)) {
        reading->parked =
            xreallocarray(reading->parked, reading->parked_count + 1, sizeof *reading->parked);
        reading->parked[reading->parked_count++] = (struct eventlog_parked){
            .key = sqlite3_column_int64(row, 0),
            .from = sqlite3_column_int64(row, 1),
            .to = sqlite3_column_int64(row, 2),
        };
        records += sqlite3_column_int64(row, 3);
    }
    return records;
}

static bool restore(struct eventlog *log, struct eventlog_job *job)
{
    struct reading *reading = reading_of(job);
    struct eventlog_reader *reader = reading->reader;
    forget_held(reading);
    sqlite3_stmt *row = eventfile_bind(log->file, SQL_HELD_ALL, reader->id);
    while (eventfile_step(log->file, row)) {
        reading->held =
            xreallocarray(reading->held, reading->held_count + 1, sizeof *reading->held);
        reading->held[reading->held_count++] = (struct eventlog_held){
            .position = sqlite3_column_int64(row, 0),
            .size = sqlite3_column_int64(row, 1),
            .tries = sqlite3_column_int(row, 2),
            .due_ms = sqlite3_column_int64(row, 3),
            .key = sqlite3_column_int64(row, 4),
            .problem = xstrdup((const char *)sqlite3_column_text(row, 5)),
        };
    }
    int64_t taken = (int64_t)reading->held_count + read_parked(log->file, reading);
    pthread_mutex_lock(&reader->feed.lock);
    reader->feed.next = reader->saved.position;
    reader->feed.live = !eventfile_failed(log->file) && reader->saved.backlog.waiting == taken;
    pthread_mutex_unlock(&reader->feed.lock);
    return true;
}

static void finish_restore(struct eventlog_job *job)
{
    struct reading *reading = reading_of(job);
    struct eventlog_reader *reader = reading->reader;
    for (size_t i = 0; reader->events && i < reading->held_count; i++)
        reader->events->restore(reader->arg, &reading->held[i]);
    for (size_t i = 0; reader->events && i < reading->parked_count; i++)
        reader->events->restore_parked(reader->arg, &reading->parked[i]);
    reader->restored = true;
    if (reader->events)
        reader->events->wake(reader->arg);
}

static void set_port(struct eventlog_reader *reader, struct eventlog_port *port)
{
    pthread_mutex_lock(&reader->feed.lock);
    reader->port = reader->feed.port = port;
    pthread_mutex_unlock(&reader->feed.lock);
}

void eventlog_reader_attach(struct eventlog_reader *reader, struct eventlog_port *port,
                            const struct eventlog_reader_events *events, void *arg)
{
    static const struct job_type type = {LANE_READ, restore, .finish = finish_restore,
                                         .free = reading_free};
    reader->events = events;
    reader->arg = arg;
    set_port(reader, port);
    job_submit(reader->log, &reading_new(reader)->job, &type, port);
}

void eventlog_reader_detach(struct eventlog_reader *reader)
{
    reader_drop_gathered(reader);
    reader->events = NULL;
    set_port(reader, NULL);
}

static bool fetch(struct eventlog *log, struct eventlog_job *job)
{
    struct reading *reading = reading_of(job);
    struct chunk_row chunk;
    if (reading->reader->deleted ||
        !topic_chunk_from(reading->reader->topic, reading->position, &chunk))
        return true;
    for (struct chunk_entry entry = {0}; chunk_next_entry(&chunk.head, &entry);) {
        if (entry.position != reading->position)
            continue;
        struct slice body = eventfile_chunk_body(log->file, &chunk);
        reading->record = body.data ? chunk_record(&entry, body, chunk.stored_ms) : NULL;
    }
    return true;
}

static void finish_fetch(struct eventlog_job *job)
{
    struct reading *reading = reading_of(job);
    reading->fetched(reading->arg, take(reading->record));
}

struct eventlog_job *eventlog_fetch(struct eventlog_reader *reader, int64_t position,
                                    void (*done)(void *arg, struct eventlog_record *record),
                                    void *arg)
{
    static const struct job_type type = {LANE_READ, fetch, .finish = finish_fetch,
                                         .free = reading_free};
    struct reading *reading = reading_new(reader);
    reading->position = position;
    reading->fetched = done;
    reading->arg = arg;
    job_submit(reader->log, &reading->job, &type, reader->port);
    return &reading->job;
}
