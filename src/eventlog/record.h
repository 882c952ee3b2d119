/* record.h: one event in memory. It does not change once it is stored, so the readers of an event
 * share one copy, on any thread. */
#pragma once

#include "base/slice.h"

struct eventlog_record {
    _Atomic uint32_t refs;
    uint32_t size;
    int64_t position, stored_ms; /* set by the commit */
    uint32_t id_hash;            /* lets a search for an id pass over the bytes of other records */
    bool replayed;               /* a copy of an earlier record */
    bool damaged;                /* it failed its checksum */
    uint32_t reader_count;
    uint32_t readers[]; /* by id. The bytes follow */
};

/* The caller fills in the readers and the bytes. */
struct eventlog_record *eventlog_record_new(uint32_t reader_count, size_t size);
struct eventlog_record *eventlog_record_ref(struct eventlog_record *record);
/* Takes NULL. */
void eventlog_record_unref(struct eventlog_record *record);

static inline char *eventlog_record_data(struct eventlog_record *record)
{
    return (char *)(record->readers + record->reader_count);
}

static inline struct slice eventlog_record_bytes(struct eventlog_record *record)
{
    return (struct slice){eventlog_record_data(record), record->size};
}

/* Part of the file's format, so the same on every machine and in every run. */
uint64_t eventlog_hash(struct slice bytes);
