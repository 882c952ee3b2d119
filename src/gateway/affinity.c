#include "gateway/affinity.h"

#include <inttypes.h>

#include "base/encode.h"
#include "base/hash.h"
#include "gateway/queue.h"

#define MARK ".knap-"
#define TAG_FORMAT "%016" PRIx64

enum {
    TAG_DIGITS = 16, /* the hash of the queue's name, then that of the pod's */
    SUFFIX_SIZE = sizeof MARK - 1 + TAG_DIGITS,
};

static uint32_t id_of(const struct queue *queue)
{
    return hash_name(slice_of(queue_name(queue)));
}

static bool parse_tag(struct slice text, uint64_t *tag)
{
    if (text.len != TAG_DIGITS)
        return false;
    *tag = 0;
    for (size_t i = 0; i < text.len; i++) {
        int digit = hex_digit(text.data[i]);
        if (digit < 0)
            return false;
        *tag = *tag << 4 | (unsigned)digit;
    }
    return true;
}

/* Cuts the tag off the end of *id, if it has one. */
static bool cut_tag(struct slice *id, uint64_t *tag)
{
    if (id->len <= SUFFIX_SIZE)
        return false;
    struct slice suffix = slice_skip(*id, id->len - SUFFIX_SIZE);
    if (!slice_has_prefix(suffix, SLICE(MARK)) || !parse_tag(slice_skip(suffix, strlen(MARK)), tag))
        return false;
    id->len -= SUFFIX_SIZE;
    return true;
}

/* HTTP/2 may split the cookies over several fields. */
static bool find_cookie(struct http_fields fields, const char *name, uint64_t *tag)
{
    for (size_t i = 0; name && i < fields.count; i++) {
        if (!slice_eq_nocase(fields.items[i].name, SLICE("Cookie")))
            continue;
        for (struct slice rest = fields.items[i].value; rest.len;) {
            struct slice pair = slice_trim(slice_cut(&rest, ';'));
            if (slice_eq(slice_cut(&pair, '='), slice_of(name)) && parse_tag(pair, tag))
                return true;
        }
    }
    return false;
}

static struct slice session_id(const struct policy *policy, struct http_fields fields)
{
    return policy->affinity_header ? http_fields_get(fields, slice_of(policy->affinity_header))
                                   : SLICE("");
}

static void pin(struct route *route, uint64_t tag)
{
    for (size_t i = 0; i < route->path->split_count; i++) {
        if (id_of(route->path->splits[i].queue) == tag >> 32) {
            route_take_split(route, &route->path->splits[i]);
            route->wish = (struct pod_wish){POD_WISH_PINNED, (uint32_t)tag};
            return;
        }
    }
}

void affinity_choose(struct route *route, const struct http_head *request)
{
    const struct policy *policy = route_policy_of(route);
    struct slice id = session_id(policy, request->fields);
    uint64_t tag;
    if (cut_tag(&id, &tag) ||
        (!id.len && find_cookie(request->fields, policy->affinity_cookie, &tag))) {
        pin(route, tag);
    } else if (id.len) {
        uint32_t hash = hash_name(id);
        route_take_split(route, ingress_split_at(route->path, hash % route->path->total_weight));
        route->wish = (struct pod_wish){POD_WISH_HASHED, hash};
    }
}

void affinity_untag(struct forward *forward, const struct route *route)
{
    struct slice name = slice_of(route_policy_of(route)->affinity_header);
    uint64_t tag;
    for (size_t i = 0; i < forward->count; i++)
        if (slice_eq_nocase(forward->fields[i].name, name))
            cut_tag(&forward->fields[i].value, &tag);
}

struct http_fields affinity_tag(struct forward *forward, const struct route *route, uint32_t pod_id,
                                const struct http_head *request, struct http_fields response,
                                bool secure)
{
    const struct policy *policy = route_policy_of(route);
    const uint64_t tag = (uint64_t)id_of(route->queue) << 32 | pod_id;
    struct buf *tagged = &forward->chain, *cookie = &forward->forwarded;
    forward_reset(forward);

    /* An id that the app only echoes is the client's, and stays as it is. */
    struct slice id = session_id(policy, response);
    if (id.len && !slice_eq(id, session_id(policy, request->fields)))
        buf_printf(tagged, "%.*s" MARK TAG_FORMAT, SLICE_ARG(id), tag);
    for (size_t i = 0; i < response.count; i++) {
        struct http_field field = response.items[i];
        bool is_id = tagged->len && field.value.data == id.data && field.value.len;
        forward_add(forward, field.name, is_id ? buf_slice(tagged) : field.value);
    }

    uint64_t known;
    if (policy->affinity_cookie &&
        !(find_cookie(request->fields, policy->affinity_cookie, &known) && known == tag)) {
        buf_printf(cookie, "%s=" TAG_FORMAT "; Path=/; HttpOnly; SameSite=Lax%s",
                   policy->affinity_cookie, tag, secure ? "; Secure" : "");
        forward_add(forward, SLICE("Set-Cookie"), buf_slice(cookie));
    }
    return (struct http_fields){forward->fields, forward->count};
}
