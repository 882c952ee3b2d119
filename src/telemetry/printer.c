#include "telemetry/printer.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/alloc.h"

enum {
    QUEUE_BYTES = 4 << 20,
    PATIENCE_MS = 200, /* with a stalled reader, once knap is stopping */
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool started;
    struct print_job *first, **end;
    _Atomic size_t bytes;
    _Atomic bool stopping;
    _Atomic uint64_t dropped;
} printer = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .end = &printer.first};

/* The descriptor is shared with other processes, so it cannot be made non-blocking. But a pipe that
 * polls writable takes PIPE_BUF bytes, and keeps them apart from what others write. */
static bool write_out(struct slice text)
{
    while (text.len) {
        struct pollfd out = {.fd = STDOUT_FILENO, .events = POLLOUT};
        if (poll(&out, 1, PATIENCE_MS) <= 0) {
            if (printer.stopping)
                return false;
            continue;
        }
        ssize_t written = write(STDOUT_FILENO, text.data, MIN(text.len, PIPE_BUF));
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return false;
        text = slice_skip(text, MAX(written, 0));
    }
    return true;
}

struct page {
    struct buf text;
    size_t lines;
    bool broken;
};

static void flush(struct page *page)
{
    page->broken = page->broken || !write_out(buf_slice(&page->text));
    if (page->broken)
        printer.dropped += page->lines;
    buf_truncate(&page->text, 0);
    page->lines = 0;
}

static void print_all(struct print_job *job)
{
    struct page page = {0};
    scoped(buf_fini) struct buf line = {0};
    for (struct print_job *next = NULL; job; job = next) {
        next = job->next;
        buf_truncate(&line, 0);
        job->render(job, &line);
        printer.bytes -= job->size;
        free(job);
        if (!line.len)
            continue;
        if (page.text.len + line.len + 1 > PIPE_BUF)
            flush(&page);
        buf_add_slice(&page.text, buf_slice(&line));
        buf_add_char(&page.text, '\n');
        page.lines++;
    }
    flush(&page);
    buf_fini(&page.text);
}

static void *run(void *arg)
{
    pthread_setname_np(pthread_self(), "printer");
    for (;;) {
        pthread_mutex_lock(&printer.lock);
        while (!printer.first && !printer.stopping)
            pthread_cond_wait(&printer.changed, &printer.lock);
        struct print_job *jobs = take(printer.first);
        printer.end = &printer.first;
        pthread_mutex_unlock(&printer.lock);
        if (!jobs)
            return arg;
        print_all(jobs);
    }
}

void printer_add(struct print_job *job)
{
    pthread_mutex_lock(&printer.lock);
    if (!printer.started)
        printer.started = pthread_create(&printer.thread, NULL, run, NULL) == 0;
    if (printer.started && printer.bytes + job->size <= QUEUE_BYTES) {
        printer.bytes += job->size;
        job->next = NULL;
        *printer.end = job;
        printer.end = &job->next;
        pthread_cond_signal(&printer.changed);
    } else {
        printer.dropped++;
        free(job);
    }
    pthread_mutex_unlock(&printer.lock);
}

static void render_text(const struct print_job *job, struct buf *out)
{
    buf_add(out, job + 1, job->size - sizeof *job);
}

void printer_print(struct slice line)
{
    struct print_job *job = xmalloc(sizeof *job + line.len);
    *job = (struct print_job){.size = sizeof *job + line.len, .render = render_text};
    memcpy(job + 1, line.data, line.len);
    printer_add(job);
}

uint64_t printer_dropped(void)
{
    return printer.dropped;
}

void printer_stop(void)
{
    pthread_mutex_lock(&printer.lock);
    bool started = printer.started;
    printer.stopping = true;
    pthread_cond_signal(&printer.changed);
    pthread_mutex_unlock(&printer.lock);
    if (started)
        pthread_join(printer.thread, NULL);
    printer.started = false;
    printer.stopping = false;
}
