#include "base/networks.h"

#include "base/alloc.h"
#include "base/slice.h"

#define SEPARATORS ", \t\r\n"

/* IPv4 is kept in its mapped form (RFC 4291, section 2.5.5.2). */
struct network {
    struct in6_addr base;
    unsigned bits;
};

static struct in6_addr widen(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(mapped.s6_addr + 12, &address->v4.sin_addr, 4);
    return mapped;
}

static bool parse_one(struct slice text, struct network *network, struct err *err)
{
    struct slice length = text;
    scoped(free_drop) char *ip = slice_dup(slice_cut(&length, '/'));
    union address address;
    if (!address_from_ip(ip, 0, &address))
        return err_set(err, ERR_INVALID,
                       "\"%.*s\" is not an IP address or a block such as 10.0.0.0/8",
                       SLICE_ARG(text));
    unsigned width = address.any.sa_family == AF_INET ? 32 : 128;
    uint64_t bits = width;
    if (strlen(ip) < text.len && !slice_to_u64(length, width, &bits))
        return err_set(err, ERR_INVALID, "the prefix length of \"%.*s\" must be from 0 to %u",
                       SLICE_ARG(text), width);
    *network = (struct network){widen(&address), 128 - width + bits};
    return true;
}

bool networks_parse(const char *text, struct networks *networks, struct err *err)
{
    struct networks parsed = {0};
    for (const char *at = text ?: ""; *(at += strspn(at, SEPARATORS));) {
        struct slice item = {at, strcspn(at, SEPARATORS)};
        parsed.items = xreallocarray(parsed.items, parsed.count + 1, sizeof *parsed.items);
        if (!parse_one(item, &parsed.items[parsed.count++], err)) {
            networks_fini(&parsed);
            return false;
        }
        at += item.len;
    }
    *networks = parsed;
    return true;
}

void networks_fini(struct networks *networks)
{
    free(networks->items);
    *networks = (struct networks){0};
}

static bool network_has(const struct network *network, const struct in6_addr *ip)
{
    unsigned whole = network->bits / 8, rest = network->bits % 8;
    return memcmp(ip, &network->base, whole) == 0 &&
           (!rest || (ip->s6_addr[whole] ^ network->base.s6_addr[whole]) >> (8 - rest) == 0);
}

bool networks_have(const struct networks *networks, const union address *address)
{
    struct in6_addr ip = widen(address);
    for (size_t i = 0; i < networks->count; i++)
        if (network_has(&networks->items[i], &ip))
            return true;
    return false;
}
