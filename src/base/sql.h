/* sql.h: opening knap's SQLite files, and what their failures say. Everything here blocks. */
#pragma once

#include <sqlite3.h>

#include "base/err.h"
#include "base/slice.h"

/* Each sets `err` and returns false. Damage is ERR_MALFORMED. */
bool sql_fail(sqlite3 *connection, const char *path, struct err *err);
bool sql_damaged(const char *path, const char *how, struct err *err);

struct sql_format {
    int application;
    /* Step N takes a file from version N to N + 1, and a new file takes them all. A step that has
     * been released never changes. */
    const char *const *steps;
    int version;
    const char *layout; /* pragmas that count only for a new file, or NULL */
    bool check_pages;   /* all of them, before anything is written */
};

/* Opens a file in WAL mode and brings it to the format's version, in one transaction. An absent
 * file is made, for its owner alone. One that is damaged, newer or another program's is refused
 * and left as it is. */
bool sql_open(const char *path, const struct sql_format *format, sqlite3 **connection,
              struct err *err);

/* Whether sql_open would accept the file's identity and version. Changes nothing, and passes an
 * absent file. */
bool sql_check_format(const char *path, const struct sql_format *format, struct err *err);

/* One more connection. For both: every commit is synced; close *connection on failure too; closing
 * leaves the write-ahead log as it is, until sql_trust. */
bool sql_connect(const char *path, sqlite3 **connection, struct err *err);
void sql_trust(sqlite3 *connection);

bool sql_execute(sqlite3 *connection, const char *path, const char *sql, struct err *err);
bool sql_check_pages(sqlite3 *connection, const char *path, struct err *err);

/* After a transaction has failed. */
void sql_abandon(sqlite3 *connection);

/* Neither gives NULL. Both last until the statement's next step. */
struct slice sql_column_slice(sqlite3_stmt *row, int column);
const char *sql_column_text(sqlite3_stmt *row, int column);

/* For scoped(). */
void sql_statement_drop(sqlite3_stmt **statement);
