/* Separate chaining over a power-of-two table. The hash folds 128-bit products of the key's words
 * with secrets that are drawn at start-up. */
#include "base/map.h"

#include "base/alloc.h"
#include "base/random.h"

static uint64_t secrets[3];

__attribute__((constructor)) static void draw_secrets(void)
{
    random_bytes(secrets, sizeof secrets);
}

static uint64_t fold(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint32_t hash_of(struct slice key)
{
    uint64_t hash = secrets[0] ^ key.len, words[2];
    for (; key.len > sizeof words; key = slice_skip(key, sizeof words)) {
        memcpy(words, key.data, sizeof words);
        hash = fold(words[0] ^ secrets[1], words[1] ^ hash);
    }
    words[0] = words[1] = 0;
    if (key.len)
        memcpy(words, key.data, key.len);
    return (uint32_t)fold(fold(words[0] ^ secrets[1], words[1] ^ hash), secrets[2]);
}

/* The link that points to the key's entry, or the NULL link that ends its chain. */
static struct map_entry **find(const struct map *map, struct slice key, uint32_t hash)
{
    struct map_entry **link = &map->buckets[hash & (map->bucket_count - 1)];
    while (*link && ((*link)->hash != hash ||
                     !slice_eq(key, (struct slice){(*link)->key, (*link)->key_len})))
        link = &(*link)->next;
    return link;
}

static void grow(struct map *map)
{
    size_t count = MAX(map->bucket_count * 2, 8);
    struct map_entry **buckets = xcalloc(count, sizeof *buckets);
    for (size_t i = 0; i < map->bucket_count; i++) {
        for (struct map_entry *entry = map->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = buckets[entry->hash & (count - 1)];
            buckets[entry->hash & (count - 1)] = entry;
        }
    }
    free(map->buckets);
    map->buckets = buckets;
    map->bucket_count = count;
}

void *map_get_slice(const struct map *map, struct slice key)
{
    struct map_entry *entry = map->count ? *find(map, key, hash_of(key)) : NULL;
    return entry ? entry->value : NULL;
}

void *map_get(const struct map *map, const char *key)
{
    return map_get_slice(map, slice_of(key));
}

const char *map_put(struct map *map, const char *key, void *value)
{
    if (map->count >= map->bucket_count)
        grow(map);
    struct slice text = slice_of(key);
    uint32_t hash = hash_of(text);
    struct map_entry **link = find(map, text, hash);
    if (!*link) {
        *link = xmalloc(sizeof **link + text.len + 1);
        **link = (struct map_entry){.hash = hash, .key_len = (uint32_t)text.len};
        memcpy((*link)->key, text.data, text.len + 1);
        map->count++;
    }
    (*link)->value = value;
    return (*link)->key;
}

void *map_remove(struct map *map, const char *key)
{
    if (map->count == 0)
        return NULL;
    struct slice text = slice_of(key);
    struct map_entry **link = find(map, text, hash_of(text)), *entry = *link;
    if (!entry)
        return NULL;
    void *value = entry->value;
    *link = entry->next;
    map->count--;
    free(entry);
    return value;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *entry)
{
    if (entry && entry->next)
        return entry->next;
    size_t start = entry ? (entry->hash & (map->bucket_count - 1)) + 1 : 0;
    for (size_t i = start; i < map->bucket_count; i++)
        if (map->buckets[i])
            return map->buckets[i];
    return NULL;
}

void map_clear(struct map *map, void (*free_value)(void *))
{
    struct map old = *map; /* free_value sees an empty map, should it look */
    *map = (struct map){0};
    map_foreach(entry, &old) {
        if (free_value)
            free_value(entry->value);
        free(entry);
    }
    free(old.buckets);
}

void map_fini(struct map *map)
{
    map_clear(map, NULL);
}
