#include "store/database.h"

#include <sqlite3.h>

#include "base/alloc.h"
#include "base/file.h"

#define APPLICATION_ID 0x6b6e6170 /* "knap" */
#define SCHEMA_VERSION 1

#define DAMAGED "is damaged (%s); restore it from a backup, or move it away to start empty"

static const char schema[] =
    "BEGIN;"
    "CREATE TABLE objects (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL,"
    "  uid TEXT NOT NULL, version INTEGER NOT NULL, checksum INTEGER NOT NULL,"
    "  terms BLOB NOT NULL, bytes BLOB NOT NULL) STRICT;"
    "CREATE TABLE state (version_limit INTEGER NOT NULL) STRICT;"
    "INSERT INTO state VALUES (0);"
    "PRAGMA application_id = %d; PRAGMA user_version = %d;"
    "COMMIT";

/* The kernel caches the file already, so SQLite's own cache stays small. */
static const char settings[] = "PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY;"
                               "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608";

struct database {
    char *path;
    sqlite3 *reader, *writer;
    sqlite3_stmt *select;
    sqlite3_stmt *replace, *remove, *set_limit;
};

static bool fail(const struct database *database, sqlite3 *connection, struct err *err)
{
    int code = sqlite3_errcode(connection);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return err_set(err, ERR_MALFORMED, "%s " DAMAGED, database->path,
                       sqlite3_errmsg(connection));
    return err_set(err, ERR_SYSTEM, "%s: %s", database->path, sqlite3_errmsg(connection));
}

static bool execute(const struct database *database, sqlite3 *connection, const char *sql,
                    struct err *err)
{
    return sqlite3_exec(connection, sql, NULL, NULL, NULL) == SQLITE_OK ||
           fail(database, connection, err);
}

static bool prepare(const struct database *database, sqlite3 *connection, const char *sql,
                    sqlite3_stmt **statement, struct err *err)
{
    return sqlite3_prepare_v2(connection, sql, -1, statement, NULL) == SQLITE_OK ||
           fail(database, connection, err);
}

static void statement_drop(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

/* Leaves *statement on the first row. */
static bool query(const struct database *database, const char *sql, sqlite3_stmt **statement,
                  struct err *err)
{
    if (!prepare(database, database->writer, sql, statement, err))
        return false;
    int result = sqlite3_step(*statement);
    if (result == SQLITE_DONE)
        return err_set(err, ERR_MALFORMED, "%s " DAMAGED, database->path, "a row is missing");
    return result == SQLITE_ROW || fail(database, database->writer, err);
}

static bool connect_to(const struct database *database, sqlite3 **connection, struct err *err)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(database->path, connection, flags, NULL) != SQLITE_OK)
        return fail(database, *connection, err);
    sqlite3_busy_timeout(*connection, 5000);
    /* Closing must not fold the log into a file that has been refused. */
    sqlite3_db_config(*connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return execute(database, *connection, settings, err);
}

static bool check_identity(const struct database *database, bool *empty, struct err *err)
{
    scoped(statement_drop) sqlite3_stmt *row = NULL;
    if (!query(database,
               "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
               " FROM pragma_application_id, pragma_user_version",
               &row, err))
        return false;
    int application = sqlite3_column_int(row, 0), version = sqlite3_column_int(row, 1);
    *empty = application == 0 && sqlite3_column_int(row, 2) == 0;
    if (!*empty && application != APPLICATION_ID)
        return err_set(err, ERR_UNSUPPORTED,
                       "%s is another program's database; use another data folder", database->path);
    if (version > SCHEMA_VERSION)
        return err_set(err, ERR_UNSUPPORTED,
                       "%s has schema version %d, but this knap reads up to %d; run a newer knap",
                       database->path, version, SCHEMA_VERSION);
    return true;
}

static bool check_structure(const struct database *database, struct err *err)
{
    scoped(statement_drop) sqlite3_stmt *row = NULL;
    if (!query(database, "SELECT quick_check = 'ok' FROM pragma_quick_check", &row, err))
        return false;
    return sqlite3_column_int(row, 0) ||
           err_set(err, ERR_MALFORMED, "%s " DAMAGED, database->path, "its pages do not add up");
}

/* SQLite would let everyone read the file, and it holds Secrets. */
static bool create_private(const char *path, struct err *err)
{
    scoped(fd_drop) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 || err_errno(err, "open %s", path);
}

static bool set_up(struct database *database, struct err *err)
{
    bool empty = false;
    if (!create_private(database->path, err) || !connect_to(database, &database->writer, err) ||
        !check_identity(database, &empty, err) || !check_structure(database, err))
        return false;

    sqlite3 *writer = database->writer;
    scoped(free_drop) char *create = xasprintf(schema, APPLICATION_ID, SCHEMA_VERSION);
    if (!execute(database, writer, "PRAGMA journal_mode = WAL", err) ||
        (empty && !execute(database, writer, create, err)))
        return false;

    return connect_to(database, &database->reader, err) &&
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

/* FNV-1a. SQLite checks the shape of its pages, but not what they hold. */
static int64_t checksum(const struct record *record)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < record->terms.len + record->bytes.len; i++)
        hash = (hash ^ (unsigned char)record->data[i]) * 0x100000001b3;
    return (int64_t)hash;
}

static struct slice column_slice(sqlite3_stmt *row, int column)
{
    const char *data = sqlite3_column_blob(row, column);
    return (struct slice){data ? data : "", sqlite3_column_bytes(row, column)};
}

static const char *column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

/* From a row that starts with version, checksum, terms and bytes. */
static struct record *column_record(const struct database *database, sqlite3_stmt *row,
                                    struct err *err)
{
    scoped(record_drop) struct record *record =
        record_new(sqlite3_column_int64(row, 0), column_slice(row, 2), column_slice(row, 3));
    if (checksum(record) == sqlite3_column_int64(row, 1))
        return take(record);
    err_set(err, ERR_MALFORMED, "%s " DAMAGED, database->path, "an object fails its checksum");
    return NULL;
}

bool database_load(struct database *database, void (*visit)(void *, const struct database_row *),
                   void *arg, uint64_t *version_limit, struct err *err)
{
    scoped(statement_drop) sqlite3_stmt *state = NULL;
    scoped(statement_drop) sqlite3_stmt *rows = NULL;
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
        visit(arg, &(struct database_row){sqlite3_column_int64(rows, 4), column_text(rows, 5),
                                          column_text(rows, 6), column_text(rows, 7), record});
    }
    if (result != SQLITE_DONE)
        return fail(database, database->writer, err);
    *version_limit = sqlite3_column_int64(state, 0);
    sqlite3_db_config(database->writer, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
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
        err_set(err, ERR_MALFORMED, "%s " DAMAGED, database->path, "an object has vanished");
    else
        fail(database, database->reader, err);
    sqlite3_reset(database->select);
    return record;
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
    /* After most failures SQLite has rolled back already, and then this one is harmless. */
    sqlite3_exec(database->writer, "ROLLBACK", NULL, NULL, NULL);
    return false;
}
