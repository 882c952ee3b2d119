/* snapshot.h: a database as it was at one moment, while another process goes on writing. */
#pragma once

#include "base/sql.h"

struct snapshot {
    char *path;
    sqlite3 *connection;
};

/* Fixes the moment. Until snapshot_fini, the writer's write-ahead log cannot start over. `path`
 * may lead through no symbolic link. Start from {0}. */
bool snapshot_take(struct snapshot *snapshot, const char *path, struct err *err);
void snapshot_fini(struct snapshot *snapshot);

/* Writes it to a new file, and checks every page. */
bool snapshot_save(const struct snapshot *snapshot, const char *path, struct err *err);
