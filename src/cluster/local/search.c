#include "cluster/local/search.h"

#include "api/object.h"
#include "api/selector.h"
#include "base/alloc.h"
#include "base/text.h"

enum {
    BATCH_MIN = 16, /* fewer reads gain less from a batch than it costs */
};

/* The rest of the first term that starts with these three parts, or NULL. */
static const char *find_term(struct slice terms, const char *prefix, const char *middle,
                             const char *suffix)
{
    size_t prefix_len = strlen(prefix), middle_len = strlen(middle), suffix_len = strlen(suffix);
    for (const char *term; (term = record_next_term(&terms));)
        if (strncmp(term, prefix, prefix_len) == 0 &&
            strncmp(term + prefix_len, middle, middle_len) == 0 &&
            strncmp(term + prefix_len + middle_len, suffix, suffix_len) == 0)
            return term + prefix_len + middle_len + suffix_len;
    return NULL;
}

static const char *find_label(const void *terms, const char *key)
{
    return find_term(*(const struct slice *)terms, TERM_LABEL, key, "=");
}

static bool has_owner(struct slice terms, const char *uid)
{
    for (const char *term; (term = record_next_term(&terms));)
        if (text_has_prefix(term, TERM_OWNER) && text_eq(term + strlen(TERM_OWNER), uid))
            return true;
    return false;
}

static void add_term(struct buf *out, const char *prefix, const char *rest)
{
    buf_add_text(out, prefix);
    buf_add(out, rest, strlen(rest) + 1);
}

void search_terms(struct buf *out, const json_t *object)
{
    if (*obj_namespace(object))
        add_term(out, TERM_NAMESPACE, obj_namespace(object));
    if (obj_deleting(object))
        add_term(out, TERM_DELETING, "");

    scoped(map_fini) struct map seen = {0};
    const json_t *owners = obj_get(object, "metadata.ownerReferences");
    obj_each(owner, owners) {
        const char *uid = obj_str(owner, "uid") ?: "";
        if (!map_get(&seen, uid))
            add_term(out, TERM_OWNER, uid);
        if (json_array_size(owners) > 1)
            map_put(&seen, uid, owner);
    }
    const json_t *labels = obj_labels(object);
    obj_each_key(key, labels) {
        buf_add_text(out, TERM_LABEL);
        buf_add_text(out, key);
        add_term(out, "=", json_string_value(json_object_get(labels, key)) ?: "");
    }
}

const struct index_term *search_term(const struct local *local, const char *prefix,
                                     const char *value)
{
    scoped(free_drop) char *text = xasprintf("%s%s", prefix, value);
    return map_get(&local->store->index.terms, text);
}

const struct index_entry *search_entry(const struct local *local, enum kind_id kind, const char *ns,
                                       const char *name)
{
    scoped(free_drop) char *key = cluster_key(kind, ns, name);
    return store_find(local->store, kind, key);
}

bool search_is_deleting(const struct index_entry *entry)
{
    for (size_t i = 0; entry && i < entry->link_count; i++)
        if (text_eq(index_entry_term(entry, i), TERM_DELETING))
            return true;
    return false;
}

json_t *search_read(struct local *local, const struct index_entry *entry)
{
    if (!entry)
        return NULL;
    scoped(record_drop) struct record *record = store_read(local->store, entry);
    return cluster_parse(record->bytes);
}

static const char *wanted_namespace(const struct cluster_query *query)
{
    return kind_get(query->kind)->namespaced && !text_empty(query->ns) ? query->ns : NULL;
}

static const char *wanted_name(const struct cluster_query *query)
{
    if (query->name || !query->fields)
        return query->name;
    return selector_required(query->fields, "metadata.name");
}

static bool key_matches(const struct cluster_query *query, const char *key)
{
    const char *ns = wanted_namespace(query), *name = wanted_name(query);
    return (!ns || slice_eq((struct slice){key, strcspn(key, "/")}, slice_of(ns))) &&
           (!name || text_eq(cluster_key_name(key), name));
}

static bool terms_match(const struct cluster_query *query, struct slice terms)
{
    if (query->label) {
        const char *value = find_label(&terms, query->label);
        if (!value || !text_eq(value, query->value))
            return false;
    }
    return (!query->owner_uid || has_owner(terms, query->owner_uid)) &&
           (!query->labels || selector_matches_with(query->labels, find_label, &terms));
}

static bool has_fields(const struct cluster_query *query)
{
    return query->fields && !selector_empty(query->fields);
}

static bool fields_match(const struct cluster_query *query, const struct record *record)
{
    if (!has_fields(query))
        return true;
    json_auto_t *object = cluster_parse(record->bytes);
    return selector_matches_object(query->fields, object);
}

bool search_matches(const struct cluster_query *query, const char *key, const struct record *record)
{
    return key_matches(query, key) && terms_match(query, record->terms) &&
           fields_match(query, record);
}

struct candidates {
    const struct cluster_query *query;
    bool unsifted; /* the index lacks the labels, so only the records can tell */
    const struct index_entry **entries;
    size_t count, capacity;
    struct buf terms; /* scratch */
};

static void candidates_fini(struct candidates *found)
{
    free(found->entries);
    buf_fini(&found->terms);
}

/* Applies every part of the query that the index can answer. */
static void consider(struct candidates *found, const struct index_entry *entry)
{
    const struct cluster_query *query = found->query;
    if (!entry || entry->kind != query->kind || !key_matches(query, entry->key) ||
        (query->after && strcmp(entry->key, query->after) <= 0))
        return;
    if (!found->unsifted && (query->label || query->owner_uid || query->labels)) {
        buf_truncate(&found->terms, 0);
        for (size_t i = 0; i < entry->link_count; i++) {
            const char *term = index_entry_term(entry, i);
            buf_add(&found->terms, term, strlen(term) + 1);
        }
        if (!terms_match(query, buf_slice(&found->terms)))
            return;
    }
    if (found->count == found->capacity) {
        found->capacity = 2 * found->capacity + 16;
        found->entries = xreallocarray(found->entries, found->capacity, sizeof *found->entries);
    }
    found->entries[found->count++] = entry;
}

/* The term that narrows the query most. False if it has none; *term is NULL if nothing has it. */
static bool choose_term(const struct local *local, const struct cluster_query *query,
                        const struct index_term **term)
{
    if (query->owner_uid) {
        *term = search_term(local, TERM_OWNER, query->owner_uid);
    } else if (query->label) {
        scoped(free_drop) char *pair = xasprintf("%s=%s", query->label, query->value ?: "");
        *term = search_term(local, TERM_LABEL, pair);
    } else if (wanted_namespace(query)) {
        *term = search_term(local, TERM_NAMESPACE, query->ns);
    } else {
        return false;
    }
    return true;
}

static void gather(const struct local *local, struct candidates *found)
{
    const struct cluster_query *query = found->query;
    const struct map *all = &local->store->index.kinds[query->kind];
    const struct index_term *term = NULL;
    if (wanted_name(query) && (wanted_namespace(query) || !kind_get(query->kind)->namespaced)) {
        consider(found, search_entry(local, query->kind, query->ns, wanted_name(query)));
    } else if (choose_term(local, query, &term) && (!term || term->count < all->count)) {
        for (size_t i = 0; term && i < term->count; i++)
            consider(found, term->entries[i]);
    } else {
        map_foreach(slot, all)
            consider(found, slot->value);
    }
}

static int compare_keys(const void *a, const void *b)
{
    const struct index_entry *const *x = a, *const *y = b;
    return strcmp((*x)->key, (*y)->key);
}

void search_scan(struct cluster *cluster, const struct cluster_query *query, bool with_bytes,
                 cluster_visit_fn *visit, void *arg)
{
    struct local *local = local_of(cluster);
    if (query->label)
        store_index_whole(local->store, query->kind);
    scoped(candidates_fini) struct candidates found = {
        .query = query,
        .unsifted = query->labels && !selector_empty(query->labels) &&
                    !local->store->index.whole[query->kind],
    };
    gather(local, &found);
    if (found.count > 1)
        qsort(found.entries, found.count, sizeof *found.entries, compare_keys);

    bool batch = found.count >= BATCH_MIN;
    if (batch)
        store_begin_reads(local->store);
    for (size_t i = 0; i < found.count; i++) {
        const struct index_entry *entry = found.entries[i];
        scoped(record_drop) struct record *record =
            with_bytes || found.unsifted || has_fields(query) ? store_read(local->store, entry)
                                                              : NULL;
        if (record && ((found.unsifted && !terms_match(query, record->terms)) ||
                       !fields_match(query, record)))
            continue;
        scoped(free_drop) char *ns = cluster_key_namespace(entry->key);
        struct cluster_item item = {ns, cluster_key_name(entry->key), entry->key,
                                    with_bytes && record ? record->bytes : SLICE("")};
        if (!visit(arg, &item))
            break;
    }
    if (batch)
        store_end_reads(local->store);
}
