#include "base/alloc.h"
#include "eventlog/private.h"

struct eventlog_port {
    _Atomic unsigned refs;
    struct eventlog *log;
    uv_idle_t flush;
    struct list gathered;

    pthread_mutex_t lock;
    uv_async_t wake;
    struct list returned;
    bool closed;
};

static void port_unref(struct eventlog_port *port)
{
    if (!port || --port->refs)
        return;
    pthread_mutex_destroy(&port->lock);
    free(port);
}

static void job_free(struct eventlog_job *job)
{
    struct eventlog_port *port = job->port;
    err_fini(&job->err);
    job->type->free(job);
    port_unref(port);
}

void job_init(struct eventlog_job *job, const struct job_type *type, struct eventlog_port *port)
{
    job->type = type;
    job->port = port;
    list_init(&job->link);
    if (port)
        port->refs++;
}

/* Signals outside the lock, so that the thread does not wake only to wait for it. */
static void post(struct eventlog *log, struct list *jobs)
{
    pthread_mutex_lock(&log->lock);
    list_move_all(&log->inbox, jobs);
    pthread_mutex_unlock(&log->lock);
    pthread_cond_signal(&log->posted);
}

void job_submit(struct eventlog *log, struct eventlog_job *job, const struct job_type *type,
                struct eventlog_port *port)
{
    struct list one;
    list_init(&one);
    job_init(job, type, port);
    list_push_back(&one, &job->link);
    post(log, &one);
}

static void on_flush(uv_idle_t *handle)
{
    struct eventlog_port *port = handle->data;
    uv_idle_stop(handle);
    post(port->log, &port->gathered);
}

void job_gather(struct eventlog_job *job, const struct job_type *type, struct eventlog_port *port)
{
    job_init(job, type, port);
    list_push_back(&port->gathered, &job->link);
    uv_idle_start(&port->flush, on_flush);
}

/* Takes the jobs, which are all of that port. They may be freed at once, and the port with them. */
static void hand_back(struct eventlog_port *port, struct list *jobs)
{
    if (port) {
        pthread_mutex_lock(&port->lock);
        if (!port->closed) {
            list_move_all(&port->returned, jobs);
            uv_async_send(&port->wake);
        }
        pthread_mutex_unlock(&port->lock);
    }
    list_foreach(job, jobs, struct eventlog_job, link)
        job_free(job);
}

void jobs_return(struct list *jobs)
{
    struct eventlog_job *first;
    while ((first = list_first(jobs, struct eventlog_job, link))) {
        struct eventlog_port *port = first->port;
        struct list same;
        list_init(&same);
        list_foreach(job, jobs, struct eventlog_job, link) {
            if (job->port == port) {
                list_remove(&job->link);
                list_push_back(&same, &job->link);
            }
        }
        hand_back(port, &same);
    }
}

void job_return(struct eventlog_job *job)
{
    struct list one;
    list_init(&one);
    list_remove(&job->link);
    list_push_back(&one, &job->link);
    hand_back(job->port, &one);
}

/* A callback may close the port, whose memory lasts until its handles have closed. */
static void finish_returned(struct eventlog_port *port)
{
    struct list jobs;
    list_init(&jobs);
    pthread_mutex_lock(&port->lock);
    list_move_all(&jobs, &port->returned);
    pthread_mutex_unlock(&port->lock);
    list_foreach(job, &jobs, struct eventlog_job, link) {
        if (!job->cancelled && !port->closed)
            job->type->finish(job);
        job_free(job);
    }
}

static void on_wake(uv_async_t *handle)
{
    finish_returned(handle->data);
}

struct eventlog_port *eventlog_port_open(struct eventlog *log, uv_loop_t *loop)
{
    struct eventlog_port *port = xcalloc(1, sizeof *port);
    port->refs = 2; /* one for each handle */
    port->log = log;
    list_init(&port->gathered);
    list_init(&port->returned);
    pthread_mutex_init(&port->lock, NULL);
    uv_idle_init(loop, &port->flush);
    uv_async_init(loop, &port->wake, on_wake);
    port->flush.data = port->wake.data = port;
    return port;
}

static void on_closed(uv_handle_t *handle)
{
    port_unref(handle->data);
}

void eventlog_port_close(struct eventlog_port *port)
{
    if (!port)
        return;
    post(port->log, &port->gathered);
    pthread_mutex_lock(&port->lock);
    port->closed = true;
    pthread_mutex_unlock(&port->lock);
    finish_returned(port);
    uv_close((uv_handle_t *)&port->flush, on_closed);
    uv_close((uv_handle_t *)&port->wake, on_closed);
}

void eventlog_cancel(struct eventlog_job *job)
{
    if (job)
        job->cancelled = true;
}
