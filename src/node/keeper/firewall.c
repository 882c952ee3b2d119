#include "node/keeper/firewall.h"

#include <nftables/libnftables.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#include <linux/netfilter_ipv4/ip_tables.h>

/* With `listing`, appends what the commands print, as JSON. */
static bool run(const char *commands, struct buf *listing, struct err *err)
{
    struct nft_ctx *nft = nft_ctx_new(NFT_CTX_DEFAULT);
    if (!nft)
        return err_set(err, ERR_SYSTEM, "cannot use nftables");
    nft_ctx_buffer_output(nft);
    nft_ctx_buffer_error(nft);
    if (listing)
        nft_ctx_output_set_flags(nft, NFT_CTX_OUTPUT_JSON | NFT_CTX_OUTPUT_TERSE);
    bool ok = nft_run_cmd_from_buffer(nft, commands) == 0;
    if (!ok) {
        struct slice message = slice_of(nft_ctx_get_error_buffer(nft));
        struct slice first_line = slice_cut(&message, '\n');
        err_set(err, ERR_SYSTEM,
                "nftables refused knap's rules (%.*s): the kernel needs nf_tables, nft_ct, "
                "nft_masq, nft_nat and nft_reject_ipv4",
                SLICE_ARG(first_line));
    } else if (listing) {
        buf_add_text(listing, nft_ctx_get_output_buffer(nft));
    }
    nft_ctx_free(nft);
    return ok;
}

static struct address_text bridge_ip(const struct bridge *bridge)
{
    union address address = address_from_host_order(bridge->ip);
    return address_format_ip(&address);
}

static void add_input(struct buf *rules, const struct bridge *bridge)
{
    buf_printf(rules,
               "chain input { type filter hook input priority filter;\n"
               "  ip daddr != %s accept\n"
               "  ct state established,related accept\n"
               "  iif lo accept\n"
               "  iif != %d drop\n"
               "  ct status dnat ct original ip daddr %s accept\n",
               bridge_ip(bridge).text, bridge->index, subnet_format(bridge->services).text);
    for (int i = 0; i < BRIDGE_SERVICES; i++)
        buf_printf(rules, "  %s dport %u accept\n", bridge->sockets[i].protocol,
                   bridge->sockets[i].bound_port);
    buf_add_text(rules, "  icmp type echo-request accept\n"
                        "  meta l4proto tcp reject with tcp reset\n"
                        "  reject\n"
                        "}\n");
}

static void add_forward(struct buf *rules, const struct bridge *bridge)
{
    struct address_text subnet = subnet_format(bridge->subnet);
    int link = bridge->index;
    buf_printf(rules,
               "chain forward { type filter hook forward priority filter;\n"
               "  iif %d ip saddr != %s drop\n"
               "  ip daddr %s meta l4proto tcp reject with tcp reset\n"
               "  iif %d tcp flags syn / syn,rst tcp option maxseg size set rt mtu\n"
               "  oif %d iif != %d ct state != { established, related } drop\n"
               "}\n"
               "chain postrouting { type nat hook postrouting priority srcnat;\n"
               "  ip saddr %s ip daddr != %s masquerade\n"
               "}\n",
               link, subnet.text, subnet_format(bridge->services).text, link, link, link,
               subnet.text, subnet.text);
}

static void add_redirects(struct buf *rules, const struct bridge *bridge, const char *hook)
{
    struct address_text ip = bridge_ip(bridge);
    buf_printf(rules,
               "chain %s { type nat hook %s priority -100;\n"
               "  meta l4proto tcp dnat to %s : ip daddr . tcp dport map @services\n",
               hook, hook, ip.text);
    for (int i = 0; i < BRIDGE_SERVICES; i++) {
        const struct bridge_socket *own = &bridge->sockets[i];
        if (own->bound_port != own->port)
            buf_printf(rules, "  ip daddr %s %s dport %u dnat to %s:%u\n", ip.text, own->protocol,
                       own->port, ip.text, own->bound_port);
    }
    buf_add_text(rules, "}\n");
}

bool firewall_install(const struct bridge *bridge, struct err *err)
{
    scoped(buf_fini) struct buf rules = {0};
    const char *name = bridge->name;
    buf_printf(&rules, "table ip %s\ndelete table ip %s\ntable ip %s {\n", name, name, name);
    buf_add_text(&rules, "map services { type ipv4_addr . inet_service : inet_service; }\n");
    add_input(&rules, bridge);
    add_forward(&rules, bridge);
    add_redirects(&rules, bridge, "prerouting");
    add_redirects(&rules, bridge, "output");
    buf_add_text(&rules, "}\n");
    return run(rules.data, NULL, err);
}

bool firewall_remove(const struct bridge *bridge, struct err *err)
{
    scoped(free_drop) char *commands =
        xasprintf("table ip %s\ndelete table ip %s\n", bridge->name, bridge->name);
    return run(commands, NULL, err);
}

bool firewall_redirect(const struct bridge *bridge, const struct firewall_redirect *redirects,
                       size_t count, struct err *err)
{
    scoped(buf_fini) struct buf commands = {0};
    buf_printf(&commands, "flush map ip %s services\n", bridge->name);
    for (size_t i = 0; i < count; i++)
        buf_printf(&commands, "add element ip %s services { %s . %u : %u }\n", bridge->name,
                   address_format_ip(&redirects[i].address).text,
                   address_port(&redirects[i].address), redirects[i].port);
    return run(commands.data, NULL, err);
}

bool firewall_expose_loopback(const struct bridge *bridge, uint16_t port, struct err *err)
{
    /* route_localnet would also let a neighbour address 127.0.0.1 outright; the guard stops that.
     */
    scoped(free_drop) char *rules =
        xasprintf("table ip knap {\n"
                  "chain guard_%u { type filter hook prerouting priority raw;\n"
                  "  iif != lo ip daddr 127.0.0.0/8 drop\n"
                  "}\n"
                  "chain port_%u { type nat hook prerouting priority dstnat;\n"
                  "  ip saddr %s tcp dport %u dnat to 127.0.0.1\n"
                  "}\n}\n",
                  port, port, bridge_ip(bridge).text, port);
    return run(rules, NULL, err) &&
           sysctl_write(SLICE("net.ipv4.conf.eth0.route_localnet"), SLICE("1"), err);
}

/* Other firewalls. A packet must pass every table, so knap's own cannot overrule them. */

static const struct hook {
    const char *name, *iptables_chain, *effect;
    int number;
} hooks[] = {
    {"forward", "FORWARD", "pods cannot reach the outside", NF_INET_FORWARD},
    {"input", "INPUT", "pods cannot resolve names or call other services", NF_INET_LOCAL_IN},
};

static void advise_iptables(struct buf *advice, const char *program, const struct hook *hook)
{
    const char *chain = hook->iptables_chain;
    buf_printf(advice,
               "%sthe policy of the %s chain %s is DROP, as Docker or ufw sets it, so %s: run `%s "
               "-I %s -i knap+ -j ACCEPT`",
               advice->len ? "; " : "", program, chain, hook->effect, program, chain);
    if (hook->number == NF_INET_FORWARD)
        buf_printf(advice, " and `%s -I %s -o knap+ -j ACCEPT`", program, chain);
}

static void advise_nft(struct buf *advice, const json_t *chain, const struct hook *hook)
{
    if (text_eq(obj_str(chain, "name"), hook->iptables_chain)) {
        advise_iptables(advice, "iptables", hook);
        return;
    }
    scoped(free_drop) char *place = xasprintf("%s %s %s", obj_str(chain, "family"),
                                              obj_str(chain, "table"), obj_str(chain, "name"));
    buf_printf(advice,
               "%sthe policy of the nftables chain %s is drop, so %s: run `nft insert rule %s "
               "iifname '\"knap*\"' accept`",
               advice->len ? "; " : "", place, hook->effect, place);
    if (hook->number == NF_INET_FORWARD)
        buf_printf(advice, " and `nft insert rule %s oifname '\"knap*\"' accept`", place);
}

static bool mentions_knap(const json_t *chain)
{
    scoped(free_drop) char *command = xasprintf("list chain %s %s %s", obj_str(chain, "family"),
                                                obj_str(chain, "table"), obj_str(chain, "name"));
    scoped(buf_fini) struct buf listing = {0};
    scoped(err_fini) struct err ignored = {0};
    return run(command, &listing, &ignored) && strstr(buf_slice(&listing).data, "\"knap");
}

static void inspect_nftables(struct buf *advice)
{
    scoped(buf_fini) struct buf listing = {0};
    scoped(err_fini) struct err ignored = {0};
    if (!run("list chains", &listing, &ignored))
        return;
    json_auto_t *parsed = obj_parse(buf_slice(&listing), &ignored);
    obj_each(item, obj_get(parsed, "nftables")) {
        const json_t *chain = obj_get(item, "chain");
        const char *family = obj_str(chain, "family");
        if (!text_eq(obj_str(chain, "policy"), "drop") ||
            !(text_eq(family, "ip") || text_eq(family, "inet")))
            continue;
        for (size_t i = 0; i < countof(hooks); i++)
            if (text_eq(obj_str(chain, "hook"), hooks[i].name) && !mentions_knap(chain))
                advise_nft(advice, chain, &hooks[i]);
    }
}

static bool legacy_chain_blocks(const struct ipt_getinfo *info, const char *entries, int hook)
{
    /* A built-in chain runs from its hook's entry to its underflow, which holds the policy. */
    const struct ipt_entry *entry = (const void *)(entries + info->hook_entry[hook]);
    const struct ipt_entry *policy = (const void *)(entries + info->underflow[hook]);
    for (; entry < policy; entry = (const void *)((const char *)entry + entry->next_offset))
        if (text_has_prefix(entry->ip.iniface, "knap"))
            return false;
    const struct xt_standard_target *target =
        (const void *)((const char *)policy + policy->target_offset);
    return target->verdict == -NF_DROP - 1;
}

static void inspect_legacy_iptables(struct buf *advice)
{
    /* Asking for a table that is not there would load it. */
    scoped(buf_fini) struct buf tables = {0};
    scoped(err_fini) struct err ignored = {0};
    if (!file_read(AT_FDCWD, "/proc/net/ip_tables_names", 4096, &tables, &ignored) ||
        !strstr(buf_slice(&tables).data, "filter"))
        return;
    scoped(fd_drop) int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
    struct ipt_getinfo info = {.name = "filter"};
    socklen_t size = sizeof info;
    if (getsockopt(fd, IPPROTO_IP, IPT_SO_GET_INFO, &info, &size) < 0)
        return;
    size = sizeof(struct ipt_get_entries) + info.size;
    scoped(free_drop) struct ipt_get_entries *table = xcalloc(1, size);
    memcpy(table->name, info.name, sizeof table->name);
    table->size = info.size;
    if (getsockopt(fd, IPPROTO_IP, IPT_SO_GET_ENTRIES, table, &size) < 0)
        return;
    for (size_t i = 0; i < countof(hooks); i++)
        if (legacy_chain_blocks(&info, (const char *)table->entrytable, hooks[i].number))
            advise_iptables(advice, "iptables-legacy", &hooks[i]);
}

char *firewall_find_obstacle(void)
{
    scoped(buf_fini) struct buf advice = {0};
    inspect_nftables(&advice);
    inspect_legacy_iptables(&advice);
    return advice.len ? buf_take(&advice) : NULL;
}
