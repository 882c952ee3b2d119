/* A tiny web server: it answers each request on $PORT with "Hello $TARGET!".
 *
 * `?sleep=MS` delays the answer, which is a way to watch pods come with load. A CloudEvent is
 * logged and gets an empty answer, since a Broker would take any other for a reply. A body needs a
 * Content-Length, and is ignored. */
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static char answer[1024];

/* The value runs up to the next '\r'. NULL if there is none. */
static const char *header(const char *head, const char *name)
{
    size_t len = strlen(name);
    for (const char *line = head; (line = strchr(line, '\n'));)
        if (strncasecmp(++line, name, len) == 0 && line[len] == ':')
            return line + len + 1 + strspn(line + len + 1, " ");
    return NULL;
}

static void skip_body(int fd, long left)
{
    char bytes[4096];
    for (ssize_t got = 1; left > 0 && got > 0; left -= got)
        got = read(fd, bytes, left < (long)sizeof bytes ? (size_t)left : sizeof bytes);
}

static void *serve_connection(void *arg)
{
    int fd = *(int *)arg;
    free(arg);
    char head[16384];
    size_t len = 0;
    for (ssize_t got; (got = read(fd, head + len, sizeof head - 1 - len)) > 0;) {
        len += (size_t)got;
        head[len] = '\0';
        char *end = strstr(head, "\r\n\r\n");
        if (!end)
            continue;
        *end = '\0';
        skip_body(fd, strtol(header(head, "Content-Length") ?: "0", NULL, 10) -
                          (head + len - (end + strlen("\r\n\r\n"))));
        const char *type = header(head, "ce-type");
        if (type)
            dprintf(STDOUT_FILENO, "hello: got an event of type %.*s\n", (int)strcspn(type, "\r"),
                    type);
        const char *delay = strstr(head, "?sleep=");
        if (delay)
            usleep((useconds_t)strtoul(delay + strlen("?sleep="), NULL, 10) * 1000);
        const char *text = type ? "HTTP/1.1 204 No Content\r\n\r\n" : answer;
        if (send(fd, text, strlen(text), MSG_NOSIGNAL) < 0)
            break;
        len = 0;
    }
    close(fd);
    return NULL;
}

/* The first process of a container ignores the signals that it does not handle. */
static void stop(int number)
{
    (void)number;
    _exit(0);
}

int main(void)
{
    char body[512];
    snprintf(body, sizeof body, "Hello %s!\n", getenv("TARGET") ?: "World");
    snprintf(answer, sizeof answer,
             "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s",
             strlen(body), body);
    signal(SIGTERM, stop);

    const char *port = getenv("PORT") ?: "8080";
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(port, NULL, 10))};
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 1024) < 0) {
        perror("hello: cannot listen");
        return 1;
    }
    printf("hello: listening on port %s\n", port);
    fflush(stdout);

    for (;;) {
        pthread_t thread;
        int *fd = malloc(sizeof *fd);
        if (!fd)
            return 1;
        *fd = accept(listener, NULL, NULL);
        if (*fd >= 0 && pthread_create(&thread, NULL, serve_connection, fd) == 0) {
            pthread_detach(thread);
        } else {
            close(*fd);
            free(fd);
        }
    }
}
