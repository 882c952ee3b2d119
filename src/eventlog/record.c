#include "eventlog/record.h"

#include <endian.h>

#include "base/alloc.h"

struct eventlog_record *eventlog_record_new(uint32_t reader_count, size_t size)
{
    struct eventlog_record *record =
        xmalloc(sizeof *record + reader_count * sizeof *record->readers + size);
    *record = (struct eventlog_record){.refs = 1, .size = size, .reader_count = reader_count};
    return record;
}

struct eventlog_record *eventlog_record_ref(struct eventlog_record *record)
{
    record->refs++;
    return record;
}

void eventlog_record_unref(struct eventlog_record *record)
{
    if (record && --record->refs == 0)
        free(record);
}

/* Each step is a bijection of the state, so a change within one word always changes the result. */
static uint64_t absorb(uint64_t state, uint64_t word)
{
    state = (state ^ le64toh(word)) * 0x9e3779b97f4a7c15;
    return state ^ state >> 32;
}

uint64_t eventlog_hash(struct slice bytes)
{
    uint64_t state = bytes.len + 1, word;
    for (; bytes.len >= sizeof word; bytes = slice_skip(bytes, sizeof word)) {
        memcpy(&word, bytes.data, sizeof word);
        state = absorb(state, word);
    }
    word = 0;
    if (bytes.len)
        memcpy(&word, bytes.data, bytes.len);
    return absorb(absorb(state, word), 0);
}
