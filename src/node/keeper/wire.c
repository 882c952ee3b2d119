#include "node/keeper/wire.h"

#include <assert.h>
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

enum {
    MAX_ITEMS = 1 << 16
};

union fd_space {
    struct cmsghdr align;
    char bytes[CMSG_SPACE(WIRE_MAX_FDS * sizeof(int))];
};

void wire_fini(struct wire *wire)
{
    void **arrays = (void **)(void *)wire->arrays.data;
    for (size_t i = 0; i < wire->arrays.len / sizeof *arrays; i++)
        free(arrays[i]);
    for (size_t i = 0; i < wire->fd_count; i++)
        fd_drop(&wire->fds[i]);
    buf_fini(&wire->arrays);
    buf_fini(&wire->body);
    *wire = (struct wire){0};
}

void wire_add_fd(struct wire *wire, int fd)
{
    assert(wire->fd_count < WIRE_MAX_FDS);
    wire->fds[wire->fd_count++] = fd;
}

static const char *consume(struct wire *wire, size_t size)
{
    if (wire->bad || size > wire->body.len - wire->cursor) {
        wire->bad = true;
        return NULL;
    }
    wire->cursor += size;
    return buf_slice(&wire->body).data + wire->cursor - size;
}

void wire_raw(struct wire *wire, void *value, size_t size)
{
    if (!wire->reading) {
        buf_add(&wire->body, value, size);
        return;
    }
    const char *bytes = consume(wire, size);
    if (bytes)
        memcpy(value, bytes, size);
    else
        memset(value, 0, size);
}

void wire_bool(struct wire *wire, bool *value)
{
    uint8_t byte = !wire->reading && *value;
    wire_value(wire, &byte);
    if (wire->reading)
        *value = byte != 0;
}

void wire_slice(struct wire *wire, struct slice *value)
{
    size_t len = wire->reading ? 0 : value->len;
    wire_value(wire, &len);
    if (wire->reading) {
        const char *bytes = consume(wire, len);
        *value = bytes ? (struct slice){bytes, len} : SLICE("");
    } else if (len) {
        buf_add_slice(&wire->body, *value);
    }
}

void wire_text(struct wire *wire, const char **text)
{
    struct slice bytes = {0};
    if (!wire->reading && *text)
        bytes = (struct slice){*text, strlen(*text) + 1};
    wire_slice(wire, &bytes);
    if (!wire->reading)
        return;
    if (bytes.len && bytes.data[bytes.len - 1] != '\0')
        wire->bad = true;
    *text = bytes.len && !wire->bad ? bytes.data : NULL;
}

void *wire_array(struct wire *wire, const void *items, size_t *count, size_t item_size)
{
    wire_value(wire, count);
    if (!wire->reading)
        return (void *)items;
    if (*count > MAX_ITEMS || *count > wire->body.len - wire->cursor) {
        wire->bad = true;
        *count = 0;
    }
    void *array = xcalloc(*count + 1, item_size);
    buf_add(&wire->arrays, &array, sizeof array);
    return array;
}

void wire_texts(struct wire *wire, const char *const **list)
{
    size_t count = 0;
    while (!wire->reading && *list && (*list)[count])
        count++;
    const char **items = wire_array(wire, *list, &count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        wire_text(wire, &items[i]);
    if (wire->reading)
        *list = items;
}

static enum wire_progress stalled(void)
{
    return errno == EAGAIN ? WIRE_AGAIN : WIRE_BROKEN;
}

enum wire_progress wire_send(struct wire *wire, int socket)
{
    if (wire->body.len > WIRE_MAX_BYTES)
        return WIRE_BROKEN;
    wire->header = wire->body.len;
    while (wire->moved < sizeof wire->header + wire->body.len) {
        size_t of_header = MIN(wire->moved, sizeof wire->header);
        struct slice rest = slice_skip(buf_slice(&wire->body), wire->moved - of_header);
        struct iovec parts[] = {
            {(char *)&wire->header + of_header, sizeof wire->header - of_header},
            {(void *)rest.data, rest.len},
        };
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = countof(parts)};
        union fd_space space = {0};
        if (wire->moved == 0 && wire->fd_count) {
            size_t size = wire->fd_count * sizeof(int);
            space.align = (struct cmsghdr){
                .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
            memcpy(space.bytes + CMSG_LEN(0), wire->fds, size);
            message.msg_control = &space;
            message.msg_controllen = CMSG_SPACE(size);
        }
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
        if (sent < 0)
            return stalled();
        wire->moved += sent;
    }
    return WIRE_DONE;
}

static void collect_fds(struct wire *wire, struct msghdr *message)
{
    for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
        if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < c->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(c) + at, sizeof fd);
            if (wire->fd_count < WIRE_MAX_FDS)
                wire_add_fd(wire, fd);
            else
                close(fd);
        }
    }
}

enum wire_progress wire_receive(struct wire *wire, int socket)
{
    for (;;) {
        bool in_header = wire->moved < sizeof wire->header;
        struct iovec part;
        if (in_header) {
            part.iov_base = (char *)&wire->header + wire->moved;
            part.iov_len = sizeof wire->header - wire->moved;
        } else if (wire->header > WIRE_MAX_BYTES) {
            return WIRE_BROKEN;
        } else if (wire->body.len < wire->header) {
            part.iov_len = wire->header - wire->body.len;
            part.iov_base = buf_reserve(&wire->body, part.iov_len);
        } else {
            break;
        }
        union fd_space space;
        struct msghdr message = {.msg_iov = &part,
                                 .msg_iovlen = 1,
                                 .msg_control = &space,
                                 .msg_controllen = sizeof space};
        ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
        if (got <= 0)
            return got < 0 ? stalled() : WIRE_BROKEN;
        collect_fds(wire, &message);
        wire->moved += got;
        if (!in_header)
            buf_commit(&wire->body, got);
    }
    wire->reading = true;
    return WIRE_DONE;
}
