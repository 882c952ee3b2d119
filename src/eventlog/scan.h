/* scan.h: searching a topic. A scan takes turns with the commits, in short steps. */
#pragma once

#include "eventlog/reader.h"

/* A record must meet each member that is not zero. */
struct eventlog_search {
    int64_t from, before; /* positions */
    int64_t since_ms, until_ms;
    uint32_t reader;
    bool failed; /* for `reader`, or for any */
    bool by_id;  /* it has `id_hash`. Such a search also gathers the notes */
    uint32_t id_hash;
    size_t max_bytes; /* it stops once it has found this much; a megabyte at most */
};

enum eventlog_standing {
    EVENTLOG_IS_UNREAD,
    EVENTLOG_IS_HELD,
    EVENTLOG_IS_FAILED,
    EVENTLOG_IS_SETTLED,
    EVENTLOG_IS_ORPHANED, /* the reader has been deleted */
};

/* How a record stands with one of its readers, as of that reader's last save. */
struct eventlog_trail {
    enum eventlog_standing standing;
    char *problem; /* may be NULL */
    char *notes;   /* for eventlog_next_note */
    size_t notes_size;
};

struct eventlog_find {
    struct eventlog_record *record;
    struct eventlog_trail *trails; /* one for each of the record's readers */
};

struct eventlog_finds {
    struct eventlog_find *items;
    size_t count;
    int64_t next; /* the `from` that continues */
    bool more;
};

/* Finds up to `limit` records. */
struct eventlog_job *eventlog_scan(struct eventlog_port *port, struct eventlog_topic *topic,
                                   const struct eventlog_search *search, size_t limit,
                                   void (*done)(void *arg, const struct eventlog_finds *finds,
                                                const struct err *failure),
                                   void *arg);

/* Takes the oldest note off *notes. False after the last. */
bool eventlog_next_note(struct slice *notes, struct eventlog_note *note);
