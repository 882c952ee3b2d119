/* file.h: the log's SQLite file and its statements. For one thread. Private to this folder.
 *
 * The first failure sticks, and statements after it do nothing and find no rows. So a piece of
 * work is written as if nothing failed, and logfile_end says whether it did. */
#pragma once

#include "base/sql.h"

enum statement {
    SQL_BEGIN,
    SQL_COMMIT,
    SQL_FREE_PAGES,
    SQL_LAST_ID,

    SQL_TOPICS,
    SQL_TOPIC_INSERT,
    SQL_TOPIC_UPDATE,
    SQL_TOPIC_DELETE,
    SQL_READERS,
    SQL_READER_INSERT,
    SQL_READER_UPDATE,
    SQL_READER_DELETE,

    SQL_CHUNKS_FROM,
    SQL_CHUNK_BODY,
    SQL_CHUNK_INSERT,
    SQL_CHUNK_UPDATE,
    SQL_CHUNK_DELETE,

    SQL_HELD_ALL,
    SQL_HELD_GET,
    SQL_HELD_PUT,
    SQL_HELD_DELETE,
    SQL_HELD_CLEAR,
    SQL_FAILED_FROM,
    SQL_FAILED_GET,
    SQL_FAILED_PUT,
    SQL_FAILED_DELETE,

    SQL_NOTES_ABOUT,
    SQL_NOTES_BEFORE,
    SQL_NOTES_INSERT,
    SQL_NOTES_DELETE,
    SQL_COUNT,
};

enum {
    LOGFILE_ROW_BYTES = 64, /* what a row costs beside its blobs, roughly */
};

struct logfile;

struct logfile *logfile_open(const char *path, struct err *err);
/* Takes NULL. */
void logfile_close(struct logfile *file);

/* Resets a statement and binds its first parameters, which are numbers. */
#define logfile_bind(file, statement, ...)                             \
    logfile_bind_numbers(file, statement, (int64_t[]){0, __VA_ARGS__}, \
                         countof(((int64_t[]){0, __VA_ARGS__})))
sqlite3_stmt *logfile_bind_numbers(struct logfile *file, enum statement statement,
                                   const int64_t *numbers, size_t count);

/* Both borrow until the statement has run. Parameters count from 1. */
void logfile_bind_blob(sqlite3_stmt *statement, int parameter, struct slice bytes);
void logfile_bind_text(sqlite3_stmt *statement, int parameter, const char *text);

/* Whether there is another row. */
bool logfile_step(struct logfile *file, sqlite3_stmt *statement);

/* Both in one: for a write, or for a query of one row, which is NULL if there is none. */
#define logfile_run(file, ...) logfile_first(file, logfile_bind(file, __VA_ARGS__))
sqlite3_stmt *logfile_first(struct logfile *file, sqlite3_stmt *statement);

void logfile_damaged(struct logfile *file, const char *how);
bool logfile_failed(const struct logfile *file);

/* Ends a piece of work, and commits if it began with SQL_BEGIN: true means that it is synced. */
bool logfile_end(struct logfile *file, struct err *err);

/* How much may be written without taking the last free space of the disk from others. */
int64_t logfile_room(struct logfile *file, int64_t wanted);

/* Gives some unused pages back to the disk, if there are many. False once there are few. */
bool logfile_shrink(struct logfile *file);

/* A chunk, as a row of SQL_CHUNKS_FROM. */
struct chunk_row {
    int64_t id, last, stored_ms;
    size_t body_size;
    struct slice head;
};

/* Steps to the next chunk, and checks its head. */
bool logfile_next_chunk(struct logfile *file, sqlite3_stmt *chunks, struct chunk_row *chunk);
/* Lasts until the next call. Its `data` is NULL after a failure. */
struct slice logfile_chunk_body(struct logfile *file, const struct chunk_row *chunk);
