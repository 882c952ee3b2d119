/* record.h: one version of one object, immutable and counted. Counts change on one thread only;
 * another may read a record that this thread keeps alive. */
#pragma once

#include "base/slice.h"

struct record {
    size_t refs;
    uint64_t version;
    struct slice terms; /* what the index finds it by: distinct strings, each ending in NUL */
    struct slice bytes;
    char data[];
};

/* Copies both slices. */
struct record *record_new(uint64_t version, struct slice terms, struct slice bytes);

/* All three take NULL. record_drop is for scoped(). */
struct record *record_ref(struct record *record);
void record_unref(struct record *record);
void record_drop(struct record **record);

/* The memory that it takes; zero for NULL. */
size_t record_size(const struct record *record);

/* Takes the first term off *terms. NULL at the end. */
const char *record_next_term(struct slice *terms);
