#include "store/record.h"

#include "base/alloc.h"

struct record *record_new(uint64_t version, struct slice terms, struct slice bytes)
{
    struct record *record = xmalloc(sizeof *record + terms.len + bytes.len);
    *record = (struct record){
        .refs = 1,
        .version = version,
        .terms = {record->data, terms.len},
        .bytes = {record->data + terms.len, bytes.len},
    };
    memcpy(record->data, terms.data, terms.len);
    memcpy(record->data + terms.len, bytes.data, bytes.len);
    return record;
}

struct record *record_ref(struct record *record)
{
    if (record)
        record->refs++;
    return record;
}

void record_unref(struct record *record)
{
    if (record && --record->refs == 0)
        free(record);
}

void record_drop(struct record **record)
{
    record_unref(take(*record));
}

size_t record_size(const struct record *record)
{
    return record ? sizeof *record + record->terms.len + record->bytes.len : 0;
}

const char *record_next_term(struct slice *terms)
{
    return terms->len ? slice_cut(terms, '\0').data : NULL;
}
