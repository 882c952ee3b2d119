/* Reading parked records back. */
#include "base/alloc.h"
#include "eventlog/private.h"

/* Small records come with their bytes, which spares each of them a fetch. */
enum {
    BYTES_EACH = 4096, /* on average */
    CHUNKS_MAX = 16,
};

struct unparking {
    struct eventlog_job job;
    struct eventlog_reader *reader;
    struct eventlog_parked parked;
    void (*done)(void *arg, struct eventlog_unparked *records, size_t count);
    void *arg;
    size_t count, limit;
    struct eventlog_unparked found[];
};

static void forget_found(struct unparking *unparking)
{
    while (unparking->count)
        eventlog_record_unref(unparking->found[--unparking->count].record);
}

static void add_bytes(struct eventfile *file, struct unparking *unparking)
{
    size_t room = unparking->limit * BYTES_EACH;
    struct eventlog_unparked *next = unparking->found, *end = next + unparking->count;
    struct chunk_row chunk;
    for (int i = 0; i < CHUNKS_MAX && next < end && next->held.size <= room &&
                    topic_chunk_from(unparking->reader->topic, next->held.position, &chunk);
         i++) {
        struct slice body = eventfile_chunk_body(file, &chunk);
        for (struct chunk_entry entry = {0};
             body.data && next < end && chunk_next_entry(&chunk.head, &entry);) {
            if (entry.position != next->held.position)
                continue;
            if (entry.size > room)
                return;
            room -= entry.size;
            next++->record = chunk_record(&entry, body, chunk.stored_ms);
        }
    }
}

static bool unpark(struct eventlog *log, struct eventlog_job *job)
{
    struct unparking *unparking = container_of(job, struct unparking, job);
    forget_found(unparking);
    if (unparking->reader->deleted)
        return true;
    uint64_t key = unparking->parked.key;
    sqlite3_stmt *row = eventfile_bind(log->file, SQL_PARKED_FROM, unparking->reader->id,
                                       (int64_t)key, unparking->parked.from);
    while (unparking->count < unparking->limit && eventfile_step(log->file, row))
        unparking->found[unparking->count++] = (struct eventlog_unparked){
            .held = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1), .key = key}};
    add_bytes(log->file, unparking);
    return true;
}

static void finish(struct eventlog_job *job)
{
    struct unparking *unparking = container_of(job, struct unparking, job);
    unparking->done(unparking->arg, unparking->found, unparking->count);
}

static void unparking_free(struct eventlog_job *job)
{
    struct unparking *unparking = container_of(job, struct unparking, job);
    forget_found(unparking);
    eventlog_reader_unref(unparking->reader);
    free(unparking);
}

struct eventlog_job *
eventlog_unpark(struct eventlog_reader *reader, const struct eventlog_parked *parked, size_t limit,
                void (*done)(void *arg, struct eventlog_unparked *records, size_t count), void *arg)
{
    static const struct job_type type = {LANE_READ, unpark, .finish = finish,
                                         .free = unparking_free};
    struct unparking *unparking = xmalloc(sizeof *unparking + limit * sizeof *unparking->found);
    *unparking = (struct unparking){
        .reader = reader_ref(reader), .parked = *parked, .done = done, .arg = arg, .limit = limit};
    job_submit(reader->log, &unparking->job, &type, reader->port);
    return &unparking->job;
}
