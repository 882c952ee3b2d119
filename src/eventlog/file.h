/* file.h: the log's SQLite file and its statements. For one thread. Private to this folder.
 *
 * The first failure sticks, and statements after it do nothing and find no rows. So a piece of
 * work is written as if nothing failed, and eventfile_end says whether it did. */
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
    SQL_PARKED_KEYS,
    SQL_PARKED_FROM,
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
    EVENTFILE_ROW_BYTES = 64,    /* what a row costs beside its blobs, roughly */
    EVENTFILE_PARKED_TRIES = -1, /* marks a held record as parked */
};

struct eventfile;

struct eventfile *eventfile_open(const char *path, struct err *err);
/* Takes NULL. */
void eventfile_close(struct eventfile *file);

/* As sql_check_format. */
bool eventfile_check_format(const char *path, struct err *err);

/* Resets a statement and binds its first parameters, which are numbers. */
#define eventfile_bind(file, statement, ...)                             \
    eventfile_bind_numbers(file, statement, (int64_t[]){0, __VA_ARGS__}, \
                           countof(((int64_t[]){0, __VA_ARGS__})))
sqlite3_stmt *eventfile_bind_numbers(struct eventfile *file, enum statement statement,
                                     const int64_t *numbers, size_t count);

/* Both borrow until the statement has run. Parameters count from 1. */
void eventfile_bind_blob(sqlite3_stmt *statement, int parameter, struct slice bytes);
void eventfile_bind_text(sqlite3_stmt *statement, int parameter, const char *text);

/* Whether there is another row. */
bool eventfile_step(struct eventfile *file, sqlite3_stmt *statement);

/* Both in one: for a write, or for a query of one row, which is NULL if there is none. */
#define eventfile_run(file, ...) eventfile_first(file, eventfile_bind(file, __VA_ARGS__))
sqlite3_stmt *eventfile_first(struct eventfile *file, sqlite3_stmt *statement);

void eventfile_damaged(struct eventfile *file, const char *how);
/* ERR_NONE if nothing has failed. */
enum err_code eventfile_failed(const struct eventfile *file);

/* Ends a piece of work, and commits if it began with SQL_BEGIN: true means that it is synced. */
bool eventfile_end(struct eventfile *file, struct err *err);

/* How much may be written without taking the last free space of the disk from others. */
int64_t eventfile_room(struct eventfile *file, int64_t wanted);

/* Gives some unused pages back to the disk, if there are many. False once there are few. */
bool eventfile_shrink(struct eventfile *file);

/* A chunk, as a row of SQL_CHUNKS_FROM. */
struct chunk_row {
    int64_t id, last, stored_ms;
    size_t body_size;
    struct slice head;
};

/* Steps to the next chunk, and checks its head. */
bool eventfile_next_chunk(struct eventfile *file, sqlite3_stmt *chunks, struct chunk_row *chunk);
/* Lasts until the next call. Its `data` is NULL after a failure. */
struct slice eventfile_chunk_body(struct eventfile *file, const struct chunk_row *chunk);
