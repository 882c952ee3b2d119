/* sql.h: opening knap's SQLite files, and what their failures say. Everything here blocks. */
#pragma once

#include <sqlite3.h>

#include "base/err.h"
#include "base/slice.h"

/* Each sets `err` and returns false. Damage is ERR_MALFORMED. */
bool sql_fail(sqlite3 *connection, const char *path, struct err *err);
bool sql_damaged(const char *path, const char *how, struct err *err);

/* Creates the file for its owner alone. Every commit is synced. Close *connection on failure too.
 * Closing leaves the write-ahead log as it is, until sql_trust. */
bool sql_connect(const char *path, sqlite3 **connection, struct err *err);
void sql_trust(sqlite3 *connection);

bool sql_execute(sqlite3 *connection, const char *path, const char *sql, struct err *err);

/* Refuses another program's file, and a format newer than `version`. */
bool sql_check_identity(sqlite3 *connection, const char *path, int application, int version,
                        bool *empty, struct err *err);

/* Neither gives NULL. Both last until the statement's next step. */
struct slice sql_column_slice(sqlite3_stmt *row, int column);
const char *sql_column_text(sqlite3_stmt *row, int column);

/* For scoped(). */
void sql_statement_drop(sqlite3_stmt **statement);
