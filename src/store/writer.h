/* writer.h: takes rows on the control loop and commits them in groups on a thread of its own.
 *
 * A group is every row that waits, so the file always holds the state as of some moment. Rows wait
 * briefly to gather, unless someone asks for a sync. A group that fails keeps waiting and is tried
 * again. */
#pragma once

#include <uv.h>

#include "store/database.h"

struct writer;

/* `version` is the last one in use. Blocks to reserve the versions that follow. */
struct writer *writer_new(uv_loop_t *loop, struct database *database, uint64_t version,
                          struct err *err);

/* Blocks to commit what waits. Syncs that are still open are cancelled. */
void writer_free(struct writer *writer);

/* Fails if a row with this version would have to wait for the disk: too much waits already, or the
 * reserved versions are used up. */
bool writer_has_room(const struct writer *writer, uint64_t version, struct err *err);

/* Fails with the cause while the last commit has failed. */
bool writer_healthy(const struct writer *writer, struct err *err);

/* Copies the row and references its record. The kind's text must outlive the writer. */
void writer_add(struct writer *writer, const struct database_row *row, uint64_t version);

/* The record of a row that the file does not have yet, or NULL. Borrowed. */
struct record *writer_find(const struct writer *writer, int64_t id);

/* Calls `done` once, never inline, when the rows added so far are on disk (`err` is NULL) or their
 * commit has failed. */
struct writer_sync *writer_sync(struct writer *writer,
                                void (*done)(void *arg, const struct err *err), void *arg);
void writer_sync_cancel(struct writer_sync *sync);
