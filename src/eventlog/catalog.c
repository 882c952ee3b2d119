/* Topics and readers. All are in memory, so the owner opens and deletes them without waiting, and
 * a job tells the log's thread. That job precedes every append that can name them, so their rows
 * are on disk no later than their first record. */
#include "base/alloc.h"
#include "base/text.h"
#include "eventlog/private.h"

static struct eventlog_topic *topic_new(struct eventlog *log, uint32_t id, const char *name,
                                        const char *uid)
{
    struct eventlog_topic *topic = xmalloc(sizeof *topic);
    *topic = (struct eventlog_topic){
        .refs = 1, .log = log, .id = id, .name = xstrdup(name), .uid = xstrdup(uid)};
    topic->now.extent.end = topic->saved.extent.end = 1;
    list_init(&topic->link);
    list_init(&topic->changed);
    list_init(&topic->untidy);
    return topic;
}

static struct eventlog_reader *reader_new(struct eventlog_topic *topic, uint32_t id,
                                          const char *uid)
{
    struct eventlog_reader *reader = xmalloc(sizeof *reader);
    *reader = (struct eventlog_reader){
        .refs = 1, .log = topic->log, .topic = topic, .id = id, .uid = xstrdup(uid)};
    list_init(&reader->changed);
    pthread_mutex_init(&reader->feed.lock, NULL);
    return reader;
}

struct eventlog_topic *topic_ref(struct eventlog_topic *topic)
{
    topic->refs++;
    return topic;
}

struct eventlog_reader *reader_ref(struct eventlog_reader *reader)
{
    reader->refs++;
    return reader;
}

void eventlog_topic_unref(struct eventlog_topic *topic)
{
    if (!topic || --topic->refs)
        return;
    for (size_t i = 0; i < topic->reader_count; i++)
        eventlog_reader_unref(topic->readers[i]);
    map_fini(&topic->readers_by_uid);
    chunk_builder_fini(&topic->chunk);
    free(topic->readers);
    free(topic->name);
    free(topic->uid);
    free(topic);
}

void eventlog_reader_unref(struct eventlog_reader *reader)
{
    if (!reader || --reader->refs)
        return;
    feed_fini(&reader->feed);
    free(reader->uid);
    free(reader->label);
    free(reader);
}

uint32_t eventlog_reader_id(const struct eventlog_reader *reader)
{
    return reader->id;
}

struct eventlog_extent eventlog_topic_extent(struct eventlog_topic *topic)
{
    pthread_mutex_lock(&topic->log->lock);
    struct eventlog_extent extent = topic->saved.extent;
    pthread_mutex_unlock(&topic->log->lock);
    return extent;
}

struct eventlog_backlog eventlog_reader_backlog(struct eventlog_reader *reader)
{
    pthread_mutex_lock(&reader->feed.lock);
    struct eventlog_backlog backlog = reader->saved.backlog;
    pthread_mutex_unlock(&reader->feed.lock);
    return backlog;
}

/* The log's thread. */

static int compare_id(const void *id, const void *item)
{
    uint32_t a = *(const uint32_t *)id, b = (*(struct eventlog_reader *const *)item)->id;
    return (a > b) - (a < b);
}

struct eventlog_reader *topic_reader(const struct eventlog_topic *topic, uint32_t id)
{
    if (!topic->reader_count)
        return NULL;
    struct eventlog_reader **found = bsearch(&id, topic->readers, topic->reader_count,
                                             sizeof(struct eventlog_reader *), compare_id);
    return found && !(*found)->deleted ? *found : NULL;
}

bool topic_chunk_from(const struct eventlog_topic *topic, int64_t position, struct chunk_row *chunk)
{
    struct eventfile *file = topic->log->file;
    return eventfile_next_chunk(file, eventfile_bind(file, SQL_CHUNKS_FROM, topic->id, position),
                                chunk);
}

/* Takes the reference. Ids only grow, so the readers stay sorted. */
static void topic_add_reader(struct eventlog_topic *topic, struct eventlog_reader *reader)
{
    topic->readers =
        xreallocarray(topic->readers, topic->reader_count + 1, sizeof(struct eventlog_reader *));
    topic->readers[topic->reader_count++] = reader;
}

static void topic_forget_reader(struct eventlog_topic *topic, struct eventlog_reader *reader)
{
    size_t kept = 0;
    for (size_t i = 0; i < topic->reader_count; i++)
        if (topic->readers[i] != reader)
            topic->readers[kept++] = topic->readers[i];
    topic->reader_count = kept;
    eventlog_reader_unref(reader);
}

struct topic_state *topic_change(struct eventlog_topic *topic)
{
    if (list_empty(&topic->changed))
        list_push_back(&topic->log->changed_topics, &topic->changed);
    return &topic->now;
}

struct reader_state *reader_change(struct eventlog_reader *reader)
{
    if (list_empty(&reader->changed))
        list_push_back(&reader->log->changed_readers, &reader->changed);
    return &reader->now;
}

static void write_topic(struct eventfile *file, struct eventlog_topic *topic)
{
    struct topic_state *now = &topic->now;
    if (!now->stored) {
        sqlite3_stmt *insert = eventfile_bind(file, SQL_TOPIC_INSERT, topic->id);
        eventfile_bind_text(insert, 2, topic->name);
        eventfile_bind_text(insert, 3, topic->uid);
        eventfile_step(file, insert);
        now->stored = true;
    }
    if (now->purged)
        eventfile_run(file, SQL_TOPIC_DELETE, topic->id);
    else
        eventfile_run(file, SQL_TOPIC_UPDATE, topic->id, topic->deleted, now->extent.end,
                      now->extent.bytes);
}

static void write_reader(struct eventfile *file, struct eventlog_reader *reader)
{
    struct reader_state *now = &reader->now;
    const struct eventlog_backlog *b = &now->backlog;
    if (!now->stored) {
        sqlite3_stmt *insert =
            eventfile_bind(file, SQL_READER_INSERT, reader->id, reader->topic->id);
        eventfile_bind_text(insert, 3, reader->uid);
        eventfile_step(file, insert);
        now->stored = true;
    }
    if (now->purged)
        eventfile_run(file, SQL_READER_DELETE, reader->id);
    else
        eventfile_run(file, SQL_READER_UPDATE, reader->id, reader->deleted, now->position,
                      b->waiting, b->waiting_bytes, b->failed, b->failed_bytes, b->delivered,
                      b->dead_lettered, b->dropped);
}

void catalog_write(struct eventlog *log)
{
    list_foreach(topic, &log->changed_topics, struct eventlog_topic, changed)
        write_topic(log->file, topic);
    list_foreach(reader, &log->changed_readers, struct eventlog_reader, changed)
        write_reader(log->file, reader);
}

/* They stay on the lists, since a creation or a deletion has still to be written. */
static void roll_back(struct eventlog *log)
{
    list_foreach(reader, &log->changed_readers, struct eventlog_reader, changed) {
        reader->now = reader->saved;
        sweep_soon(reader->topic);
    }
    list_foreach(topic, &log->changed_topics, struct eventlog_topic, changed) {
        topic->now = topic->saved;
        sweep_soon(topic);
    }
}

void catalog_conclude(struct eventlog *log, bool committed)
{
    if (!committed) {
        roll_back(log);
        return;
    }
    list_foreach(reader, &log->changed_readers, struct eventlog_reader, changed) {
        list_remove(&reader->changed);
        pthread_mutex_lock(&reader->feed.lock);
        reader->saved = reader->now;
        pthread_mutex_unlock(&reader->feed.lock);
        if (reader->now.purged)
            topic_forget_reader(reader->topic, reader);
    }
    list_foreach(topic, &log->changed_topics, struct eventlog_topic, changed) {
        list_remove(&topic->changed);
        pthread_mutex_lock(&log->lock);
        topic->saved = topic->now;
        pthread_mutex_unlock(&log->lock);
        if (topic->now.purged) {
            list_remove(&topic->link);
            list_remove(&topic->untidy);
            eventlog_topic_unref(topic);
        }
    }
}

/* The owner's changes. */

struct change {
    struct eventlog_job job;
    struct eventlog_topic *topic;
    struct eventlog_reader *reader; /* NULL if it is the topic that changes */
    bool create, delete;
    struct eventlog_limits limits;
    struct eventlog_cap cap;
    char *label;
};

static void delete_reader(struct eventlog_reader *reader)
{
    if (reader->deleted)
        return;
    reader->deleted = true;
    reader_change(reader);
    sweep_soon(reader->topic);
}

static void apply_to_reader(struct change *change)
{
    struct eventlog_reader *reader = change->reader;
    if (change->create) {
        topic_add_reader(change->topic, reader_ref(reader));
        reader_change(reader);
    }
    if (change->delete) {
        delete_reader(reader);
        return;
    }
    reader->cap = change->cap;
    free(reader->label);
    reader->label = take(change->label);
}

static bool apply(struct eventlog *log, struct eventlog_job *job)
{
    struct change *change = container_of(job, struct change, job);
    struct eventlog_topic *topic = change->topic;
    if (change->reader) {
        apply_to_reader(change);
        return true;
    }
    if (change->create)
        list_push_back(&log->topics, &topic_ref(topic)->link);
    if (change->create || change->delete)
        topic_change(topic);
    for (size_t i = 0; change->delete &&i < topic->reader_count; i++)
        delete_reader(topic->readers[i]);
    if (change->delete || memcmp(&topic->limits, &change->limits, sizeof topic->limits) != 0)
        sweep_soon(topic);
    topic->deleted = change->delete;
    topic->limits = change->limits;
    return true;
}

static void change_free(struct eventlog_job *job)
{
    struct change *change = container_of(job, struct change, job);
    eventlog_reader_unref(change->reader);
    eventlog_topic_unref(change->topic);
    free(change->label);
    free(change);
}

/* The owner's maps hold no references: the log's thread has one until a deletion is through. */
static void submit(struct change what)
{
    static const struct job_type type = {LANE_CATALOG, apply, .free = change_free};
    struct change *change = xmalloc(sizeof *change);
    *change = what;
    topic_ref(change->topic);
    if (change->reader)
        reader_ref(change->reader);
    job_submit(change->topic->log, &change->job, &type, NULL);
}

void eventlog_topic_delete(struct eventlog *log, const char *name)
{
    struct eventlog_topic *topic = map_remove(&log->topics_by_name, name);
    if (topic)
        submit((struct change){.topic = topic, .delete = true});
}

struct eventlog_topic *eventlog_topic_open(struct eventlog *log, const char *name, const char *uid,
                                           struct eventlog_limits limits)
{
    struct eventlog_topic *topic = map_get(&log->topics_by_name, name);
    bool create = !topic || !text_eq(topic->uid, uid);
    if (create) {
        eventlog_topic_delete(log, name);
        topic = topic_new(log, ++log->last_id, name, uid);
        map_put(&log->topics_by_name, name, topic);
    } else {
        topic_ref(topic);
    }
    submit((struct change){.topic = topic, .create = create, .limits = limits});
    return topic;
}

void eventlog_each_topic(struct eventlog *log, void (*visit)(void *arg, const char *name),
                         void *arg)
{
    map_foreach(entry, &log->topics_by_name)
        visit(arg, entry->key);
}

struct eventlog_reader *eventlog_reader_open(struct eventlog_topic *topic, const char *uid,
                                             const char *label, struct eventlog_cap cap)
{
    struct eventlog_reader *reader = map_get(&topic->readers_by_uid, uid);
    bool create = !reader;
    if (create) {
        reader = reader_new(topic, ++topic->log->last_id, uid);
        map_put(&topic->readers_by_uid, uid, reader);
    } else {
        reader_ref(reader);
    }
    submit((struct change){
        .topic = topic, .reader = reader, .create = create, .cap = cap, .label = xstrdup(label)});
    return reader;
}

void eventlog_prune_readers(struct eventlog_topic *topic, bool (*keep)(void *arg, const char *uid),
                            void *arg)
{
    map_foreach(entry, &topic->readers_by_uid) {
        if (keep(arg, entry->key))
            continue;
        struct eventlog_reader *reader = map_remove(&topic->readers_by_uid, entry->key);
        submit((struct change){.topic = topic, .reader = reader, .delete = true});
    }
}

/* Before the thread starts, and after it has ended. */

static void load_readers(struct eventlog *log, struct eventlog_topic *topic)
{
    sqlite3_stmt *row = eventfile_bind(log->file, SQL_READERS, topic->id);
    while (eventfile_step(log->file, row)) {
        struct eventlog_reader *reader =
            reader_new(topic, sqlite3_column_int64(row, 0), sql_column_text(row, 1));
        struct eventlog_backlog *b = &reader->now.backlog;
        int64_t *numbers[] = {&reader->now.position, &b->waiting,   &b->waiting_bytes, &b->failed,
                              &b->failed_bytes,      &b->delivered, &b->dead_lettered, &b->dropped};
        for (size_t i = 0; i < countof(numbers); i++)
            *numbers[i] = sqlite3_column_int64(row, (int)i + 3);
        reader->now.stored = true;
        reader->saved = reader->now;
        reader->deleted = sqlite3_column_int(row, 2);
        topic_add_reader(topic, reader);
        if (!reader->deleted)
            map_put(&topic->readers_by_uid, reader->uid, reader);
    }
}

bool catalog_load(struct eventlog *log, struct err *err)
{
    sqlite3_stmt *row = eventfile_run(log->file, SQL_LAST_ID);
    log->last_id = row ? sqlite3_column_int64(row, 0) : 0;

    row = eventfile_bind(log->file, SQL_TOPICS);
    while (eventfile_step(log->file, row)) {
        struct eventlog_topic *topic = topic_new(log, sqlite3_column_int64(row, 0),
                                                 sql_column_text(row, 1), sql_column_text(row, 2));
        topic->deleted = sqlite3_column_int(row, 3);
        topic->saved = topic->now = (struct topic_state){
            .extent = {sqlite3_column_int64(row, 4), sqlite3_column_int64(row, 5)},
            .stored = true,
        };
        list_push_back(&log->topics, &topic->link);
        load_readers(log, topic);
        if (topic->deleted)
            sweep_soon(topic);
        else
            map_put(&log->topics_by_name, topic->name, topic);
    }
    return eventfile_end(log->file, err);
}

void catalog_free(struct eventlog *log)
{
    map_fini(&log->topics_by_name);
    list_foreach(topic, &log->topics, struct eventlog_topic, link)
        eventlog_topic_unref(topic);
}
