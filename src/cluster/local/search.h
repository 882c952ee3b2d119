/* search.h: what objects are indexed by, and queries answered from that index. */
#pragma once

#include "base/buf.h"
#include "cluster/local/state.h"

/* Index terms are these prefixes and a value. */
#define TERM_NAMESPACE "ns:"
#define TERM_LABEL STORE_LAZY_TERM /* key=value */
#define TERM_OWNER "owner:"        /* uid */
#define TERM_DELETING "deleting"

/* Appends the object's terms, as struct record holds them. */
void search_terms(struct buf *out, const json_t *object);

/* These give NULL if there is none. */
const struct index_term *search_term(const struct local *local, const char *prefix,
                                     const char *value);
const struct index_entry *search_entry(const struct local *local, enum kind_id kind, const char *ns,
                                       const char *name);

/* Both take NULL. */
bool search_is_deleting(const struct index_entry *entry);
json_t *search_read(struct local *local, const struct index_entry *entry);

/* Whether one version of the object with this key meets the query. */
bool search_matches(const struct cluster_query *query, const char *key,
                    const struct record *record);

/* For struct cluster_ops. */
void search_scan(struct cluster *cluster, const struct cluster_query *query, bool with_bytes,
                 cluster_visit_fn *visit, void *arg);
