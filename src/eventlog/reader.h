/* reader.h: taking a reader's records, and saying what became of them. For the thread of the port
 * that the reader is attached to.
 *
 * A record is unread, then taken, then settled. A save stores the position up to which records
 * were taken, and those of them that are held. After a crash the reader gets the held ones back,
 * and then what followed that position. */
#pragma once

#include "eventlog/eventlog.h"
#include "eventlog/record.h"

/* A record that was taken and is not settled. The log reads only the first two members. */
struct eventlog_held {
    int64_t position;
    uint32_t size;
    int32_t tries;
    int64_t due_ms;
    uint64_t key;
    char *problem; /* may be NULL */
};

/* The records with this key that are parked between two positions. */
struct eventlog_parked {
    uint64_t key;
    int64_t from, to;
};

struct eventlog_reader_events {
    /* For each record that an earlier run held, oldest first, before any `wake`. */
    void (*restore)(void *arg, const struct eventlog_held *held);
    /* There may be records to take, or the backlog has grown. */
    void (*wake)(void *arg);
    /* A save is on disk. One that fails is tried again until it is. */
    void (*saved)(void *arg);
    /* For each key that an earlier run parked records of, after the last `restore`. */
    void (*restore_parked)(void *arg, const struct eventlog_parked *parked);
};

/* Once in a reader's life. Detach it before the port closes. */
void eventlog_reader_attach(struct eventlog_reader *reader, struct eventlog_port *port,
                            const struct eventlog_reader_events *events, void *arg);
void eventlog_reader_detach(struct eventlog_reader *reader);

/* A reference to the next record, or NULL until a `wake`. */
struct eventlog_record *eventlog_take(struct eventlog_reader *reader);

/* Reads a record that is not settled again. `done` takes the reference; NULL if the log lacks it.
 */
struct eventlog_job *eventlog_fetch(struct eventlog_reader *reader, int64_t position,
                                    void (*done)(void *arg, struct eventlog_record *record),
                                    void *arg);

/* The values of this enum are in the file. */
enum eventlog_fate {
    EVENTLOG_UNSETTLED,
    EVENTLOG_DELIVERED,
    EVENTLOG_DEAD_LETTERED,
    EVENTLOG_FAILED, /* and kept */
    EVENTLOG_DROPPED,
};

/* A line of a record's history. */
struct eventlog_note {
    int64_t position, time_ms;
    uint32_t duration_ms, status, stage;
    enum eventlog_fate fate;
    struct slice error;
};

/* These three gather until the next save. Before it, hold each record that is taken and not
 * settled; one that was held before and has not changed need not be held again. Notes are bounded,
 * and those that find no room are lost. */
void eventlog_hold(struct eventlog_reader *reader, const struct eventlog_held *held);
void eventlog_settle(struct eventlog_reader *reader, const struct eventlog_held *held,
                     bool was_held, enum eventlog_fate fate);
void eventlog_note(struct eventlog_reader *reader, const struct eventlog_note *note);

/* Holds a record so that the reader can forget it, and find it again by its key once it is saved.
 * It stays parked until it is held or settled. */
void eventlog_park(struct eventlog_reader *reader, const struct eventlog_held *held);

struct eventlog_unparked {
    struct eventlog_held held;
    struct eventlog_record *record; /* a reference that may be taken; NULL if it needs a fetch */
};

/* Reads the oldest `limit` of them. */
struct eventlog_job *
eventlog_unpark(struct eventlog_reader *reader, const struct eventlog_parked *parked, size_t limit,
                void (*done)(void *arg, struct eventlog_unparked *records, size_t count),
                void *arg);

void eventlog_save(struct eventlog_reader *reader);

/* The backlog's `waiting` and `waiting_bytes`, less what has been settled since its commit. */
struct eventlog_backlog eventlog_reader_waiting(struct eventlog_reader *reader);
