/* The app that the end-to-end tests run in pods: a static HTTP/1.1 server, a thread per connection.
 *
 * Environment
 *   PORT, LISTEN_PORT   where it listens; LISTEN_PORT wins
 *   LISTEN_IP           0.0.0.0 by default
 *   START_DELAY_MS      before it listens
 *   FAIL_FOR_MS         it answers 503 for this long after it starts
 *   IDLE_CLOSE_MS       it closes a connection that is idle for this long
 *   EXIT_CODE           it prints $EXIT_MESSAGE and exits with this, without listening
 *   IGNORE_TERM         it does not stop on SIGTERM
 *   TARGET              for the greeting
 *
 * Any request takes ?sleep=MS (before the head) and ?status=CODE. Answers carry X-Pod, and X-Open:
 * how many requests were open here when this one came, itself included. Paths:
 *   /request            the request's head, as it came
 *   /echo               its body, streamed back
 *   /bytes?n=N          N bytes
 *   /drip?n=N&ms=MS     N lines of server-sent events, MS apart
 *   /count              how many times this path was asked for
 *   /health[?set=CODE]  that status, 200 at first
 *   /log?text=T         prints T
 *   /exit?code=N        exits without an answer
 *   /allocate?mb=N      touches and keeps N MiB
 *   /spin?ms=MS         computes for MS of wall time; gives the CPU milliseconds that it got
 *   /sh                 runs the body with /bin/sh; gives its output, and X-Exit-Code
 *   any other           "Hello $TARGET!" */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct request {
    FILE *in, *out;
    char head[96 * 1024], target[8192];
    long left; /* of the body, or of its current chunk */
    bool chunked;
    int open;
};

static atomic_int open_requests, counted, health = 200;
static char hostname[256];
static long started_ms;

static long clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static long number(const char *text, long fallback)
{
    return text ? strtol(text, NULL, 10) : fallback;
}

static void sleep_ms(long ms)
{
    if (ms > 0)
        nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

static const char *after(const char *text, const char *mark)
{
    const char *at = strcasestr(text, mark);
    return at ? at + strlen(mark) : NULL;
}

static const char *query(const struct request *r, const char *name)
{
    size_t len = strlen(name);
    for (const char *at = strchr(r->target, '?'); at; at = strchr(at + 1, '&'))
        if (strncmp(at + 1, name, len) == 0 && at[len + 1] == '=')
            return at + len + 2;
    return NULL;
}

static bool read_head(struct request *r)
{
    size_t len = 0;
    while (len < 4 || strcmp(r->head + len - 4, "\r\n\r\n") != 0) {
        if (len + 2 > sizeof r->head || !fgets(r->head + len, (int)(sizeof r->head - len), r->in))
            return false;
        len += strlen(r->head + len);
    }
    r->chunked = after(r->head, "\r\nTransfer-Encoding:");
    r->left = number(after(r->head, "\r\nContent-Length:"), 0);
    return sscanf(r->head, "%*s %8191s", r->target) == 1;
}

/* The next piece of the body; 0 at its end. */
static size_t read_body(struct request *r, char *data, size_t size)
{
    char line[1024];
    if (r->chunked && r->left == 0) {
        r->left = fgets(line, sizeof line, r->in) ? strtol(line, NULL, 16) : 0;
        r->chunked = r->left > 0;
        while (!r->chunked && fgets(line, sizeof line, r->in) && *line != '\r')
            ;
    }
    size_t got = fread(data, 1, (size_t)r->left < size ? (size_t)r->left : size, r->in);
    r->left -= (long)got;
    if (got && r->chunked && r->left == 0 && !fgets(line, sizeof line, r->in))
        return 0;
    return got;
}

/* A negative length starts a chunked body. */
static void send_head(struct request *r, long status, long length, const char *more)
{
    fprintf(r->out, "HTTP/1.1 %ld Status\r\nX-Pod: %s\r\nX-Open: %d\r\n%s",
            number(query(r, "status"), status), hostname, r->open, more);
    if (length < 0)
        fputs("Transfer-Encoding: chunked\r\n\r\n", r->out);
    else
        fprintf(r->out, "Content-Length: %ld\r\n\r\n", length);
}

static bool send_chunk(struct request *r, const char *data, size_t size)
{
    fprintf(r->out, "%zx\r\n", size);
    fwrite(data, 1, size, r->out);
    fputs("\r\n", r->out);
    return size == 0 || fflush(r->out) == 0;
}

static void send_text(struct request *r, long status, const char *text)
{
    send_head(r, status, (long)strlen(text), "Content-Type: text/plain\r\n");
    if (strncmp(r->head, "HEAD ", 5) != 0)
        fputs(text, r->out);
}

static void send_number(struct request *r, long value)
{
    char text[32];
    snprintf(text, sizeof text, "%ld\n", value);
    send_text(r, 200, text);
}

static void show_request(struct request *r)
{
    send_text(r, 200, r->head);
}

static void echo(struct request *r)
{
    char data[65536];
    send_head(r, 200, -1, "");
    for (size_t got; (got = read_body(r, data, sizeof data)) && send_chunk(r, data, got);)
        ;
    send_chunk(r, "", 0);
}

static void bytes(struct request *r)
{
    static const char zeros[65536];
    long left = number(query(r, "n"), 0);
    send_head(r, 200, left, "");
    for (; left > 0 && !ferror(r->out); left -= (long)sizeof zeros)
        fwrite(zeros, 1, (size_t)left < sizeof zeros ? (size_t)left : sizeof zeros, r->out);
}

static void drip(struct request *r)
{
    send_head(r, 200, -1, "Content-Type: text/event-stream\r\n");
    for (long i = 0; i < number(query(r, "n"), 1); i++) {
        char event[64];
        sleep_ms(i ? number(query(r, "ms"), 0) : 0);
        if (!send_chunk(r, event, (size_t)snprintf(event, sizeof event, "data: %ld\n\n", i)))
            return;
    }
    send_chunk(r, "", 0);
}

static void count(struct request *r)
{
    send_number(r, ++counted);
}

static void report_health(struct request *r)
{
    if (query(r, "set"))
        health = (int)number(query(r, "set"), 0);
    send_text(r, query(r, "set") ? 200 : health, "health\n");
}

static void print(struct request *r)
{
    const char *text = query(r, "text") ?: "";
    printf("%.*s\n", (int)strcspn(text, "&"), text);
    send_text(r, 200, "logged\n");
}

static void leave(struct request *r)
{
    _exit((int)number(query(r, "code"), 1));
}

static void allocate(struct request *r)
{
    size_t size = (size_t)number(query(r, "mb"), 1) << 20;
    volatile char *memory = malloc(size);
    for (size_t i = 0; memory && i < size; i += 4096)
        memory[i] = 1;
    send_text(r, memory ? 200 : 500, "allocated\n");
}

static void spin(struct request *r)
{
    long until = clock_ms(CLOCK_MONOTONIC) + number(query(r, "ms"), 0);
    long cpu = clock_ms(CLOCK_THREAD_CPUTIME_ID);
    while (clock_ms(CLOCK_MONOTONIC) < until)
        ;
    send_number(r, clock_ms(CLOCK_THREAD_CPUTIME_ID) - cpu);
}

static void shell(struct request *r)
{
    char script[65536] = "exec 2>&1\n", output[262144], field[64];
    size_t len = strlen(script);
    for (size_t got; (got = read_body(r, script + len, sizeof script - 1 - len));)
        len += got;
    FILE *child = popen(script, "re");
    len = child ? fread(output, 1, sizeof output, child) : 0;
    int status = child ? pclose(child) : W_EXITCODE(127, 0);
    snprintf(field, sizeof field, "X-Exit-Code: %d\r\n",
             WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    send_head(r, 200, (long)len, field);
    fwrite(output, 1, len, r->out);
}

static void answer(struct request *r)
{
    static const struct {
        const char *path;
        void (*handle)(struct request *);
    } routes[] = {
        {"/request", show_request},
        {"/echo", echo},
        {"/bytes", bytes},
        {"/drip", drip},
        {"/count", count},
        {"/health", report_health},
        {"/log", print},
        {"/exit", leave},
        {"/allocate", allocate},
        {"/spin", spin},
        {"/sh", shell},
    };
    if (after(r->head, "\r\nExpect: 100-continue")) {
        fputs("HTTP/1.1 100 Continue\r\n\r\n", r->out);
        fflush(r->out);
    }
    sleep_ms(number(query(r, "sleep"), 0));
    if (clock_ms(CLOCK_MONOTONIC) - started_ms < number(getenv("FAIL_FOR_MS"), 0)) {
        send_text(r, 503, "not yet\n");
        return;
    }
    size_t len = strcspn(r->target, "?");
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        if (strlen(routes[i].path) == len && strncmp(r->target, routes[i].path, len) == 0) {
            routes[i].handle(r);
            return;
        }
    }
    char greeting[1024];
    snprintf(greeting, sizeof greeting, "Hello %s!\n", getenv("TARGET") ?: "World");
    send_text(r, 200, greeting);
}

static void *serve_connection(void *arg)
{
    struct request *r = arg;
    while (read_head(r)) {
        r->open = ++open_requests;
        answer(r);
        for (char rest[4096]; read_body(r, rest, sizeof rest);)
            ;
        open_requests--; /* before the client can see the end, and send the next request */
        if (fflush(r->out) != 0 || after(r->head, "\r\nConnection: close"))
            break;
    }
    fclose(r->in);
    fclose(r->out);
    free(r);
    return NULL;
}

static void accept_connection(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC), on = 1;
    if (fd < 0)
        return;
    long idle_ms = number(getenv("IDLE_CLOSE_MS"), 0);
    struct timeval idle = {idle_ms / 1000, idle_ms % 1000 * 1000};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &idle, sizeof idle);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    struct request *r = malloc(sizeof *r);
    pthread_t thread;
    if (!r || !(r->in = fdopen(fd, "r")) ||
        !(r->out = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w")) ||
        pthread_create(&thread, NULL, serve_connection, r) != 0)
        abort();
    pthread_detach(thread);
}

static void on_term(int signal_number)
{
    (void)signal_number;
    static const char text[] = "app: got SIGTERM\n";
    if (write(STDOUT_FILENO, text, sizeof text - 1) < 0 || !getenv("IGNORE_TERM"))
        _exit(0);
}

int main(void)
{
    setlinebuf(stdout);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_term, .sa_flags = SA_RESTART}, NULL);
    signal(SIGPIPE, SIG_IGN);
    gethostname(hostname, sizeof hostname - 1);
    started_ms = clock_ms(CLOCK_MONOTONIC);
    sleep_ms(number(getenv("START_DELAY_MS"), 0));
    if (getenv("EXIT_CODE")) {
        fprintf(stderr, "%s\n", getenv("EXIT_MESSAGE") ?: "app: exiting");
        return (int)number(getenv("EXIT_CODE"), 0);
    }

    long port = number(getenv("LISTEN_PORT") ?: getenv("PORT"), 8080);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    inet_pton(AF_INET, getenv("LISTEN_IP") ?: "0.0.0.0", &address.sin_addr);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 1024) < 0) {
        perror("app: cannot listen");
        return 1;
    }
    printf("app: listening on port %ld\n", port);
    for (;;)
        accept_connection(listener);
}
