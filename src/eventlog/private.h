/* private.h: what the files of this folder share. A member is for the log's thread, unless a
 * comment gives it to another or to a lock. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/map.h"
#include "eventlog/chunk.h"
#include "eventlog/file.h"

/* A job goes from a port to the log's thread, and back. */
struct job_type {
    enum job_lane {
        LANE_CATALOG, /* runs at once, outside any transaction */
        LANE_SAVE,    /* in the next commit, and in the one after that if it fails */
        LANE_APPEND,  /* in the next commit, which fails it or not */
        LANE_READ,    /* between commits, again and again while `run` returns false */
        LANES,
    } lane;
    bool (*run)(struct eventlog *log, struct eventlog_job *job);
    /* If set, a read that fails is ended with the error. Else it is tried again later. */
    bool fallible;
    /* On the port's thread, if the job has one. */
    void (*finish)(struct eventlog_job *job);
    /* On any thread. */
    void (*free)(struct eventlog_job *job);
};

struct eventlog_job {
    struct list link;
    const struct job_type *type;
    struct eventlog_port *port; /* may be NULL */
    _Atomic bool cancelled;
    struct err err;
};

/* A transaction changes the `now` of topics and readers. A commit copies it to `saved`, and a
 * failure copies it back. */

struct topic_state {
    struct eventlog_extent extent;
    bool stored;       /* it has its row */
    bool purged;       /* it is deleted, and no row of it is left */
    int64_t front;     /* the records before this position stay only while a reader needs them */
    int64_t oldest_ms; /* of the chunk at `front`: zero if not known, INT64_MAX for none */
};

struct reader_state {
    struct eventlog_backlog backlog;
    int64_t position; /* the records before it are settled, held or failed */
    bool stored, purged;
    int64_t freed_from, freed_to; /* it has let go of records here, before the topic's `front` */
    uint64_t saves;
};

struct eventlog_topic {
    _Atomic unsigned refs;
    struct eventlog *log;
    uint32_t id;
    char *name, *uid;
    struct map readers_by_uid; /* the owner's */

    struct eventlog_limits limits; /* zero until it is opened */
    bool deleted;
    bool damaged;                     /* so it is not swept, which would fail every commit */
    struct eventlog_reader **readers; /* by id, with the deleted ones until they are purged */
    size_t reader_count;
    struct topic_state now, saved; /* `saved` is written under the log's lock */
    struct chunk_builder chunk;
    struct list link, changed, untidy;
};

/* Records on their way from the log's thread to the reader's. */
enum {
    FEED_RECORDS = 1024,
    FEED_BYTES = 512 * 1024, /* and one record more */
};

struct feed {
    pthread_mutex_t lock;
    struct eventlog_port *port;    /* while it is attached */
    struct eventlog_record **ring; /* made for the first record */
    size_t start, count, capacity, bytes;
    bool live;      /* commits fill it; otherwise reads do */
    bool refilling; /* a read is on its way */
    bool woken;     /* a wake is on its way */
    int64_t next;   /* the position from which a read continues */
};

struct eventlog_reader {
    _Atomic unsigned refs;
    struct eventlog *log;
    struct eventlog_topic *topic; /* not to be used once the reader is deleted */
    uint32_t id;
    char *uid;

    char *label;
    struct eventlog_cap cap;
    bool deleted;
    struct reader_state now, saved; /* `saved` is written under the feed's lock */
    struct list changed;
    struct feed feed;

    /* For the port's thread. */
    struct eventlog_port *port;
    const struct eventlog_reader_events *events;
    void *arg;
    bool restored;
    int64_t taken_to;
    struct save *gathering;
    uint64_t saves;
    int64_t sent_count, sent_bytes; /* settled in the last save */
};

struct eventlog {
    void (*changed)(void *arg);
    void *arg;
    pthread_t thread;

    /* The owner's. */
    struct map topics_by_name;
    uint32_t last_id;

    pthread_mutex_t lock;
    pthread_cond_t posted;
    struct list inbox; /* under the lock, like the next two */
    bool closing;
    struct err failure;
    _Atomic int64_t queued_bytes; /* in appends that are not committed yet */

    struct eventfile *file;
    struct list lanes[LANES];
    struct list wakes;   /* for readers, once this round has fed them all */
    struct list stalled; /* reads that have failed */
    struct list topics, changed_topics, changed_readers;
    struct list untidy;   /* topics that a sweep may have work in */
    int64_t wall_ms;      /* of this transaction */
    int64_t room_bytes;   /* that it may still add */
    int64_t expiry_ms;    /* no topic's oldest record expires before this */
    int64_t retry_at_ms;  /* after a failure, on the monotonic clock; else zero */
    bool starved, shrink; /* the disk is full; the file may have many unused pages */
};

/* port.c. Submitting and returning both take the job. */
void job_submit(struct eventlog *log, struct eventlog_job *job, const struct job_type *type,
                struct eventlog_port *port);
/* The same at the end of the loop's turn, together with the others of that turn. */
void job_gather(struct eventlog_job *job, const struct job_type *type, struct eventlog_port *port);
void job_init(struct eventlog_job *job, const struct job_type *type, struct eventlog_port *port);
void job_return(struct eventlog_job *job);
/* All of a list, with one wake-up for each port. */
void jobs_return(struct list *jobs);

/* catalog.c */
bool catalog_load(struct eventlog *log, struct err *err);
void catalog_free(struct eventlog *log);
struct eventlog_topic *topic_ref(struct eventlog_topic *topic);
struct eventlog_reader *reader_ref(struct eventlog_reader *reader);
/* NULL if it is deleted. */
struct eventlog_reader *topic_reader(const struct eventlog_topic *topic, uint32_t id);
/* The chunk that has the position, or else the next one. It lasts until the next call. */
bool topic_chunk_from(const struct eventlog_topic *topic, int64_t position,
                      struct chunk_row *chunk);
/* Each gives `now`, and has the row written with the commit. */
struct topic_state *topic_change(struct eventlog_topic *topic);
struct reader_state *reader_change(struct eventlog_reader *reader);
void catalog_write(struct eventlog *log);
void catalog_conclude(struct eventlog *log, bool committed);

/* append.c */
void appends_write(struct eventlog *log);
/* Feeds the readers and returns the jobs. */
void appends_conclude(struct eventlog *log, const struct err *failure);

/* feed.c */
void feed_offer(struct eventlog_reader *reader, struct eventlog_record *record);
void feed_fini(struct feed *feed);

/* save.c */
/* Stops keeping a failed record, if it is kept. */
void reader_release(struct eventlog_reader *reader, int64_t position);
void reader_drop_gathered(struct eventlog_reader *reader);

/* sweep.c */
void sweep_soon(struct eventlog_topic *topic);
void sweep_freed(struct eventlog_reader *reader, int64_t from, int64_t to);
void sweep_appended(struct eventlog_topic *topic);
/* Puts the topics whose records have expired on the list. */
void sweep_check_age(struct eventlog *log);
/* A bounded step for the topics on the list. */
void sweep_step(struct eventlog *log);
/* Each removes records that no reader needs, for a bounded time. */
void sweep_down_to(struct eventlog_topic *topic, int64_t bytes);
void sweep_for_room(struct eventlog *log, int64_t bytes);
