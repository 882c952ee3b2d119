/* map.h: a hash map from strings to pointers. Start from {0}. It copies keys and borrows values.
 * The hash is keyed per process, so chosen keys cannot make it slow. Any number of threads may
 * read a map that nobody changes. */
#pragma once

#include "base/slice.h"

struct map_entry {
    struct map_entry *next;
    void *value;
    uint32_t hash, key_len;
    char key[]; /* NUL-terminated; keeps its address while it is in the map */
};

struct map {
    struct map_entry **buckets;
    size_t bucket_count, count;
};

void *map_get(const struct map *map, const char *key);
void *map_get_slice(const struct map *map, struct slice key);

/* Adds or replaces, and returns the map's own copy of the key. */
const char *map_put(struct map *map, const char *key, void *value);

/* Returns the value that was there, or NULL. */
void *map_remove(struct map *map, const char *key);

/* The entry after `entry` in no set order, the first for NULL, and NULL at the end. */
struct map_entry *map_next(const struct map *map, const struct map_entry *entry);

/* Declares `entry` and visits each one. The body may remove `entry`, and change nothing else. */
#define map_foreach(entry, map)                                                   \
    for (struct map_entry * (entry) = map_next(map, NULL), *entry##_next_ = NULL; \
         (entry) && (entry##_next_ = map_next(map, entry), true); (entry) = entry##_next_)

/* Calls free_value (may be NULL) on each value, and leaves an empty map. */
void map_clear(struct map *map, void (*free_value)(void *));
/* For scoped(): map_clear without freeing values. */
void map_fini(struct map *map);
