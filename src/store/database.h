/* database.h: the store's SQLite file. Everything here blocks.
 *
 * There are two connections, so that one thread can read while another commits. */
#pragma once

#include "base/err.h"
#include "store/record.h"

struct database;

struct database_row {
    int64_t id;
    const char *kind, *key, *uid;
    struct record *record; /* NULL in a commit: delete the row */
};

/* Creates the file if it is absent. One that is damaged, is another program's or has a newer
 * schema is refused and left as it is. */
struct database *database_open(const char *path, struct err *err);
void database_close(struct database *database);

/* As sql_check_format. */
bool database_check_format(const char *path, struct err *err);

/* Visits every row, and yields the version limit of the last commit. Rows are borrowed. */
bool database_load(struct database *database, void (*visit)(void *, const struct database_row *),
                   void *arg, uint64_t *version_limit, struct err *err);

struct record *database_read(struct database *database, int64_t id, struct err *err);

/* Between these, reads share one snapshot and take no locks. Pairs may nest. */
void database_begin_reads(struct database *database);
void database_end_reads(struct database *database);

/* Applies all rows in order, or none, and syncs. `version_limit` is a promise that no later
 * version is handed out before the next commit. May run beside database_read. */
bool database_commit(struct database *database, const struct database_row *rows, size_t count,
                     uint64_t version_limit, struct err *err);
