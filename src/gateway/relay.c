#include "gateway/relay.h"

#include "base/alloc.h"
#include "gateway/fields.h"
#include "http/pool.h"

enum {
    POOLS_MAX = 64,
    CONNECT_TIMEOUT_MS = 2000,
};

struct owner_pool {
    struct list link; /* the latest used comes first */
    union address address;
    bool h2c;
    struct http_pool *pool;
};

static void owner_pool_free(struct owner_pool *entry)
{
    list_remove(&entry->link);
    http_pool_free(entry->pool);
    free(entry);
}

void relay_fini(struct relay *relay)
{
    list_foreach(entry, &relay->pools, struct owner_pool, link)
        owner_pool_free(entry);
}

void relay_forget(struct relay *relay, const union address *owner)
{
    list_foreach(entry, &relay->pools, struct owner_pool, link)
        if (address_eq(&entry->address, owner))
            owner_pool_free(entry);
}

/* In the app's own version of HTTP, so that the hop changes nothing that the app can see. */
struct http_pool *relay_pool(struct relay *relay, struct http_loop *http,
                             const union address *owner, bool h2c)
{
    size_t count = 0;
    list_foreach(entry, &relay->pools, struct owner_pool, link) {
        if (entry->h2c == h2c && address_eq(&entry->address, owner)) {
            list_remove(&entry->link);
            list_push_front(&relay->pools, &entry->link);
            return entry->pool;
        }
        if (++count == POOLS_MAX)
            owner_pool_free(entry);
    }
    const struct http_pool_options options = {
        .address = *owner,
        .protocol = h2c ? HTTP_PROTOCOL_2 : HTTP_PROTOCOL_1,
        .tls = relay->tls,
        .connect_timeout_ms = CONNECT_TIMEOUT_MS,
    };
    struct owner_pool *entry = xmalloc(sizeof *entry);
    *entry =
        (struct owner_pool){.address = *owner, .h2c = h2c, .pool = http_pool_new(http, &options)};
    list_push_front(&relay->pools, &entry->link);
    return entry->pool;
}

static bool cut_number(struct slice *text, uint32_t max, uint32_t *number)
{
    uint64_t value;
    if (!slice_to_u64(slice_cut(text, ' '), max, &value))
        return false;
    *number = (uint32_t)value;
    return true;
}

bool relay_read_note(struct http_fields fields, struct slice *revision, struct relay_note *note)
{
    struct slice text = http_fields_get(fields, field_names[FIELD_RELAY]);
    uint32_t hops, wants_pod, kind, value;
    if (!text.len || !cut_number(&text, UINT8_MAX, &hops) || !hops ||
        !cut_number(&text, 1, &wants_pod) || !cut_number(&text, POD_WISH_HASHED, &kind) ||
        !cut_number(&text, UINT32_MAX, &value))
        return false;
    *revision = text;
    *note = (struct relay_note){hops, wants_pod, {kind, value}};
    return true;
}

bool relay_read_pod(struct http_fields fields, uint32_t *pod_id)
{
    struct slice text = http_fields_get(fields, field_names[FIELD_RELAY]);
    return text.len && cut_number(&text, UINT32_MAX, pod_id);
}

/* Copies towards the front, so in place if need be. */
struct http_fields relay_strip(struct forward *forward, struct http_fields fields)
{
    forward->count = 0;
    buf_truncate(&forward->note, 0);
    for (size_t i = 0; i < fields.count; i++)
        if (!slice_eq_nocase(fields.items[i].name, field_names[FIELD_RELAY]))
            forward_add(forward, fields.items[i].name, fields.items[i].value);
    return (struct http_fields){forward->fields, forward->count};
}

static struct http_fields with_note(struct forward *forward)
{
    forward_add(forward, field_names[FIELD_RELAY], buf_slice(&forward->note));
    return (struct http_fields){forward->fields, forward->count};
}

struct http_fields relay_add_note(struct forward *forward, struct http_fields fields,
                                  const char *revision, struct relay_note note)
{
    relay_strip(forward, fields);
    buf_printf(&forward->note, "%u %d %u %u %s", note.hops, note.wants_pod, note.wish.kind,
               note.wish.value, revision);
    return with_note(forward);
}

struct http_fields relay_add_pod(struct forward *forward, struct http_fields fields,
                                 uint32_t pod_id)
{
    relay_strip(forward, fields);
    buf_printf(&forward->note, "%u", pod_id);
    return with_note(forward);
}
