#include "node/keeper/netlink.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

enum {
    CREATE = NLM_F_CREATE | NLM_F_EXCL,
    REPLACE = NLM_F_CREATE | NLM_F_REPLACE,
};

int netlink_open(int family)
{
    return socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, family);
}

void *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
    memset(request, 0, sizeof *request);
    struct nlmsghdr *header = mnl_nlmsg_put_header(request->bytes);
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | flags;
    if ((flags & NLM_F_DUMP) != NLM_F_DUMP)
        header->nlmsg_flags |= NLM_F_ACK;
    return mnl_nlmsg_put_extra_header(header, size);
}

bool netlink_talk(int socket, struct netlink_request *request, mnl_cb_t each, void *arg)
{
    if (send(socket, request->bytes, request->header.nlmsg_len, 0) < 0)
        return false;
    _Alignas(struct nlmsghdr) char answer[16384];
    int verdict = MNL_CB_OK;
    while (verdict == MNL_CB_OK) {
        ssize_t size = TEMP_FAILURE_RETRY(recv(socket, answer, sizeof answer, 0));
        verdict = size < 0 ? MNL_CB_ERROR : mnl_cb_run(answer, size, 0, 0, each, arg);
    }
    return verdict == MNL_CB_STOP;
}

struct netlink_mac netlink_mac_of(uint32_t ip)
{
    return (struct netlink_mac){{0x02, 0x6b, ip >> 24, ip >> 16, ip >> 8, ip}};
}

static void put_mac(struct nlmsghdr *header, uint16_t type, uint32_t ip)
{
    struct netlink_mac mac = netlink_mac_of(ip);
    mnl_attr_put(header, type, sizeof mac.bytes, mac.bytes);
}

/* One queue each way: the default of one per CPU takes longer to make, and gains nothing. */
static void put_link(struct nlmsghdr *header, const char *name)
{
    mnl_attr_put_strz(header, IFLA_IFNAME, name);
    mnl_attr_put_u32(header, IFLA_NUM_TX_QUEUES, 1);
    mnl_attr_put_u32(header, IFLA_NUM_RX_QUEUES, 1);
}

bool netlink_add_bridge(int socket, const char *name, uint32_t ip, uint32_t group)
{
    struct netlink_request request;
    struct nlmsghdr *header = &request.header;
    netlink_begin(&request, RTM_NEWLINK, CREATE, sizeof(struct ifinfomsg));
    put_link(header, name);
    put_mac(header, IFLA_ADDRESS, ip);
    mnl_attr_put_u32(header, IFLA_GROUP, group);
    struct nlattr *info = mnl_attr_nest_start(header, IFLA_LINKINFO);
    mnl_attr_put_strz(header, IFLA_INFO_KIND, "bridge");
    struct nlattr *data = mnl_attr_nest_start(header, IFLA_INFO_DATA);
    mnl_attr_put_u32(header, IFLA_BR_FORWARD_DELAY, 0);
    mnl_attr_put_u8(header, IFLA_BR_MCAST_SNOOPING, 0);
    mnl_attr_nest_end(header, data);
    mnl_attr_nest_end(header, info);
    return netlink_talk(socket, &request, NULL, NULL);
}

bool netlink_add_veth(int socket, const char *name, int bridge, uint32_t group, int peer_netns,
                      uint32_t peer_ip)
{
    struct netlink_request request;
    struct nlmsghdr *header = &request.header;
    netlink_begin(&request, RTM_NEWLINK, CREATE, sizeof(struct ifinfomsg));
    put_link(header, name);
    mnl_attr_put_u32(header, IFLA_MASTER, bridge);
    mnl_attr_put_u32(header, IFLA_GROUP, group);
    struct nlattr *info = mnl_attr_nest_start(header, IFLA_LINKINFO);
    mnl_attr_put_strz(header, IFLA_INFO_KIND, "veth");
    struct nlattr *data = mnl_attr_nest_start(header, IFLA_INFO_DATA);
    struct nlattr *peer = mnl_attr_nest_start(header, VETH_INFO_PEER);
    mnl_nlmsg_put_extra_header(header, sizeof(struct ifinfomsg));
    put_link(header, "eth0");
    put_mac(header, IFLA_ADDRESS, peer_ip);
    mnl_attr_put_u32(header, IFLA_NET_NS_FD, peer_netns);
    mnl_attr_nest_end(header, peer);
    mnl_attr_nest_end(header, data);
    mnl_attr_nest_end(header, info);
    return netlink_talk(socket, &request, NULL, NULL);
}

bool netlink_delete_link(int socket, const char *name)
{
    struct netlink_request request;
    netlink_begin(&request, RTM_DELLINK, 0, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(&request.header, IFLA_IFNAME, name);
    return netlink_talk(socket, &request, NULL, NULL) || errno == ENODEV;
}

bool netlink_delete_group(int socket, uint32_t group)
{
    struct netlink_request request;
    netlink_begin(&request, RTM_DELLINK, 0, sizeof(struct ifinfomsg));
    mnl_attr_put_u32(&request.header, IFLA_GROUP, group);
    return netlink_talk(socket, &request, NULL, NULL) || errno == ENODEV;
}

static int note_index(const struct nlmsghdr *header, void *index)
{
    const struct ifinfomsg *link = mnl_nlmsg_get_payload(header);
    *(int *)index = link->ifi_index;
    return MNL_CB_OK;
}

int netlink_link_index(int socket, const char *name)
{
    struct netlink_request request;
    int index = 0;
    netlink_begin(&request, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
    mnl_attr_put_strz(&request.header, IFLA_IFNAME, name);
    mnl_attr_put_u32(&request.header, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    return netlink_talk(socket, &request, note_index, &index) ? index : 0;
}

bool netlink_set_up(int socket, int link)
{
    struct netlink_request request;
    struct ifinfomsg *change = netlink_begin(&request, RTM_NEWLINK, 0, sizeof *change);
    *change = (struct ifinfomsg){.ifi_index = link, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    return netlink_talk(socket, &request, NULL, NULL);
}

bool netlink_add_address(int socket, int link, uint32_t ip, int prefix)
{
    struct netlink_request request;
    struct ifaddrmsg *address = netlink_begin(&request, RTM_NEWADDR, CREATE, sizeof *address);
    *address =
        (struct ifaddrmsg){.ifa_family = AF_INET, .ifa_prefixlen = prefix, .ifa_index = link};
    mnl_attr_put_u32(&request.header, IFA_LOCAL, htonl(ip));
    mnl_attr_put_u32(&request.header, IFA_ADDRESS, htonl(ip));
    return netlink_talk(socket, &request, NULL, NULL);
}

bool netlink_add_default_route(int socket, int link, uint32_t gateway)
{
    struct netlink_request request;
    struct rtmsg *route = netlink_begin(&request, RTM_NEWROUTE, CREATE, sizeof *route);
    *route = (struct rtmsg){.rtm_family = AF_INET,
                            .rtm_table = RT_TABLE_MAIN,
                            .rtm_protocol = RTPROT_BOOT,
                            .rtm_type = RTN_UNICAST};
    mnl_attr_put_u32(&request.header, RTA_GATEWAY, htonl(gateway));
    mnl_attr_put_u32(&request.header, RTA_OIF, link);
    return netlink_talk(socket, &request, NULL, NULL);
}

static bool change_neighbour(int socket, uint16_t type, uint16_t flags, struct ndmsg entry,
                             uint32_t ip)
{
    struct netlink_request request;
    *(struct ndmsg *)netlink_begin(&request, type, flags, sizeof entry) = entry;
    if (entry.ndm_family == AF_INET)
        mnl_attr_put_u32(&request.header, NDA_DST, htonl(ip));
    put_mac(&request.header, NDA_LLADDR, ip);
    return netlink_talk(socket, &request, NULL, NULL);
}

bool netlink_add_neighbour(int socket, int link, uint32_t ip)
{
    struct ndmsg entry = {.ndm_family = AF_INET, .ndm_ifindex = link, .ndm_state = NUD_PERMANENT};
    return change_neighbour(socket, RTM_NEWNEIGH, REPLACE, entry, ip);
}

bool netlink_delete_neighbour(int socket, int link, uint32_t ip)
{
    struct ndmsg entry = {.ndm_family = AF_INET, .ndm_ifindex = link};
    return change_neighbour(socket, RTM_DELNEIGH, 0, entry, ip) || errno == ENOENT;
}

bool netlink_pin_port(int socket, int port, uint32_t ip)
{
    struct ndmsg entry = {.ndm_family = AF_BRIDGE,
                          .ndm_ifindex = port,
                          .ndm_state = NUD_NOARP,
                          .ndm_flags = NTF_MASTER | NTF_STICKY};
    return change_neighbour(socket, RTM_NEWNEIGH, REPLACE, entry, ip);
}

struct route_visitor {
    void (*visit)(void *arg, const struct netlink_route *route);
    void *arg;
};

static int note_route_attribute(const struct nlattr *attribute, void *arg)
{
    struct netlink_route *route = arg;
    if (mnl_attr_get_type(attribute) == RTA_DST)
        route->network = ntohl(mnl_attr_get_u32(attribute));
    else if (mnl_attr_get_type(attribute) == RTA_OIF)
        route->link = mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

static int visit_route(const struct nlmsghdr *header, void *arg)
{
    const struct route_visitor *visitor = arg;
    const struct rtmsg *fixed = mnl_nlmsg_get_payload(header);
    struct netlink_route route = {.prefix = fixed->rtm_dst_len};
    mnl_attr_parse(header, sizeof *fixed, note_route_attribute, &route);
    visitor->visit(visitor->arg, &route);
    return MNL_CB_OK;
}

bool netlink_each_route(int socket, void (*visit)(void *arg, const struct netlink_route *route),
                        void *arg)
{
    struct netlink_request request;
    struct rtmsg *filter = netlink_begin(&request, RTM_GETROUTE, NLM_F_DUMP, sizeof *filter);
    filter->rtm_family = AF_INET;
    return netlink_talk(socket, &request, visit_route, &(struct route_visitor){visit, arg});
}
