/* A reader's progress: gathered on its own thread, and written with the next commit. */
#include "base/alloc.h"
#include "eventlog/private.h"

enum {
    NOTES_BYTES_MAX = 1 << 20, /* in one save */
};

struct step {
    enum eventlog_fate fate; /* EVENTLOG_UNSETTLED holds it */
    bool was_held;
    struct eventlog_held held;
};

struct save {
    struct eventlog_job job;
    struct eventlog_reader *reader;
    int64_t position;
    struct eventlog_backlog change; /* with `waiting` and `waiting_bytes` below zero */
    struct step *steps;
    size_t step_count, step_capacity;
    struct buf notes;
    int64_t first_noted, last_noted;
};

static struct save *gathering(struct eventlog_reader *reader)
{
    if (!reader->gathering) {
        reader->gathering = xmalloc(sizeof *reader->gathering);
        *reader->gathering = (struct save){.reader = reader_ref(reader), .first_noted = INT64_MAX};
    }
    return reader->gathering;
}

static void save_free(struct eventlog_job *job)
{
    struct save *save = container_of(job, struct save, job);
    for (size_t i = 0; i < save->step_count; i++)
        free(save->steps[i].held.problem);
    free(save->steps);
    buf_fini(&save->notes);
    eventlog_reader_unref(save->reader);
    free(save);
}

void reader_drop_gathered(struct eventlog_reader *reader)
{
    if (reader->gathering)
        save_free(&take(reader->gathering)->job);
}

static void add_step(struct save *save, struct step step)
{
    if (save->step_count == save->step_capacity) {
        save->step_capacity = save->step_capacity * 2 + 16;
        save->steps = xreallocarray(save->steps, save->step_capacity, sizeof *save->steps);
    }
    step.held.problem = xstrdup(step.held.problem);
    save->steps[save->step_count++] = step;
}

void eventlog_hold(struct eventlog_reader *reader, const struct eventlog_held *held)
{
    add_step(gathering(reader), (struct step){.held = *held});
}

void eventlog_park(struct eventlog_reader *reader, const struct eventlog_held *held)
{
    eventlog_hold(reader, &(struct eventlog_held){held->position, held->size,
                                                  EVENTFILE_PARKED_TRIES, .key = held->key});
}

void eventlog_settle(struct eventlog_reader *reader, const struct eventlog_held *held,
                     bool was_held, enum eventlog_fate fate)
{
    struct save *save = gathering(reader);
    struct eventlog_backlog *change = &save->change;
    change->waiting--;
    change->waiting_bytes -= held->size;
    change->delivered += fate == EVENTLOG_DELIVERED;
    change->dead_lettered += fate == EVENTLOG_DEAD_LETTERED;
    change->dropped += fate == EVENTLOG_DROPPED;
    if (fate == EVENTLOG_FAILED) {
        change->failed++;
        change->failed_bytes += held->size;
    }
    if (was_held || fate == EVENTLOG_FAILED)
        add_step(save, (struct step){fate, was_held, *held});
}

void eventlog_note(struct eventlog_reader *reader, const struct eventlog_note *note)
{
    struct save *save = gathering(reader);
    if (save->notes.len >= NOTES_BYTES_MAX)
        return;
    note_write(&save->notes, note);
    save->first_noted = MIN(save->first_noted, note->position);
    save->last_noted = MAX(save->last_noted, note->position);
}

struct eventlog_backlog eventlog_reader_waiting(struct eventlog_reader *reader)
{
    pthread_mutex_lock(&reader->feed.lock);
    struct eventlog_backlog backlog = reader->saved.backlog;
    bool sent_is_in = reader->saved.saves == reader->saves;
    pthread_mutex_unlock(&reader->feed.lock);
    if (!sent_is_in) {
        backlog.waiting -= reader->sent_count;
        backlog.waiting_bytes -= reader->sent_bytes;
    }
    if (reader->gathering) {
        backlog.waiting += reader->gathering->change.waiting;
        backlog.waiting_bytes += reader->gathering->change.waiting_bytes;
    }
    return backlog;
}

void reader_release(struct eventlog_reader *reader, int64_t position)
{
    struct eventfile *file = reader->log->file;
    sqlite3_stmt *row = eventfile_run(file, SQL_FAILED_GET, reader->id, position);
    if (!row)
        return;
    struct eventlog_backlog *backlog = &reader_change(reader)->backlog;
    backlog->failed--;
    backlog->failed_bytes -= sqlite3_column_int64(row, 1);
    eventfile_run(file, SQL_FAILED_DELETE, reader->id, position);
    sweep_freed(reader, position, position + 1);
}

static void write_step(struct eventfile *file, struct eventlog_reader *reader,
                       const struct step *step)
{
    const struct eventlog_held *held = &step->held;
    if (step->was_held) {
        eventfile_run(file, SQL_HELD_DELETE, reader->id, held->position);
        sweep_freed(reader, held->position, held->position + 1);
    }
    if (step->fate == EVENTLOG_UNSETTLED) {
        sqlite3_stmt *put =
            eventfile_bind(file, SQL_HELD_PUT, reader->id, held->position, held->size, held->tries,
                           held->due_ms, (int64_t)held->key);
        eventfile_bind_text(put, 7, held->problem);
        eventfile_step(file, put);
    } else if (step->fate == EVENTLOG_FAILED) {
        sqlite3_stmt *put =
            eventfile_bind(file, SQL_FAILED_PUT, reader->id, held->position, held->size);
        eventfile_bind_text(put, 4, held->problem);
        eventfile_step(file, put);
    }
}

static void write_notes(struct eventfile *file, const struct save *save)
{
    struct eventlog_topic *topic = save->reader->topic;
    sqlite3_stmt *insert = eventfile_bind(file, SQL_NOTES_INSERT, topic->id, save->reader->id,
                                          save->first_noted, save->last_noted);
    eventfile_bind_blob(insert, 5, buf_slice(&save->notes));
    eventfile_step(file, insert);
    topic_change(topic)->extent.bytes += (int64_t)save->notes.len + EVENTFILE_ROW_BYTES;
    sweep_appended(topic);
    if (save->last_noted < topic->now.front)
        sweep_soon(topic);
}

static void drop_oldest_failed(struct eventfile *file, struct eventlog_reader *reader)
{
    struct eventlog_backlog *b = &reader->now.backlog;
    sqlite3_stmt *oldest;
    while (b->failed &&
           (b->waiting + b->failed > reader->cap.count ||
            b->waiting_bytes + b->failed_bytes > reader->cap.bytes) &&
           (oldest = eventfile_run(file, SQL_FAILED_FROM, reader->id, 0))) {
        reader_release(reader, sqlite3_column_int64(oldest, 0));
        b->dropped++;
    }
}

static bool write_save(struct eventlog *log, struct eventlog_job *job)
{
    struct save *save = container_of(job, struct save, job);
    struct eventlog_reader *reader = save->reader;
    if (reader->deleted)
        return true;
    struct reader_state *now = reader_change(reader);
    now->saves++;
    now->backlog.waiting += save->change.waiting;
    now->backlog.waiting_bytes += save->change.waiting_bytes;
    now->backlog.failed += save->change.failed;
    now->backlog.failed_bytes += save->change.failed_bytes;
    now->backlog.delivered += save->change.delivered;
    now->backlog.dead_lettered += save->change.dead_lettered;
    now->backlog.dropped += save->change.dropped;
    if (save->position > now->position) {
        sweep_freed(reader, now->position, save->position);
        now->position = save->position;
    }
    for (size_t i = 0; i < save->step_count; i++)
        write_step(log->file, reader, &save->steps[i]);
    if (save->notes.len)
        write_notes(log->file, save);
    if (!reader->cap.reject)
        drop_oldest_failed(log->file, reader);
    return true;
}

static void finish_save(struct eventlog_job *job)
{
    struct eventlog_reader *reader = container_of(job, struct save, job)->reader;
    if (reader->events)
        reader->events->saved(reader->arg);
}

void eventlog_save(struct eventlog_reader *reader)
{
    static const struct job_type type = {LANE_SAVE, write_save, .finish = finish_save,
                                         .free = save_free};
    struct save *save = gathering(reader);
    reader->gathering = NULL;
    reader->saves++;
    reader->sent_count = -save->change.waiting;
    reader->sent_bytes = -save->change.waiting_bytes;
    save->position = reader->taken_to;
    job_submit(reader->log, &save->job, &type, reader->port);
}
