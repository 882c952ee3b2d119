#include "base/sql.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

/* The kernel caches the file already, so SQLite's own cache stays small. */
static const char settings[] = "PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY;"
                               "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608";

bool sql_damaged(const char *path, const char *how, struct err *err)
{
    return err_set(err, ERR_MALFORMED,
                   "%s is damaged (%s); use `knap restore`, or move it and its -wal file away to "
                   "start empty",
                   path, how);
}

bool sql_fail(sqlite3 *connection, const char *path, struct err *err)
{
    int code = sqlite3_errcode(connection);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return sql_damaged(path, sqlite3_errmsg(connection), err);
    int cause = sqlite3_system_errno(connection);
    if (cause && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN))
        return err_set(err, ERR_SYSTEM, "%s: %s (%s)", path, sqlite3_errmsg(connection),
                       strerror(cause));
    return err_set(err, ERR_SYSTEM, "%s: %s", path, sqlite3_errmsg(connection));
}

bool sql_execute(sqlite3 *connection, const char *path, const char *sql, struct err *err)
{
    return sqlite3_exec(connection, sql, NULL, NULL, NULL) == SQLITE_OK ||
           sql_fail(connection, path, err);
}

bool sql_connect(const char *path, sqlite3 **connection, struct err *err)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, connection, flags, NULL) != SQLITE_OK)
        return sql_fail(*connection, path, err);
    sqlite3_busy_timeout(*connection, 5000);
    /* Closing must not fold the log into a file that has been refused. */
    sqlite3_db_config(*connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return sql_execute(*connection, path, settings, err);
}

void sql_trust(sqlite3 *connection)
{
    sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
}

void sql_abandon(sqlite3 *connection)
{
    /* After most failures SQLite has rolled back already, and then this one is harmless. */
    sqlite3_exec(connection, "ROLLBACK", NULL, NULL, NULL);
    /* If the write-ahead log could not grow, this lets it use its own space again. */
    sqlite3_wal_checkpoint(connection, NULL);
}

/* Leaves *row on the query's one row. */
static bool ask(sqlite3 *connection, const char *path, const char *query, sqlite3_stmt **row,
                struct err *err)
{
    return (sqlite3_prepare_v2(connection, query, -1, row, NULL) == SQLITE_OK &&
            sqlite3_step(*row) == SQLITE_ROW) ||
           sql_fail(connection, path, err);
}

bool sql_check_pages(sqlite3 *connection, const char *path, struct err *err)
{
    scoped(sql_statement_drop) sqlite3_stmt *row = NULL;
    return ask(connection, path, "SELECT quick_check = 'ok' FROM pragma_quick_check", &row, err) &&
           (sqlite3_column_int(row, 0) || sql_damaged(path, "its pages do not add up", err));
}

static bool read_version(sqlite3 *connection, const char *path, const struct sql_format *format,
                         int *version, struct err *err)
{
    scoped(sql_statement_drop) sqlite3_stmt *row = NULL;
    if (!ask(connection, path, "SELECT * FROM pragma_application_id, pragma_user_version", &row,
             err))
        return false;
    if (sqlite3_column_int(row, 0) != format->application)
        return err_set(err, ERR_UNSUPPORTED,
                       "%s is another program's database; use another data folder", path);
    *version = sqlite3_column_int(row, 1);
    if (*version > format->version)
        return err_set(err, ERR_UNSUPPORTED,
                       "%s has format %d, but this knap reads up to %d; run a newer knap", path,
                       *version, format->version);
    return *version > 0 || sql_damaged(path, "it has no version", err);
}

/* On failure, closing the connection rolls it back. */
static bool migrate(sqlite3 *connection, const char *path, const struct sql_format *format,
                    int version, struct err *err)
{
    bool ok = sql_execute(connection, path, "BEGIN IMMEDIATE", err);
    for (int step = version; ok && step < format->version; step++)
        ok = sql_execute(connection, path, format->steps[step], err);
    scoped(free_drop) char *end =
        xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                  format->application, format->version);
    return ok && sql_execute(connection, path, end, err);
}

/* -1 if it is absent. */
static off_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : -1;
}

/* Under another name, so that a file which has its name but no contents is known to be damaged. */
static bool create(const char *path, const struct sql_format *format, struct err *err)
{
    scoped(free_drop) char *log = xasprintf("%s-wal", path);
    if (size_of(log) > 0)
        return err_set(err, ERR_MALFORMED,
                       "%s is missing; put it back, or move %s away too to start empty", path, log);
    scoped(free_drop) char *draft = xasprintf("%s.new", path);
    sqlite3 *connection = NULL;
    bool ok = file_write(AT_FDCWD, draft, SLICE(""), 0600, err) &&
              sql_connect(draft, &connection, err) &&
              sql_execute(connection, path, format->layout ?: "", err) &&
              sql_execute(connection, path, "PRAGMA journal_mode = MEMORY", err) &&
              migrate(connection, path, format, 0, err) &&
              sql_execute(connection, path, "PRAGMA journal_mode = WAL", err);
    sqlite3_close(connection);
    /* SQLite syncs the folder with the first commit. */
    if (ok && (rename(draft, path) == 0 || err_errno(err, "cannot make %s", path)))
        return true;
    unlink(draft);
    return false;
}

bool sql_open(const char *path, const struct sql_format *format, sqlite3 **connection,
              struct err *err)
{
    off_t size = size_of(path);
    if (size < 0 && errno == ENOENT && !create(path, format, err))
        return false;
    if (size == 0)
        return sql_damaged(path, "it is empty", err);
    int version = 0;
    if (!sql_connect(path, connection, err) ||
        !read_version(*connection, path, format, &version, err) ||
        (format->check_pages && !sql_check_pages(*connection, path, err)) ||
        !sql_execute(*connection, path, "PRAGMA journal_mode = WAL", err))
        return false;
    return version == format->version || migrate(*connection, path, format, version, err) ||
           err_wrap(err, "cannot upgrade from format %d, which is unchanged", version);
}

bool sql_check_format(const char *path, const struct sql_format *format, struct err *err)
{
    off_t size = size_of(path);
    if (size < 0)
        return errno == ENOENT || err_errno(err, "cannot read %s", path);
    if (size == 0)
        return sql_damaged(path, "it is empty", err);
    sqlite3 *connection = NULL;
    int version;
    bool ok = sql_connect(path, &connection, err) &&
              read_version(connection, path, format, &version, err);
    sqlite3_close(connection);
    return ok;
}

struct slice sql_column_slice(sqlite3_stmt *row, int column)
{
    const char *data = sqlite3_column_blob(row, column);
    return (struct slice){data ? data : "", sqlite3_column_bytes(row, column)};
}

const char *sql_column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

void sql_statement_drop(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}
