/* ledger.h: which offset of a partition may be committed, when its records finish in any order.
 * Offsets need not be consecutive, as they are not after compaction or a transaction. No I/O. */
#pragma once

#include "base/list.h"

struct ledger {
    struct list open;
    size_t open_count;
    int64_t safe; /* every record before this offset is finished; -1 until one is */
};

/* A record that is not finished. Its owner keeps the memory. */
struct ledger_entry {
    struct list link;
    int64_t end; /* the offset after it and after the finished records that follow it */
};

void ledger_init(struct ledger *ledger);

/* Records are opened in the order in which they were read. */
void ledger_open(struct ledger *ledger, struct ledger_entry *entry, int64_t offset);
void ledger_finish(struct ledger *ledger, struct ledger_entry *entry);

/* Nothing is left to read before `end`. */
void ledger_skip_to(struct ledger *ledger, int64_t end);
