/* chunk.h: the byte forms in the log's file. No I/O. Private to this folder.
 *
 * A chunk is the records that one commit added to one topic, so that the cost of a row is shared.
 * Its body is their bytes, end to end. Its head has an entry for each, and can be read alone:
 *     position, size, flags, id hash, checksum, the length of the reader list, the reader ids
 * A note is:
 *     position, time, duration, status, stage, fate, the length of the error, the error
 * Numbers are unsigned LEB128. */
#pragma once

#include "base/buf.h"
#include "eventlog/reader.h"

enum {
    CHUNK_BYTES = 128 * 1024, /* a chunk ends once it has this much */
};

struct chunk_entry {
    int64_t position;
    uint32_t size, id_hash, checksum;
    bool replayed;
    struct slice readers; /* for chunk_next_reader */
    size_t offset;        /* in the body */
};

/* Start from {0}. */
struct chunk_builder {
    struct buf head, body;
    int64_t last; /* position */
};

void chunk_add_record(struct chunk_builder *builder, struct eventlog_record *record);
/* Copies an entry of the chunk whose body is `body`. */
void chunk_add_entry(struct chunk_builder *builder, const struct chunk_entry *entry,
                     struct slice body);
void chunk_builder_fini(struct chunk_builder *builder);

/* Whether the head is well-formed, and describes a body of that size. */
bool chunk_valid(struct slice head, size_t body_size);

/* Takes the next entry off *head. Start with a zeroed `entry`, and pass it again each time. */
bool chunk_next_entry(struct slice *head, struct chunk_entry *entry);
bool chunk_next_reader(struct slice *readers, uint32_t *id);
bool chunk_entry_names(const struct chunk_entry *entry, uint32_t reader);

/* A new record, from a valid chunk. */
struct eventlog_record *chunk_record(const struct chunk_entry *entry, struct slice body,
                                     int64_t stored_ms);

void note_write(struct buf *out, const struct eventlog_note *note);
