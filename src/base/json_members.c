#include "base/json_members.h"

#include "base/alloc.h"

static int compare_keys(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return memcmp(a->key.data, b->key.data, MIN(a->key.len, b->key.len))
               ?: (a->key.len > b->key.len) - (a->key.len < b->key.len);
}

void members_init(struct members *members, const json_t *object)
{
    size_t size = json_object_size(object), count = 0;
    struct member *items =
        size <= countof(members->few) ? members->few : xcalloc(size, sizeof *items);
    bool sorted = true;
    for (void *at = json_object_iter((json_t *)object); at;
         at = json_object_iter_next((json_t *)object, at), count++) {
        items[count] = (struct member){{json_object_iter_key(at), json_object_iter_key_len(at)},
                                       json_object_iter_value(at)};
        sorted = sorted && (count == 0 || compare_keys(&items[count - 1], &items[count]) < 0);
    }
    if (!sorted)
        qsort(items, count, sizeof *items, compare_keys);
    members->items = items;
    members->count = count;
}

void members_fini(struct members *members)
{
    if (members->items != members->few)
        free(members->items);
}
