#include "eventlog/file.h"

#include <sys/statvfs.h>

#include "base/alloc.h"
#include "eventlog/chunk.h"

enum {
    /* Left to the objects, and to the saves and deletions that let a full log recover. */
    DISK_RESERVE_BYTES = 64 << 20,
    UNUSED_BYTES_MAX = 32 << 20,
};

/* A deleted topic or reader keeps its row, marked, until its other rows have been swept away. */
static const char *const steps[] = {
    "CREATE TABLE topics (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL,"
    "  uid TEXT NOT NULL, deleted INTEGER NOT NULL DEFAULT 0,"
    "  next INTEGER NOT NULL DEFAULT 1, bytes INTEGER NOT NULL DEFAULT 0) STRICT;"
    "CREATE TABLE readers (id INTEGER PRIMARY KEY AUTOINCREMENT, topic INTEGER NOT NULL,"
    "  uid TEXT NOT NULL, deleted INTEGER NOT NULL DEFAULT 0, position INTEGER, waiting INTEGER,"
    "  waiting_bytes INTEGER, failed INTEGER, failed_bytes INTEGER, delivered INTEGER,"
    "  dead_lettered INTEGER, dropped INTEGER) STRICT;"
    "CREATE TABLE chunks (id INTEGER PRIMARY KEY, topic INTEGER NOT NULL, last INTEGER NOT NULL,"
    "  stored_ms INTEGER NOT NULL, head BLOB NOT NULL, body BLOB NOT NULL) STRICT;"
    "CREATE UNIQUE INDEX chunks_in_order ON chunks (topic, last);"
    "CREATE TABLE held (reader INTEGER, position INTEGER, size INTEGER NOT NULL,"
    "  tries INTEGER NOT NULL, due_ms INTEGER NOT NULL, key INTEGER NOT NULL, problem TEXT,"
    "  PRIMARY KEY (reader, position)) STRICT, WITHOUT ROWID;"
    "CREATE TABLE failed (reader INTEGER, position INTEGER, size INTEGER NOT NULL, problem TEXT,"
    "  PRIMARY KEY (reader, position)) STRICT, WITHOUT ROWID;"
    "CREATE TABLE notes (id INTEGER PRIMARY KEY, topic INTEGER NOT NULL, reader INTEGER NOT NULL,"
    "  first INTEGER NOT NULL, last INTEGER NOT NULL, bytes BLOB NOT NULL) STRICT;"
    "CREATE INDEX notes_in_order ON notes (topic, last, first, reader);"
    "CREATE INDEX parked ON held (reader, key, position) WHERE tries < 0",
};

/* There is no check of every page, as the objects get: a log may be many gigabytes. */
static const struct sql_format format = {
    .application = 0x6b6e6576, /* "knev" */
    .steps = steps,
    .version = countof(steps),
    .layout = "PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL",
};

/* Debian's SQLite would write each freed page again. */
static const char settings[] = "PRAGMA secure_delete = OFF; PRAGMA cache_size = -1024";

static const char *const texts[SQL_COUNT] = {
    [SQL_BEGIN] = "BEGIN IMMEDIATE",
    [SQL_COMMIT] = "COMMIT",
    [SQL_FREE_PAGES] = "SELECT freelist_count * page_size"
                       " FROM pragma_freelist_count, pragma_page_size",
    [SQL_LAST_ID] = "SELECT max(seq) FROM sqlite_sequence",

    [SQL_TOPICS] = "SELECT id, name, uid, deleted, next, bytes FROM topics",
    [SQL_TOPIC_INSERT] = "INSERT INTO topics (id, name, uid) VALUES (?, ?, ?)",
    [SQL_TOPIC_UPDATE] = "UPDATE topics SET deleted = ?2, next = ?3, bytes = ?4 WHERE id = ?1",
    [SQL_TOPIC_DELETE] = "DELETE FROM topics WHERE id = ?",
    [SQL_READERS] = "SELECT id, uid, deleted, position, waiting, waiting_bytes, failed,"
                    " failed_bytes, delivered, dead_lettered, dropped"
                    " FROM readers WHERE topic = ? ORDER BY id",
    [SQL_READER_INSERT] = "INSERT INTO readers (id, topic, uid) VALUES (?, ?, ?)",
    [SQL_READER_UPDATE] = "UPDATE readers SET deleted = ?2, position = ?3, waiting = ?4,"
                          " waiting_bytes = ?5, failed = ?6, failed_bytes = ?7, delivered = ?8,"
                          " dead_lettered = ?9, dropped = ?10 WHERE id = ?1",
    [SQL_READER_DELETE] = "DELETE FROM readers WHERE id = ?",

    [SQL_CHUNKS_FROM] = "SELECT id, last, stored_ms, length(body), head FROM chunks"
                        " WHERE topic = ? AND last >= ? ORDER BY last",
    [SQL_CHUNK_BODY] = "SELECT body FROM chunks WHERE id = ?",
    [SQL_CHUNK_INSERT] = "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?)",
    [SQL_CHUNK_UPDATE] = "UPDATE chunks SET head = ?2, body = ?3 WHERE id = ?1",
    [SQL_CHUNK_DELETE] = "DELETE FROM chunks WHERE id = ?",

    [SQL_HELD_ALL] = "SELECT position, size, tries, due_ms, key, problem FROM held"
                     " WHERE reader = ? AND tries >= 0 ORDER BY position",
    [SQL_HELD_GET] = "SELECT problem FROM held WHERE reader = ? AND position = ?",
    [SQL_HELD_PUT] = "REPLACE INTO held VALUES (?, ?, ?, ?, ?, ?, ?)",
    [SQL_HELD_DELETE] = "DELETE FROM held WHERE reader = ? AND position = ?",
    [SQL_HELD_CLEAR] = "DELETE FROM held WHERE reader = ?1 AND position IN"
                       " (SELECT position FROM held WHERE reader = ?1 LIMIT 256) RETURNING 1",
    [SQL_PARKED_KEYS] = "SELECT key, min(position), max(position) + 1, count(*)"
                        " FROM held INDEXED BY parked WHERE reader = ? AND tries < 0 GROUP BY key",
    [SQL_PARKED_FROM] = "SELECT position, size FROM held INDEXED BY parked WHERE reader = ?"
                        " AND key = ? AND position >= ? AND tries < 0 ORDER BY position",
    [SQL_FAILED_FROM] = "SELECT position FROM failed WHERE reader = ? AND position >= ?"
                        " ORDER BY position LIMIT 1",
    [SQL_FAILED_GET] = "SELECT problem, size FROM failed WHERE reader = ? AND position = ?",
    [SQL_FAILED_PUT] = "REPLACE INTO failed VALUES (?, ?, ?, ?)",
    [SQL_FAILED_DELETE] = "DELETE FROM failed WHERE reader = ? AND position = ?",

    [SQL_NOTES_ABOUT] = "SELECT bytes FROM notes WHERE id IN (SELECT id FROM notes"
                        " WHERE topic = ?1 AND reader = ?2 AND last >= ?3 AND first <= ?3)"
                        " ORDER BY id",
    [SQL_NOTES_BEFORE] = "SELECT id, length(bytes) FROM notes WHERE topic = ? AND last < ? LIMIT 1",
    [SQL_NOTES_INSERT] = "INSERT INTO notes VALUES (NULL, ?, ?, ?, ?, ?)",
    [SQL_NOTES_DELETE] = "DELETE FROM notes WHERE id = ?",
};

struct eventfile {
    char *path;
    sqlite3 *connection;
    sqlite3_stmt *statements[SQL_COUNT];
    struct err failure;
};

static bool set_up(struct eventfile *file, struct err *err)
{
    if (!sql_open(file->path, &format, &file->connection, err) ||
        !sql_execute(file->connection, file->path, settings, err))
        return false;
    for (size_t i = 0; i < SQL_COUNT; i++)
        if (sqlite3_prepare_v3(file->connection, texts[i], -1, SQLITE_PREPARE_PERSISTENT,
                               &file->statements[i], NULL) != SQLITE_OK)
            return sql_fail(file->connection, file->path, err);
    sql_trust(file->connection);
    return true;
}

struct eventfile *eventfile_open(const char *path, struct err *err)
{
    struct eventfile *file = xcalloc(1, sizeof *file);
    file->path = xstrdup(path);
    if (set_up(file, err))
        return file;
    eventfile_close(file);
    return NULL;
}

bool eventfile_check_format(const char *path, struct err *err)
{
    return sql_check_format(path, &format, err);
}

void eventfile_close(struct eventfile *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < SQL_COUNT; i++)
        sqlite3_finalize(file->statements[i]);
    sqlite3_close(file->connection);
    err_fini(&file->failure);
    free(file->path);
    free(file);
}

/* numbers[0] is padding, which lets the macro take no numbers at all. */
sqlite3_stmt *eventfile_bind_numbers(struct eventfile *file, enum statement statement,
                                     const int64_t *numbers, size_t count)
{
    sqlite3_stmt *prepared = file->statements[statement];
    sqlite3_reset(prepared);
    for (size_t i = 1; i < count; i++)
        sqlite3_bind_int64(prepared, (int)i, numbers[i]);
    return prepared;
}

void eventfile_bind_blob(sqlite3_stmt *statement, int parameter, struct slice bytes)
{
    sqlite3_bind_blob64(statement, parameter, bytes.data, bytes.len, SQLITE_STATIC);
}

void eventfile_bind_text(sqlite3_stmt *statement, int parameter, const char *text)
{
    sqlite3_bind_text(statement, parameter, text, -1, SQLITE_STATIC);
}

enum err_code eventfile_failed(const struct eventfile *file)
{
    return file->failure.code;
}

bool eventfile_step(struct eventfile *file, sqlite3_stmt *statement)
{
    if (eventfile_failed(file))
        return false;
    int result = sqlite3_step(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        sql_fail(file->connection, file->path, &file->failure);
    return result == SQLITE_ROW;
}

sqlite3_stmt *eventfile_first(struct eventfile *file, sqlite3_stmt *statement)
{
    return eventfile_step(file, statement) ? statement : NULL;
}

void eventfile_damaged(struct eventfile *file, const char *how)
{
    if (!eventfile_failed(file))
        sql_damaged(file->path, how, &file->failure);
}

bool eventfile_end(struct eventfile *file, struct err *err)
{
    /* A query that is left open would keep the write-ahead log from starting over. */
    for (size_t i = 0; i < SQL_COUNT; i++)
        if (sqlite3_stmt_busy(file->statements[i]))
            sqlite3_reset(file->statements[i]);
    if (!sqlite3_get_autocommit(file->connection))
        eventfile_run(file, SQL_COMMIT);
    if (!eventfile_failed(file))
        return true;

    sql_abandon(file->connection);
    err_set(err, file->failure.code, "%s", file->failure.message);
    err_fini(&file->failure);
    return false;
}

static int64_t unused_bytes(struct eventfile *file)
{
    sqlite3_stmt *row = eventfile_run(file, SQL_FREE_PAGES);
    int64_t bytes = row ? sqlite3_column_int64(row, 0) : 0;
    sqlite3_reset(row);
    return bytes;
}

int64_t eventfile_room(struct eventfile *file, int64_t wanted)
{
    struct statvfs disk;
    if (statvfs(file->path, &disk) < 0 || disk.f_blocks == 0)
        return wanted;
    /* A page is on the disk twice until its checkpoint. */
    int64_t room = MAX((int64_t)(disk.f_bavail * disk.f_frsize) - DISK_RESERVE_BYTES, 0) / 2;
    return room >= wanted ? room : room + unused_bytes(file);
}

bool eventfile_shrink(struct eventfile *file)
{
    if (unused_bytes(file) <= UNUSED_BYTES_MAX)
        return false;
    return sql_execute(file->connection, file->path, "PRAGMA incremental_vacuum(512)",
                       &file->failure);
}

bool eventfile_next_chunk(struct eventfile *file, sqlite3_stmt *chunks, struct chunk_row *chunk)
{
    if (!eventfile_step(file, chunks))
        return false;
    *chunk = (struct chunk_row){
        .id = sqlite3_column_int64(chunks, 0),
        .last = sqlite3_column_int64(chunks, 1),
        .stored_ms = sqlite3_column_int64(chunks, 2),
        .body_size = sqlite3_column_int64(chunks, 3),
        .head = sql_column_slice(chunks, 4),
    };
    if (!chunk_valid(chunk->head, chunk->body_size))
        eventfile_damaged(file, "a list of events is malformed");
    return !eventfile_failed(file);
}

struct slice eventfile_chunk_body(struct eventfile *file, const struct chunk_row *chunk)
{
    sqlite3_stmt *row = eventfile_run(file, SQL_CHUNK_BODY, chunk->id);
    struct slice body = row ? sql_column_slice(row, 0) : (struct slice){0};
    if (row && body.len == chunk->body_size)
        return body;
    eventfile_damaged(file, "events have vanished");
    return (struct slice){0};
}
