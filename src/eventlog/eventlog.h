/* eventlog.h: the durable log of events.
 *
 * A topic is a sequence of records. Each record names the readers that it is for, and stays until
 * all of them have settled it; after that it stays while the topic's retention and quota allow.
 * Records are bytes to the log. No header that others include says how they are stored, and every
 * operation that may wait is asynchronous, so another store can stand behind them.
 *
 * One thread does all the I/O. It commits whatever has gathered during the last commit as one
 * group. Other threads reach it through ports. */
#pragma once

#include <uv.h>

#include "base/err.h"
#include "eventlog/figures.h"

struct eventlog;
struct eventlog_topic;
struct eventlog_reader;

/* The functions up to the next such note are for one thread, the log's owner. */

/* Blocks. `changed` is called on the log's thread after each commit, and each that failed. */
struct eventlog *eventlog_open(const char *path, void (*changed)(void *arg), void *arg,
                               struct err *err);

/* Takes NULL. Close the ports first. Blocks to commit what has been submitted. */
void eventlog_close(struct eventlog *log);

struct eventlog_limits {
    int64_t retention_ms, quota_bytes;
};

/* Returns a reference. A topic of that name with another `uid` is deleted first. Until it has been
 * opened, a topic from an earlier run loses no record. */
struct eventlog_topic *eventlog_topic_open(struct eventlog *log, const char *name, const char *uid,
                                           struct eventlog_limits limits);
void eventlog_topic_delete(struct eventlog *log, const char *name);

/* The visitor must not open or delete a topic. */
void eventlog_each_topic(struct eventlog *log, void (*visit)(void *arg, const char *name),
                         void *arg);

/* On a reader's waiting and failed records together. With `reject`, an append that would pass it is
 * refused, as one of replayed records always is. Without, a save removes the oldest failed records,
 * and the rest is the reader's job. */
struct eventlog_cap {
    int64_t count, bytes;
    bool reject;
};

/* Returns a reference. `label` names the reader in errors. */
struct eventlog_reader *eventlog_reader_open(struct eventlog_topic *topic, const char *uid,
                                             const char *label, struct eventlog_cap cap);

/* Deletes each reader for which `keep` is false. */
void eventlog_prune_readers(struct eventlog_topic *topic, bool (*keep)(void *arg, const char *uid),
                            void *arg);

/* These are safe on any thread. The last two of them also work after the log is closed. */

/* Never zero, and never used for another reader. */
uint32_t eventlog_reader_id(const struct eventlog_reader *reader);

struct eventlog_extent eventlog_topic_extent(struct eventlog_topic *topic);
struct eventlog_backlog eventlog_reader_backlog(struct eventlog_reader *reader);

/* Fails with the cause while the log cannot be written or read. */
bool eventlog_healthy(struct eventlog *log, struct err *err);

/* Both take NULL. */
void eventlog_topic_unref(struct eventlog_topic *topic);
void eventlog_reader_unref(struct eventlog_reader *reader);

/* A port is one loop's end of the log. What is started through it belongs to that loop's thread,
 * and calls back there: once, never inline, and never after a cancel or the port's close. */
struct eventlog_port;
struct eventlog_job;

struct eventlog_port *eventlog_port_open(struct eventlog *log, uv_loop_t *loop);
/* Takes NULL. What was submitted is still committed. */
void eventlog_port_close(struct eventlog_port *port);

/* Takes NULL. An append may be stored all the same. */
void eventlog_cancel(struct eventlog_job *job);
