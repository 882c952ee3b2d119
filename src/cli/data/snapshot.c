#include "cli/data/snapshot.h"

#include "base/alloc.h"
#include "base/file.h"

enum {
    BUSY_MS = 10 * 1000
};

bool snapshot_take(struct snapshot *snapshot, const char *path, struct err *err)
{
    snapshot->path = xstrdup(path);
    int flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_NOFOLLOW;
    if (sqlite3_open_v2(path, &snapshot->connection, flags, NULL) != SQLITE_OK)
        return sql_fail(snapshot->connection, path, err);
    sqlite3_busy_timeout(snapshot->connection, BUSY_MS);
    return sql_execute(snapshot->connection, path, "BEGIN; PRAGMA schema_version", err);
}

void snapshot_fini(struct snapshot *snapshot)
{
    sqlite3_close(take(snapshot->connection));
    free(take(snapshot->path));
}

static bool copy_pages(const struct snapshot *snapshot, sqlite3 *copy, const char *path,
                       struct err *err)
{
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", snapshot->connection, "main");
    if (!backup)
        return sql_fail(copy, path, err);
    int result = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    return result == SQLITE_DONE || err_set(err, ERR_SYSTEM, "cannot copy %s to %s: %s",
                                            snapshot->path, path, sqlite3_errstr(result));
}

bool snapshot_save(const struct snapshot *snapshot, const char *path, struct err *err)
{
    sqlite3 *copy = NULL;
    bool ok = file_write(AT_FDCWD, path, SLICE(""), 0600, err) && sql_connect(path, &copy, err) &&
              sql_execute(copy, path, "PRAGMA journal_mode = OFF", err) &&
              copy_pages(snapshot, copy, path, err) && sql_check_pages(copy, snapshot->path, err);
    if (copy)
        sql_trust(copy);
    sqlite3_close(copy);
    return ok;
}
