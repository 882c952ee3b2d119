#include "eventlog/scan.h"

#include "base/alloc.h"
#include "eventlog/private.h"

enum {
    STEP_CHUNKS = 128,
    FOUND_BYTES_MAX = 1 << 20,
};

struct scan {
    struct eventlog_job job;
    struct eventlog_topic *topic;
    struct eventlog_search search;
    size_t limit, bytes;
    bool started;
    struct eventlog_finds finds;
    void (*done)(void *arg, const struct eventlog_finds *finds, const struct err *failure);
    void *arg;
};

static bool fails_for(const struct scan *scan, const struct chunk_entry *entry)
{
    uint32_t id;
    for (struct slice rest = entry->readers; chunk_next_reader(&rest, &id);)
        if ((!scan->search.reader || id == scan->search.reader) && topic_reader(scan->topic, id) &&
            eventfile_run(scan->topic->log->file, SQL_FAILED_GET, id, entry->position))
            return true;
    return false;
}

static bool is_wanted(const struct scan *scan, const struct chunk_entry *entry)
{
    const struct eventlog_search *search = &scan->search;
    return entry->position >= scan->finds.next && entry->position < search->before &&
           (!search->by_id || entry->id_hash == search->id_hash) &&
           (!search->reader || chunk_entry_names(entry, search->reader)) &&
           (!search->failed || fails_for(scan, entry));
}

static void gather_notes(const struct eventlog_reader *reader, int64_t position,
                         struct eventlog_trail *trail)
{
    struct eventfile *file = reader->log->file;
    struct buf found = {0};
    sqlite3_stmt *row =
        eventfile_bind(file, SQL_NOTES_ABOUT, reader->topic->id, reader->id, position);
    while (found.len < FOUND_BYTES_MAX && eventfile_step(file, row)) {
        struct eventlog_note note;
        for (struct slice notes = sql_column_slice(row, 0); eventlog_next_note(&notes, &note);)
            if (note.position == position)
                note_write(&found, &note);
    }
    trail->notes = found.data;
    trail->notes_size = found.len;
}

static struct eventlog_trail trail_of(const struct scan *scan, uint32_t id, int64_t position)
{
    struct eventfile *file = scan->topic->log->file;
    const struct eventlog_reader *reader = topic_reader(scan->topic, id);
    struct eventlog_trail trail = {EVENTLOG_IS_SETTLED, NULL, NULL, 0};
    sqlite3_stmt *row = NULL;
    if (!reader)
        trail.standing = EVENTLOG_IS_ORPHANED;
    else if (position >= reader->saved.position)
        trail.standing = EVENTLOG_IS_UNREAD;
    else if ((row = eventfile_run(file, SQL_HELD_GET, id, position)))
        trail.standing = EVENTLOG_IS_HELD;
    else if ((row = eventfile_run(file, SQL_FAILED_GET, id, position)))
        trail.standing = EVENTLOG_IS_FAILED;
    if (row)
        trail.problem = xstrdup((const char *)sqlite3_column_text(row, 0));
    if (reader && scan->search.by_id)
        gather_notes(reader, position, &trail);
    return trail;
}

static void add_find(struct scan *scan, struct eventlog_record *record)
{
    struct eventlog_finds *finds = &scan->finds;
    struct eventlog_trail *trails = xcalloc(record->reader_count + 1, sizeof *trails);
    for (uint32_t i = 0; i < record->reader_count; i++)
        trails[i] = trail_of(scan, record->readers[i], record->position);
    finds->items = xreallocarray(finds->items, finds->count + 1, sizeof *finds->items);
    finds->items[finds->count++] = (struct eventlog_find){record, trails};
    finds->next = record->position + 1;
    scan->bytes += record->size + record->reader_count * sizeof *trails;
}

/* Returns whether the scan has enough. */
static bool search_chunk(struct scan *scan, const struct chunk_row *chunk)
{
    struct slice head = chunk->head, body = {0};
    for (struct chunk_entry entry = {0}; chunk_next_entry(&head, &entry);) {
        if (!is_wanted(scan, &entry))
            continue;
        if (!body.data && !(body = eventfile_chunk_body(scan->topic->log->file, chunk)).data)
            return true;
        add_find(scan, chunk_record(&entry, body, chunk->stored_ms));
        if (scan->finds.count >= scan->limit || scan->bytes >= scan->search.max_bytes)
            return true;
    }
    return false;
}

/* By bisection, since times rise with positions unless the clock was set back. */
static int64_t position_at(const struct scan *scan, int64_t wall_ms)
{
    int64_t low = scan->finds.next, high = scan->search.before;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        struct chunk_row chunk;
        if (topic_chunk_from(scan->topic, middle, &chunk) && chunk.stored_ms < wall_ms)
            low = MIN(chunk.last + 1, high);
        else
            high = middle;
    }
    return low;
}

static void start(struct scan *scan)
{
    struct eventlog_search *search = &scan->search;
    int64_t end = scan->topic->saved.extent.end;
    search->before = search->before ? MIN(search->before, end) : end;
    scan->finds.next = MIN(MAX(search->from, 1), search->before);
    if (search->since_ms)
        scan->finds.next = position_at(scan, search->since_ms);
    if (search->until_ms)
        search->before = position_at(scan, search->until_ms);
    search->max_bytes = MIN(search->max_bytes ?: FOUND_BYTES_MAX, FOUND_BYTES_MAX);
    scan->started = true;
}

static int64_t next_failed(const struct scan *scan)
{
    int64_t next = scan->search.before;
    for (size_t i = 0; i < scan->topic->reader_count; i++) {
        const struct eventlog_reader *reader = scan->topic->readers[i];
        if (!reader->saved.backlog.failed ||
            (scan->search.reader && reader->id != scan->search.reader))
            continue;
        sqlite3_stmt *row =
            eventfile_run(reader->log->file, SQL_FAILED_FROM, reader->id, scan->finds.next);
        if (row)
            next = MIN(next, sqlite3_column_int64(row, 0));
    }
    return next;
}

static bool step(struct eventlog *log, struct eventlog_job *job)
{
    (void)log;
    struct scan *scan = container_of(job, struct scan, job);
    struct eventlog_finds *finds = &scan->finds;
    if (scan->topic->deleted)
        return err_set(&job->err, ERR_NOT_FOUND, "it has been deleted");
    if (!scan->started)
        start(scan);
    for (int i = 0; i < STEP_CHUNKS; i++) {
        if (scan->search.failed)
            finds->next = next_failed(scan);
        struct chunk_row chunk;
        if (finds->next >= scan->search.before ||
            !topic_chunk_from(scan->topic, finds->next, &chunk)) {
            finds->next = scan->search.before;
            return true;
        }
        if (search_chunk(scan, &chunk)) {
            finds->more = finds->next < scan->search.before;
            return true;
        }
        finds->next = chunk.last + 1;
    }
    return false;
}

static void finish(struct eventlog_job *job)
{
    struct scan *scan = container_of(job, struct scan, job);
    scan->done(scan->arg, job->err.code ? NULL : &scan->finds, job->err.code ? &job->err : NULL);
}

static void scan_free(struct eventlog_job *job)
{
    struct scan *scan = container_of(job, struct scan, job);
    for (size_t i = 0; i < scan->finds.count; i++) {
        struct eventlog_find *find = &scan->finds.items[i];
        for (uint32_t j = 0; j < find->record->reader_count; j++) {
            free(find->trails[j].problem);
            free(find->trails[j].notes);
        }
        free(find->trails);
        eventlog_record_unref(find->record);
    }
    free(scan->finds.items);
    eventlog_topic_unref(scan->topic);
    free(scan);
}

struct eventlog_job *eventlog_scan(struct eventlog_port *port, struct eventlog_topic *topic,
                                   const struct eventlog_search *search, size_t limit,
                                   void (*done)(void *arg, const struct eventlog_finds *finds,
                                                const struct err *failure),
                                   void *arg)
{
    static const struct job_type type = {LANE_READ, step, true, finish, scan_free};
    struct scan *scan = xmalloc(sizeof *scan);
    *scan = (struct scan){
        .topic = topic_ref(topic), .search = *search, .limit = limit, .done = done, .arg = arg};
    job_submit(topic->log, &scan->job, &type, port);
    return &scan->job;
}
