#include "eventing/kafka/ledger.h"

void ledger_init(struct ledger *ledger)
{
    *ledger = (struct ledger){.safe = -1};
    list_init(&ledger->open);
}

/* What is finished takes no memory: it extends the open record before it, or else `safe`. */
static void extend(struct ledger *ledger, struct list *before, int64_t end)
{
    if (before == &ledger->open)
        ledger->safe = end;
    else
        container_of(before, struct ledger_entry, link)->end = end;
}

void ledger_open(struct ledger *ledger, struct ledger_entry *entry, int64_t offset)
{
    entry->end = offset + 1;
    list_push_back(&ledger->open, &entry->link);
    ledger->open_count++;
}

void ledger_finish(struct ledger *ledger, struct ledger_entry *entry)
{
    extend(ledger, entry->link.prev, entry->end);
    list_remove(&entry->link);
    ledger->open_count--;
}

void ledger_skip_to(struct ledger *ledger, int64_t end)
{
    extend(ledger, ledger->open.prev, end);
}
