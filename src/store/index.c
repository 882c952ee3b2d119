#include "store/index.h"

#include <assert.h>
#include <stdio.h>

#include "base/alloc.h"
#include "store/record.h"

/* Packed, because there are several for every object. */
struct index_link {
    struct index_term *term;
    uint32_t position; /* of the entry in term->entries */
} __attribute__((packed));

void index_init(struct index *index, size_t kind_count)
{
    *index = (struct index){
        .kinds = xcalloc(kind_count, sizeof *index->kinds),
        .whole = xcalloc(kind_count, sizeof *index->whole),
        .kind_count = kind_count,
    };
}

static void entry_free(void *arg)
{
    struct index_entry *entry = arg;
    free(entry->links);
    free(entry);
}

static void term_free(void *arg)
{
    struct index_term *term = arg;
    free(term->entries);
    free(term);
}

void index_fini(struct index *index)
{
    for (size_t kind = 0; kind < index->kind_count; kind++)
        map_clear(&index->kinds[kind], entry_free);
    map_clear(&index->terms, term_free);
    free(index->whole);
    free(index->kinds);
}

struct index_entry *index_add(struct index *index, unsigned kind, const char *key, const char *uid)
{
    assert(kind < index->kind_count);
    struct index_entry *entry = xcalloc(1, sizeof *entry);
    entry->kind = kind;
    entry->key = map_put(&index->kinds[kind], key, entry);
    snprintf(entry->uid, sizeof entry->uid, "%s", uid);
    return entry;
}

static struct index_link link_term(struct index *index, struct index_entry *entry, const char *text)
{
    struct index_term *term = map_get(&index->terms, text);
    if (!term) {
        term = xcalloc(1, sizeof *term);
        term->text = map_put(&index->terms, text, term);
    }
    if (term->count == term->capacity) {
        term->capacity += term->capacity / 2 + 3;
        term->entries = xreallocarray(term->entries, term->capacity, sizeof *term->entries);
    }
    term->entries[term->count] = entry;
    return (struct index_link){term, term->count++};
}

/* The term's last entry moves into the gap. */
static void unlink_term(struct index *index, struct index_link link)
{
    struct index_term *term = link.term;
    if (--term->count == 0) {
        term_free(map_remove(&index->terms, term->text));
        return;
    }
    struct index_entry *moved = term->entries[term->count];
    term->entries[link.position] = moved;
    for (size_t i = 0; i < moved->link_count; i++)
        if (moved->links[i].term == term)
            moved->links[i].position = link.position;
}

static bool has_exactly(const struct index_entry *entry, struct slice terms)
{
    for (size_t i = 0; i < entry->link_count; i++) {
        const char *text = record_next_term(&terms);
        if (!text || strcmp(text, index_entry_term(entry, i)) != 0)
            return false;
    }
    return terms.len == 0;
}

void index_set_terms(struct index *index, struct index_entry *entry, struct slice terms)
{
    if (has_exactly(entry, terms))
        return;
    while (entry->link_count)
        unlink_term(index, entry->links[--entry->link_count]);
    free(take(entry->links));

    size_t count = 0;
    for (struct slice rest = terms; record_next_term(&rest);)
        count++;
    if (count)
        entry->links = xcalloc(count, sizeof *entry->links);
    while (entry->link_count < count)
        entry->links[entry->link_count++] = link_term(index, entry, record_next_term(&terms));
}

void index_remove(struct index *index, struct index_entry *entry)
{
    index_set_terms(index, entry, SLICE(""));
    entry_free(map_remove(&index->kinds[entry->kind], entry->key));
}

const char *index_entry_term(const struct index_entry *entry, size_t i)
{
    return entry->links[i].term->text;
}
