/* append.h: adding records to a topic, all of them or none. */
#pragma once

#include "eventlog/eventlog.h"
#include "eventlog/record.h"

struct eventlog_append;

/* `overdraw` is for records that take the place of others, as a reply does. Refusing them would
 * keep a full topic from draining, so they may pass the caps, and the quota by a quarter. */
struct eventlog_append *eventlog_append_new(struct eventlog_topic *topic, bool overdraw);

/* Takes NULL. For one that is not to be submitted after all. */
void eventlog_append_free(struct eventlog_append *append);

/* Takes the reference. A reader that has been deleted meanwhile is passed over. */
void eventlog_append_add(struct eventlog_append *append, struct eventlog_record *record);

/* In the same commit, stops keeping a record as failed for a reader. */
void eventlog_append_release(struct eventlog_append *append, uint32_t reader, int64_t position);

/* Takes `append`. Without a `failure` the records are on disk. Else they are refused:
 *   ERR_CONFLICT     the quota, or the cap of a reader, is used up by records that must stay.
 *                    Records whose readers all keep up may pass the quota by an eighth
 *   ERR_TOO_LARGE    they are more than the quota
 *   ERR_NOT_FOUND    the topic has been deleted
 *   ERR_UNAVAILABLE  the disk is full, failing or behind */
struct eventlog_job *eventlog_append_submit(struct eventlog_append *append,
                                            struct eventlog_port *port,
                                            void (*done)(void *arg, const struct err *failure),
                                            void *arg);
