#include "base/socket_feed.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"

enum {
    STOCK_BYTES = 16 << 10, /* of the kernel's accounting: a few dozen sockets */
    RETRY_MS = 100,
    PATIENCE_S = 1,
};

static struct {
    int fd;
    uint32_t network, mask;
} used = {.fd = -1};

struct parcel {
    struct msghdr message;
    struct iovec body;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void parcel_init(struct parcel *parcel)
{
    *parcel = (struct parcel){
        .message = {.msg_iov = &parcel->body,
                    .msg_iovlen = 1,
                    .msg_control = parcel->control,
                    .msg_controllen = sizeof parcel->control},
        .body = {&parcel->byte, 1},
    };
}

static bool send_one(int feed)
{
    scoped(fd_drop) int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct parcel parcel;
    parcel_init(&parcel);
    struct cmsghdr *rights = (void *)parcel.control;
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof fd);
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    return fd >= 0 && sendmsg(feed, &parcel.message, MSG_NOSIGNAL) == 1;
}

void socket_feed_fill(int feed)
{
    setsockopt(feed, SOL_SOCKET, SO_SNDBUF, &(int){STOCK_BYTES}, sizeof(int));
    for (;;) {
        if (send_one(feed))
            continue;
        if (errno == EPIPE || errno == ECONNRESET)
            return;
        usleep(RETRY_MS * 1000);
    }
}

void socket_feed_use(int feed, uint32_t network, int prefix)
{
    const struct timeval patience = {.tv_sec = PATIENCE_S};
    setsockopt(feed, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    used.fd = feed;
    used.mask = UINT32_MAX << (32 - prefix);
    used.network = network & used.mask;
}

bool socket_feed_covers(const union address *peer)
{
    return used.fd >= 0 && peer->any.sa_family == AF_INET &&
           (ntohl(peer->v4.sin_addr.s_addr) & used.mask) == used.network;
}

static int take_one(void)
{
    struct parcel parcel;
    parcel_init(&parcel);
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(used.fd, &parcel.message, MSG_CMSG_CLOEXEC));
    const struct cmsghdr *rights = size == 1 ? CMSG_FIRSTHDR(&parcel.message) : NULL;
    int fd = -1;
    if (rights)
        memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    else
        errno = size == 1 ? EMFILE : ENETDOWN;
    return fd;
}

int socket_feed_open(const union address *peer, int type)
{
    if (type == SOCK_STREAM && socket_feed_covers(peer))
        return take_one();
    return socket(peer->any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool socket_feed_replace(int fd)
{
    scoped(fd_drop) int fed = take_one();
    return fed >= 0 && dup3(fed, fd, O_CLOEXEC) == fd;
}
