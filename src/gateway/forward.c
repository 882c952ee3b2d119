#include "gateway/forward.h"

#include "base/alloc.h"
#include "gateway/fields.h"

void forward_reset(struct forward *forward)
{
    forward->count = 0;
    buf_truncate(&forward->chain, 0);
    buf_truncate(&forward->forwarded, 0);
}

void forward_add(struct forward *forward, struct slice name, struct slice value)
{
    if (forward->count == forward->capacity) {
        forward->capacity = forward->capacity * 2 + 16;
        forward->fields =
            xreallocarray(forward->fields, forward->capacity, sizeof *forward->fields);
    }
    forward->fields[forward->count++] = (struct http_field){name, value};
}

/* By hand, since inet_ntop goes through sprintf and would be the costliest step here. */
static void write_ipv4(struct buf *out, const uint8_t *bytes)
{
    char text[sizeof "255.255.255.255."], *end = text;
    for (int i = 0; i < 4; i++) {
        if (bytes[i] >= 100)
            *end++ = '0' + bytes[i] / 100;
        if (bytes[i] >= 10)
            *end++ = '0' + bytes[i] / 10 % 10;
        *end++ = '0' + bytes[i] % 10;
        *end++ = '.';
    }
    buf_add(out, text, end - text - 1);
}

static void write_ip(struct buf *out, const union address *address)
{
    if (address->any.sa_family == AF_INET)
        write_ipv4(out, (const uint8_t *)&address->v4.sin_addr);
    else if (IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        write_ipv4(out, address->v6.sin6_addr.s6_addr + 12);
    else
        buf_add_text(out, address_format_ip(address).text);
}

/* RFC 7239, section 4. The value may be the client's, and must not become further parameters. */
static void write_value(struct buf *out, struct slice value, bool brackets)
{
    if (http_is_token(value)) {
        buf_add_slice(out, value);
        return;
    }
    buf_add_text(out, brackets ? "\"[" : "\"");
    char *start = buf_reserve(out, 2 * value.len), *end = start;
    for (size_t i = 0; i < value.len; i++) {
        if (value.data[i] == '"' || value.data[i] == '\\')
            *end++ = '\\';
        *end++ = value.data[i];
    }
    buf_commit(out, end - start);
    buf_add_text(out, brackets ? "]\"" : "\"");
}

static void write_next_node(struct buf *out, struct slice *chain)
{
    struct slice node = slice_trim(slice_cut(chain, ','));
    bool bare_ipv6 = node.len && node.data[0] != '[' &&
                     memchr(node.data, ':', node.len) != memrchr(node.data, ':', node.len);
    buf_add_slice(out, SLICE("for="));
    write_value(out, node, bare_ipv6);
}

static struct slice make_forwarded(struct buf *out, struct slice chain, struct slice host,
                                   struct slice proto)
{
    write_next_node(out, &chain);
    buf_add_slice(out, SLICE(";host="));
    write_value(out, host, false);
    buf_add_slice(out, SLICE(";proto="));
    write_value(out, proto, false);
    while (chain.len) {
        buf_add_slice(out, SLICE(", "));
        write_next_node(out, &chain);
    }
    return buf_slice(out);
}

/* Whether a step of the route from `step` on sets this field. */
static bool is_replaced(const struct route *route, size_t step, struct slice name)
{
    for (; step < ROUTE_STEPS; step++)
        if (route->added[step].count && http_fields_get(route->added[step], name).data)
            return true;
    return false;
}

/* `seen` gains the first value of each role. */
static void pass_on(struct forward *forward, struct slice *seen, enum field_role role,
                    struct http_field field)
{
    if (role == FIELD_FORWARDED_FOR) {
        if (field.value.len) {
            buf_add_slice(&forward->chain, field.value);
            buf_add_slice(&forward->chain, SLICE(", "));
        }
    } else if (field.value.len || role == FIELD_OTHER || role >= FIELD_FORWARDED_OTHER) {
        forward_add(forward, field.name, field.value);
        if (!seen[role].len)
            seen[role] = field.value;
    }
}

static void add_if_absent(struct forward *forward, struct slice *seen, enum field_role role,
                          struct slice value)
{
    if (seen[role].len)
        return;
    seen[role] = value;
    forward_add(forward, field_names[role], value);
}

static void add_own(struct forward *forward, struct slice *seen, struct slice authority,
                    const union address *peer, bool secure)
{
    write_ip(&forward->chain, peer);
    struct slice chain = buf_slice(&forward->chain);
    forward_add(forward, field_names[FIELD_FORWARDED_FOR], chain);
    add_if_absent(forward, seen, FIELD_FORWARDED_HOST, authority);
    add_if_absent(forward, seen, FIELD_FORWARDED_PROTO, secure ? SLICE("https") : SLICE("http"));
    add_if_absent(forward, seen, FIELD_PROXY_REQUEST, SLICE("activator"));
    if (!seen[FIELD_FORWARDED].len)
        forward_add(forward, field_names[FIELD_FORWARDED],
                    make_forwarded(&forward->forwarded, chain, seen[FIELD_FORWARDED_HOST],
                                   seen[FIELD_FORWARDED_PROTO]));
}

struct http_head forward_head(struct forward *forward, const struct http_head *request,
                              const struct route *route, const union address *peer, bool secure)
{
    struct slice seen[FIELD_ROLE_COUNT] = {0};
    forward_reset(forward);

    for (size_t i = 0; i < request->fields.count; i++) {
        struct http_field field = request->fields.items[i];
        enum field_role role = field_role(field.name);
        if (role < FIELD_INTERNAL && (route->trusted || !field_is_forwarding(role)) &&
            !is_replaced(route, 0, field.name))
            pass_on(forward, seen, role, field);
    }
    for (size_t step = 0; step < ROUTE_STEPS; step++) {
        for (size_t i = 0; i < route->added[step].count; i++) {
            struct http_field field = route->added[step].items[i];
            if (!is_replaced(route, step + 1, field.name))
                pass_on(forward, seen, field_role(field.name), field);
        }
    }
    add_own(forward, seen, request->authority, peer, secure);

    struct http_head head = *request;
    head.fields = (struct http_fields){forward->fields, forward->count};
    if (route->authority.len)
        head.authority = route->authority;
    return head;
}

void forward_fini(struct forward *forward)
{
    free(forward->fields);
    buf_fini(&forward->chain);
    buf_fini(&forward->forwarded);
    buf_fini(&forward->note);
}
