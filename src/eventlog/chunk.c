#include "eventlog/chunk.h"

#include "eventlog/scan.h"

enum {
    FLAG_REPLAYED = 1,
    NUMBER_MAX = 10, /* bytes */
};

static size_t number_size(uint64_t value)
{
    size_t size = 1;
    while (value >>= 7)
        size++;
    return size;
}

static void put_numbers(struct buf *out, const uint64_t *values, size_t count)
{
    char *start = buf_reserve(out, count * NUMBER_MAX), *at = start;
    for (size_t i = 0; i < count; i++) {
        uint64_t value = values[i];
        for (; value >= 0x80; value >>= 7)
            *at++ = (char)(value | 0x80);
        *at++ = (char)value;
    }
    buf_commit(out, at - start);
}

static bool get_number(struct slice *in, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < MIN(in->len, NUMBER_MAX); i++) {
        *value |= (uint64_t)(in->data[i] & 0x7f) << 7 * i;
        if (!(in->data[i] & 0x80)) {
            *in = slice_skip(*in, i + 1);
            return true;
        }
    }
    return false;
}

/* The last of the numbers is the length of the `tail` that follows them. */
static bool get_group(struct slice *in, uint64_t *values, size_t count, struct slice *tail)
{
    struct slice rest = *in;
    for (size_t i = 0; i < count; i++)
        if (!get_number(&rest, &values[i]))
            return false;
    if (values[count - 1] > rest.len)
        return false;
    *tail = (struct slice){rest.data, values[count - 1]};
    *in = slice_skip(rest, tail->len);
    return true;
}

/* All but the reader ids. */
static void put_entry(struct chunk_builder *builder, const struct chunk_entry *entry,
                      struct slice bytes)
{
    uint64_t values[] = {entry->position, entry->size,     entry->replayed ? FLAG_REPLAYED : 0,
                         entry->id_hash,  entry->checksum, entry->readers.len};
    put_numbers(&builder->head, values, countof(values));
    buf_add_slice(&builder->body, bytes);
    builder->last = entry->position;
}

void chunk_add_record(struct chunk_builder *builder, struct eventlog_record *record)
{
    struct chunk_entry entry = {
        .position = record->position,
        .size = record->size,
        .id_hash = record->id_hash,
        .checksum = (uint32_t)eventlog_hash(eventlog_record_bytes(record)),
        .replayed = record->replayed,
    };
    for (uint32_t i = 0; i < record->reader_count; i++)
        entry.readers.len += number_size(record->readers[i]);
    put_entry(builder, &entry, eventlog_record_bytes(record));
    for (uint32_t i = 0; i < record->reader_count; i++)
        put_numbers(&builder->head, &(uint64_t){record->readers[i]}, 1);
}

void chunk_add_entry(struct chunk_builder *builder, const struct chunk_entry *entry,
                     struct slice body)
{
    put_entry(builder, entry, (struct slice){body.data + entry->offset, entry->size});
    buf_add_slice(&builder->head, entry->readers);
}

void chunk_builder_fini(struct chunk_builder *builder)
{
    buf_fini(&builder->head);
    buf_fini(&builder->body);
    *builder = (struct chunk_builder){0};
}

bool chunk_next_entry(struct slice *head, struct chunk_entry *entry)
{
    uint64_t values[6];
    struct slice readers;
    if (!get_group(head, values, countof(values), &readers))
        return false;
    *entry = (struct chunk_entry){
        .position = (int64_t)(values[0] & (INT64_MAX >> 1)),
        .size = (uint32_t)values[1],
        .replayed = values[2] & FLAG_REPLAYED,
        .id_hash = (uint32_t)values[3],
        .checksum = (uint32_t)values[4],
        .readers = readers,
        .offset = entry->offset + entry->size,
    };
    return true;
}

bool chunk_valid(struct slice head, size_t body_size)
{
    struct chunk_entry entry = {0};
    for (int64_t last = 0; chunk_next_entry(&head, &entry); last = entry.position)
        if (entry.position <= last)
            return false;
    return head.len == 0 && entry.offset + entry.size == body_size;
}

bool chunk_next_reader(struct slice *readers, uint32_t *id)
{
    uint64_t value;
    bool found = get_number(readers, &value);
    *id = (uint32_t)value;
    return found;
}

bool chunk_entry_names(const struct chunk_entry *entry, uint32_t reader)
{
    uint32_t id;
    for (struct slice rest = entry->readers; chunk_next_reader(&rest, &id);)
        if (id == reader)
            return true;
    return false;
}

struct eventlog_record *chunk_record(const struct chunk_entry *entry, struct slice body,
                                     int64_t stored_ms)
{
    uint32_t count = 0, id;
    for (struct slice rest = entry->readers; chunk_next_reader(&rest, &id);)
        count++;
    struct eventlog_record *record = eventlog_record_new(count, entry->size);
    struct slice rest = entry->readers;
    for (uint32_t i = 0; i < count; i++)
        chunk_next_reader(&rest, &record->readers[i]);

    memcpy(eventlog_record_data(record), body.data + entry->offset, entry->size);
    record->position = entry->position;
    record->stored_ms = stored_ms;
    record->id_hash = entry->id_hash;
    record->replayed = entry->replayed;
    record->damaged = (uint32_t)eventlog_hash(eventlog_record_bytes(record)) != entry->checksum;
    return record;
}

void note_write(struct buf *out, const struct eventlog_note *note)
{
    uint64_t values[] = {note->position, note->time_ms, note->duration_ms, note->status,
                         note->stage,    note->fate,    note->error.len};
    put_numbers(out, values, countof(values));
    if (note->error.len)
        buf_add_slice(out, note->error);
}

bool eventlog_next_note(struct slice *notes, struct eventlog_note *note)
{
    uint64_t values[7];
    struct slice error;
    if (!get_group(notes, values, countof(values), &error) || values[5] > EVENTLOG_DROPPED)
        return false;
    *note = (struct eventlog_note){
        .position = (int64_t)values[0],
        .time_ms = (int64_t)values[1],
        .duration_ms = (uint32_t)values[2],
        .status = (uint32_t)values[3],
        .stage = (uint32_t)values[4],
        .fate = (enum eventlog_fate)values[5],
        .error = error,
    };
    return true;
}
