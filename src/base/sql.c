#include "base/sql.h"

#include <errno.h>

#include "base/file.h"

/* The kernel caches the file already, so SQLite's own cache stays small. */
static const char settings[] = "PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY;"
                               "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608";

bool sql_damaged(const char *path, const char *how, struct err *err)
{
    return err_set(err, ERR_MALFORMED,
                   "%s is damaged (%s); restore it from a backup, or move it away to start empty",
                   path, how);
}

bool sql_fail(sqlite3 *connection, const char *path, struct err *err)
{
    int code = sqlite3_errcode(connection);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return sql_damaged(path, sqlite3_errmsg(connection), err);
    return err_set(err, ERR_SYSTEM, "%s: %s", path, sqlite3_errmsg(connection));
}

bool sql_execute(sqlite3 *connection, const char *path, const char *sql, struct err *err)
{
    return sqlite3_exec(connection, sql, NULL, NULL, NULL) == SQLITE_OK ||
           sql_fail(connection, path, err);
}

/* SQLite would let everyone read the file. An existing one is left alone, since closing any
 * descriptor of it would drop the locks of this process's other connections. */
static bool create_private(const char *path, struct err *err)
{
    scoped(fd_drop) int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 || errno == EEXIST || err_errno(err, "open %s", path);
}

bool sql_connect(const char *path, sqlite3 **connection, struct err *err)
{
    if (!create_private(path, err))
        return false;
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

bool sql_check_identity(sqlite3 *connection, const char *path, int application, int version,
                        bool *empty, struct err *err)
{
    static const char query[] =
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version";
    scoped(sql_statement_drop) sqlite3_stmt *row = NULL;
    if (sqlite3_prepare_v2(connection, query, -1, &row, NULL) != SQLITE_OK ||
        sqlite3_step(row) != SQLITE_ROW)
        return sql_fail(connection, path, err);

    int owner = sqlite3_column_int(row, 0), found = sqlite3_column_int(row, 1);
    *empty = owner == 0 && sqlite3_column_int(row, 2) == 0;
    if (!*empty && owner != application)
        return err_set(err, ERR_UNSUPPORTED,
                       "%s is another program's database; use another data folder", path);
    if (found > version)
        return err_set(err, ERR_UNSUPPORTED,
                       "%s has schema version %d, but this knap reads up to %d; run a newer knap",
                       path, found, version);
    return true;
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
