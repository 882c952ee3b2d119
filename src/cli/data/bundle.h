/* bundle.h: a folder that is filled with the server's files, for a backup or from one.
 *
 * A backup has the layout of a data folder's server/, and beside it backup.json, which comes last:
 *
 *   format  1
 *   knap    the version that took it
 *   taken   RFC 3339
 *   files   "server/...": {size, digest}
 *
 * Everything here blocks. */
#pragma once

#include "base/json.h"

struct bundle {
    char *path; /* NULL once it is kept */
    int dir;
    json_t *files; /* as in backup.json */
};

/* Makes the folder, which must not exist. Start from {0}. */
bool bundle_begin(struct bundle *bundle, const char *path, struct err *err);
/* Removes the folder, unless it was kept. */
void bundle_fini(struct bundle *bundle);

/* Copies the plain file `name` from below the folder `from`, to the same name. With a `digest`, it
 * must have that one. A missing file is ERR_NOT_FOUND. */
bool bundle_copy(struct bundle *bundle, int from, const char *name, const char *digest,
                 struct err *err);
/* Syncs and lists a file that the caller has written. */
bool bundle_adopt(struct bundle *bundle, const char *name, struct err *err);

/* Syncs the folders. */
bool bundle_sync(struct bundle *bundle, struct err *err);
/* Makes it a backup, and keeps it. Returns its backup.json. */
json_t *bundle_seal(struct bundle *bundle, int64_t taken_ms, struct err *err);

/* The backup.json of the backup at `path`, whose names are known to lie below server/. */
json_t *bundle_read_manifest(const char *path, struct err *err);
