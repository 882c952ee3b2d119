#include "store/database.h"

#include <assert.h>
#include <endian.h>

#include "base/alloc.h"
#include "base/sql.h"

static const char *const steps[] = {
    "CREATE TABLE objects (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL,"
    "  uid TEXT NOT NULL, version INTEGER NOT NULL, checksum INTEGER NOT NULL,"
    "  terms BLOB NOT NULL, bytes BLOB NOT NULL) STRICT;"
    "CREATE TABLE state (version_limit INTEGER NOT NULL) STRICT;"
    "INSERT INTO state VALUES (0)",
    "", /* a new checksum, which a row gets when it is next written */
};

static const struct sql_format format = {
    .application = 0x6b6e6170, /* "knap" */
    .steps = steps,
    .version = countof(steps),
    .check_pages = true,
};

struct database {
    char *path;
    sqlite3 *reader, *writer;
    sqlite3_stmt *select;
    unsigned batches; /* of reads, that are open */
    sqlite3_stmt *replace, *remove, *set_limit;
};

static bool fail(const struct database *database, sqlite3 *connection, struct err *err)
{
    return sql_fail(connection, database->path, err);
}

static bool execute(const struct database *database, sqlite3 *connection, const char *sql,
                    struct err *err)
{
    return sql_execute(connection, database->path, sql, err);
}

static bool prepare(const struct database *database, sqlite3 *connection, const char *sql,
                    sqlite3_stmt **statement, struct err *err)
{
    return sqlite3_prepare_v2(connection, sql, -1, statement, NULL) == SQLITE_OK ||
           fail(database, connection, err);
}

/* Leaves *statement on the first row. */
static bool query(const struct database *database, const char *sql, sqlite3_stmt **statement,
                  struct err *err)
{
    if (!prepare(database, database->writer, sql, statement, err))
        return false;
    int result = sqlite3_step(*statement);
    if (result == SQLITE_DONE)
        return sql_damaged(database->path, "a row is missing", err);
    return result == SQLITE_ROW || fail(database, database->writer, err);
}

static bool set_up(struct database *database, struct err *err)
{
    if (!sql_open(database->path, &format, &database->writer, err))
        return false;
    sqlite3 *writer = database->writer;
    return sql_connect(database->path, &database->reader, err) &&
           prepare(database, database->reader,
                   "SELECT version, checksum, terms, bytes FROM objects WHERE id = ?",
                   &database->select, err) &&
           prepare(database, writer, "REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                   &database->replace, err) &&
           prepare(database, writer, "DELETE FROM objects WHERE id = ?", &database->remove, err) &&
           prepare(database, writer, "UPDATE state SET version_limit = ?", &database->set_limit,
                   err);
}

struct database *database_open(const char *path, struct err *err)
{
    struct database *database = xcalloc(1, sizeof *database);
    database->path = xstrdup(path);
    if (set_up(database, err))
        return database;
    database_close(database);
    return NULL;
}

bool database_check_format(const char *path, struct err *err)
{
    return sql_check_format(path, &format, err);
}

void database_close(struct database *database)
{
    if (!database)
        return;
    sqlite3_finalize(database->select);
    sqlite3_finalize(database->replace);
    sqlite3_finalize(database->remove);
    sqlite3_finalize(database->set_limit);
    sqlite3_close(database->reader);
    sqlite3_close(database->writer);
    free(database->path);
    free(database);
}

/* Each step can be undone, so damage within one word always shows. */
static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ le64toh(word)) * 0x9e3779b97f4a7c15;
    return sum ^ sum >> 32;
}

/* SQLite checks the shape of its pages, but not what they hold. */
static int64_t checksum(const struct record *record)
{
    size_t size = record->terms.len + record->bytes.len, at = 0;
    uint64_t sum = size, word, last = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, record->data + at, sizeof word);
        sum = mix(sum, word);
    }
    memcpy(&last, record->data + at, size - at);
    return (int64_t)mix(sum, last);
}

/* FNV-1a, which takes a byte at a time. */
static int64_t checksum_of_format_1(const struct record *record)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < record->terms.len + record->bytes.len; i++)
        hash = (hash ^ (unsigned char)record->data[i]) * 0x100000001b3;
    return (int64_t)hash;
}

/* From a row that starts with version, checksum, terms and bytes. */
static struct record *column_record(const struct database *database, sqlite3_stmt *row,
                                    struct err *err)
{
    scoped(record_drop) struct record *record = record_new(
        sqlite3_column_int64(row, 0), sql_column_slice(row, 2), sql_column_slice(row, 3));
    int64_t stored = sqlite3_column_int64(row, 1);
    if (stored == checksum(record) || stored == checksum_of_format_1(record))
        return take(record);
    sql_damaged(database->path, "an object fails its checksum", err);
    return NULL;
}

bool database_load(struct database *database, void (*visit)(void *, const struct database_row *),
                   void *arg, uint64_t *version_limit, struct err *err)
{
    scoped(sql_statement_drop) sqlite3_stmt *state = NULL;
    scoped(sql_statement_drop) sqlite3_stmt *rows = NULL;
    if (!query(database, "SELECT version_limit FROM state", &state, err) ||
        !prepare(database, database->writer,
                 "SELECT version, checksum, terms, bytes, id, kind, key, uid FROM objects", &rows,
                 err))
        return false;

    int result;
    while ((result = sqlite3_step(rows)) == SQLITE_ROW) {
        scoped(record_drop) struct record *record = column_record(database, rows, err);
        if (!record)
            return false;
        visit(arg,
              &(struct database_row){sqlite3_column_int64(rows, 4), sql_column_text(rows, 5),
                                     sql_column_text(rows, 6), sql_column_text(rows, 7), record});
    }
    if (result != SQLITE_DONE)
        return fail(database, database->writer, err);
    *version_limit = sqlite3_column_int64(state, 0);
    sql_trust(database->writer);
    return true;
}

struct record *database_read(struct database *database, int64_t id, struct err *err)
{
    struct record *record = NULL;
    sqlite3_bind_int64(database->select, 1, id);
    int result = sqlite3_step(database->select);
    if (result == SQLITE_ROW)
        record = column_record(database, database->select, err);
    else if (result == SQLITE_DONE)
        sql_damaged(database->path, "an object has vanished", err);
    else
        fail(database, database->reader, err);
    sqlite3_reset(database->select);
    return record;
}

/* If BEGIN fails, each read still has a transaction of its own. */
void database_begin_reads(struct database *database)
{
    if (database->batches++ == 0)
        sqlite3_exec(database->reader, "BEGIN", NULL, NULL, NULL);
}

void database_end_reads(struct database *database)
{
    if (--database->batches > 0)
        return;
    sqlite3_exec(database->reader, "ROLLBACK", NULL, NULL, NULL);
    assert(sqlite3_get_autocommit(database->reader));
}

static bool run(const struct database *database, sqlite3_stmt *statement, struct err *err)
{
    bool ok = sqlite3_step(statement) == SQLITE_DONE || fail(database, database->writer, err);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return ok;
}

static bool write_row(struct database *database, const struct database_row *row, struct err *err)
{
    const struct record *record = row->record;
    sqlite3_stmt *statement = record ? database->replace : database->remove;
    sqlite3_bind_int64(statement, 1, row->id);
    if (record) {
        sqlite3_bind_text(statement, 2, row->kind, -1, SQLITE_STATIC);
        sqlite3_bind_text(statement, 3, row->key, -1, SQLITE_STATIC);
        sqlite3_bind_text(statement, 4, row->uid, -1, SQLITE_STATIC);
        sqlite3_bind_int64(statement, 5, (int64_t)record->version);
        sqlite3_bind_int64(statement, 6, checksum(record));
        sqlite3_bind_blob64(statement, 7, record->terms.data, record->terms.len, SQLITE_STATIC);
        sqlite3_bind_blob64(statement, 8, record->bytes.data, record->bytes.len, SQLITE_STATIC);
    }
    return run(database, statement, err);
}

bool database_commit(struct database *database, const struct database_row *rows, size_t count,
                     uint64_t version_limit, struct err *err)
{
    bool ok = execute(database, database->writer, "BEGIN IMMEDIATE", err);
    for (size_t i = 0; ok && i < count; i++)
        ok = write_row(database, &rows[i], err);
    sqlite3_bind_int64(database->set_limit, 1, (int64_t)version_limit);
    if (ok && run(database, database->set_limit, err) &&
        execute(database, database->writer, "COMMIT", err))
        return true;
    sql_abandon(database->writer);
    return false;
}
