/* The app behind the proxies: one thread that does as little as it can, so that the proxy is what
 * limits the rate. It discards a request's body, which must have a Content-Length, and answers
 * /large with 1 MiB, /count with the number of other requests so far, and the rest with a greeting.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define HEAD "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: "
#define LARGE_HEAD HEAD "1048576\r\n\r\n"
#define LENGTH_FIELD "\r\ncontent-length:"

struct client {
    int fd;
    bool blocked;
    size_t head_len, body_left, answer_left;
    const char *answer;
    char head[4096];
};

static const char greeting[] = HEAD "13\r\n\r\nHello World!\n";
static char large[sizeof LARGE_HEAD - 1 + 1048576];
static unsigned long count;
static int poller;

static void choose_answer(struct client *c)
{
    if (strncmp(c->head, "GET /count ", strlen("GET /count ")) == 0) {
        c->answer = c->head;
        c->answer_left = (size_t)sprintf(c->head, HEAD "20\r\n\r\n%20lu", count);
        return;
    }
    bool is_large = strncmp(c->head, "GET /large ", strlen("GET /large ")) == 0;
    c->answer = is_large ? large : greeting;
    c->answer_left = is_large ? sizeof large : sizeof greeting - 1;
    count++;
}

/* These three return false once the connection is of no more use. */
static bool read_head(struct client *c)
{
    ssize_t got = recv(c->fd, c->head + c->head_len, sizeof c->head - 1 - c->head_len, 0);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    c->head_len += (size_t)got;
    c->head[c->head_len] = '\0';
    char *end = strstr(c->head, "\r\n\r\n");
    if (!end)
        return true;
    *end = '\0';
    const char *length = c->head[0] == 'P' ? strcasestr(c->head, LENGTH_FIELD) : NULL;
    if (length)
        c->body_left = strtoul(length + strlen(LENGTH_FIELD), NULL, 10) -
                       (size_t)(c->head + c->head_len - (end + 4));
    c->head_len = 0;
    choose_answer(c);
    return true;
}

static bool discard_body(struct client *c)
{
    ssize_t got = recv(c->fd, NULL, c->body_left, MSG_TRUNC);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    c->body_left -= (size_t)got;
    return true;
}

static bool write_answer(struct client *c)
{
    ssize_t sent = send(c->fd, c->answer, c->answer_left, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    c->answer += sent;
    c->answer_left -= (size_t)sent;
    if (c->blocked != (c->answer_left > 0)) {
        c->blocked = !c->blocked;
        epoll_ctl(poller, EPOLL_CTL_MOD, c->fd,
                  &(struct epoll_event){c->blocked ? EPOLLOUT : EPOLLIN, {.ptr = c}});
    }
    return true;
}

static void serve(struct client *c)
{
    bool ok = c->body_left ? discard_body(c) : c->answer_left || read_head(c);
    if (ok && c->answer_left && !c->body_left)
        ok = write_answer(c);
    if (!ok) {
        close(c->fd);
        free(c);
    }
}

static void accept_one(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    if (fd < 0)
        return;
    struct client *c = calloc(1, sizeof *c);
    if (!c)
        abort();
    c->fd = fd;
    epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.ptr = c}});
}

/* The first process of a container ignores the signals that it does not handle. */
static void stop(int number)
{
    (void)number;
    _exit(0);
}

int main(void)
{
    signal(SIGTERM, stop);
    memset(large, 'x', sizeof large);
    memcpy(large, LARGE_HEAD, sizeof LARGE_HEAD - 1);

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(8080)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 1024) < 0) {
        perror("app: cannot listen");
        return 1;
    }
    poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, listener, &(struct epoll_event){EPOLLIN, {.ptr = NULL}});
    for (;;) {
        struct epoll_event events[128];
        int ready = epoll_wait(poller, events, sizeof events / sizeof *events, -1);
        for (int i = 0; i < ready; i++) {
            if (events[i].data.ptr)
                serve(events[i].data.ptr);
            else
                accept_one(listener);
        }
    }
}
