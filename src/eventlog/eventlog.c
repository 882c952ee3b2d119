/* The log's thread. Each round takes the jobs that have come, makes one commit of everything that
 * writes, and then gives the reads a bounded turn. */
#include <errno.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "eventlog/private.h"

enum {
    RETRY_MS = 1000,
    READ_TURN_NS = 1000000,
    SHRINK_QUIET_MS = 1000,
    WAIT_MAX_MS = 3600 * 1000,
};

/* NULL for success. */
static void set_health(struct eventlog *log, const char *problem)
{
    if (!problem && !log->failure.code)
        return;
    if (!problem)
        log_info("eventlog", "events are being stored again");
    else if (!log->failure.code)
        log_error("eventlog", "%s", problem);
    pthread_mutex_lock(&log->lock);
    if (problem)
        err_set(&log->failure, ERR_UNAVAILABLE, "%s", problem);
    else
        err_fini(&log->failure);
    pthread_mutex_unlock(&log->lock);
}

bool eventlog_healthy(struct eventlog *log, struct err *err)
{
    pthread_mutex_lock(&log->lock);
    bool healthy = !log->failure.code || err_set(err, ERR_UNAVAILABLE, "%s", log->failure.message);
    pthread_mutex_unlock(&log->lock);
    return healthy;
}

static void note_failure(struct eventlog *log, struct err *err, const char *what)
{
    err_set(err, ERR_UNAVAILABLE, "events cannot be %s: %s%s", what, err->message,
            err->code == ERR_MALFORMED ? "" : "; check the disk and its free space");
    set_health(log, err->message);
    log->retry_at_ms = log->retry_at_ms ?: clock_mono_ms() + RETRY_MS;
}

static bool commit(struct eventlog *log)
{
    eventfile_run(log->file, SQL_BEGIN);
    list_foreach(job, &log->lanes[LANE_SAVE], struct eventlog_job, link)
        job->type->run(log, job);
    sweep_step(log);
    appends_write(log);
    catalog_write(log);

    scoped(err_fini) struct err err = {0};
    bool committed = eventfile_end(log->file, &err);
    catalog_conclude(log, committed);
    if (!committed)
        note_failure(log, &err, "stored");
    else if (log->starved)
        set_health(log, "events cannot be stored: the disk is nearly full; free some space");
    else if (list_empty(&log->stalled))
        set_health(log, NULL);

    appends_conclude(log, committed ? NULL : &err);
    jobs_return(&log->wakes);
    if (committed)
        jobs_return(&log->lanes[LANE_SAVE]);
    log->changed(log->arg);
    return committed;
}

/* What needs a commit, appends apart. After a failure it waits for the time to try again. */
static bool has_chores(const struct eventlog *log)
{
    return !log->retry_at_ms &&
           (!list_empty(&log->lanes[LANE_SAVE]) || !list_empty(&log->untidy) ||
            !list_empty(&log->changed_topics) || !list_empty(&log->changed_readers));
}

static void read_a_while(struct eventlog *log)
{
    struct list *lane = &log->lanes[LANE_READ];
    int64_t deadline_ns = clock_mono_ns() + READ_TURN_NS;
    struct eventlog_job *job;
    while ((job = list_first(lane, struct eventlog_job, link)) && clock_mono_ns() < deadline_ns) {
        list_remove(&job->link);
        bool done = job->cancelled || job->type->run(log, job);
        if (eventfile_end(log->file, &job->err) || job->type->fallible) {
            if (done || job->err.code)
                job_return(job);
            else
                list_push_back(lane, &job->link);
            continue;
        }
        note_failure(log, &job->err, "read");
        err_fini(&job->err);
        list_push_back(&log->stalled, &job->link);
        log->changed(log->arg);
    }
    jobs_return(&log->wakes);
}

/* A commit finds out whether the trouble has passed, also if no producer tries. */
static bool retry_is_due(struct eventlog *log)
{
    if (!log->retry_at_ms || clock_mono_ms() < log->retry_at_ms)
        return false;
    log->retry_at_ms = 0;
    list_move_all(&log->lanes[LANE_READ], &log->stalled);
    read_a_while(log);
    return true;
}

static void work(struct eventlog *log)
{
    log->wall_ms = clock_wall_ms();
    list_foreach(job, &log->lanes[LANE_CATALOG], struct eventlog_job, link) {
        job->type->run(log, job);
        job_return(job);
    }
    sweep_check_age(log);
    bool retry = retry_is_due(log), appends = !list_empty(&log->lanes[LANE_APPEND]);
    /* Saves and sweeps are what frees space, so they get a try without the appends. */
    if ((retry || appends || has_chores(log)) && !commit(log) && appends &&
        !list_empty(&log->lanes[LANE_SAVE]))
        commit(log);
    read_a_while(log);
}

static int64_t patience_ms(const struct eventlog *log)
{
    if (has_chores(log) || !list_empty(&log->lanes[LANE_READ]))
        return 0;
    int64_t ms = log->shrink ? SHRINK_QUIET_MS : WAIT_MAX_MS;
    if (log->retry_at_ms)
        ms = MIN(ms, log->retry_at_ms - clock_mono_ms());
    return MAX(MIN(ms, log->expiry_ms - clock_wall_ms()), 0);
}

/* Under the lock. False if the time passed with no job. */
static bool await_jobs(struct eventlog *log, int64_t ms)
{
    int64_t at_ns = clock_mono_ns() + ms * 1000000;
    struct timespec at = {at_ns / 1000000000, at_ns % 1000000000};
    while (list_empty(&log->inbox) && !log->closing)
        if (!ms || pthread_cond_clockwait(&log->posted, &log->lock, CLOCK_MONOTONIC, &at))
            return false;
    return true;
}

static void shrink(struct eventlog *log)
{
    scoped(err_fini) struct err ignored = {0}; /* the next commit meets the same trouble */
    log->shrink = eventfile_shrink(log->file);
    eventfile_end(log->file, &ignored);
}

static void *run_thread(void *arg)
{
    struct eventlog *log = arg;
    bool closing = false, shrinking = false;
    while (!closing) {
        struct list jobs;
        list_init(&jobs);
        int64_t ms = shrinking ? 0 : patience_ms(log);
        pthread_mutex_lock(&log->lock);
        bool quiet = !await_jobs(log, ms) && (shrinking || ms == SHRINK_QUIET_MS);
        list_move_all(&jobs, &log->inbox);
        closing = log->closing;
        pthread_mutex_unlock(&log->lock);

        list_foreach(job, &jobs, struct eventlog_job, link)
            list_push_back(&log->lanes[job->type->lane], &job->link);
        if (closing)
            log->retry_at_ms = 0;
        work(log);
        if (quiet && log->shrink)
            shrink(log);
        shrinking = quiet && log->shrink;
    }
    return NULL;
}

static bool start_thread(struct eventlog *log, struct err *err)
{
    sigset_t all, before; /* Signals are for the control loop. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&log->thread, NULL, run_thread, log);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (errno)
        return err_errno(err, "start the event log's thread");
    pthread_setname_np(log->thread, "knap-events");
    return true;
}

static void destroy(struct eventlog *log)
{
    list_move_all(&log->stalled, &log->lanes[LANE_SAVE]);
    list_move_all(&log->stalled, &log->lanes[LANE_READ]);
    jobs_return(&log->stalled);
    catalog_free(log);
    eventfile_close(log->file);
    err_fini(&log->failure);
    pthread_cond_destroy(&log->posted);
    pthread_mutex_destroy(&log->lock);
    free(log);
}

struct eventlog *eventlog_open(const char *path, void (*changed)(void *arg), void *arg,
                               struct err *err)
{
    struct eventlog *log = xcalloc(1, sizeof *log);
    log->changed = changed;
    log->arg = arg;
    log->expiry_ms = INT64_MAX;
    log->shrink = true;
    pthread_mutex_init(&log->lock, NULL);
    pthread_cond_init(&log->posted, NULL);
    struct list *lists[] = {&log->inbox,  &log->wakes,          &log->stalled,
                            &log->topics, &log->changed_topics, &log->changed_readers,
                            &log->untidy};
    for (size_t i = 0; i < countof(lists); i++)
        list_init(lists[i]);
    for (size_t i = 0; i < LANES; i++)
        list_init(&log->lanes[i]);

    log->file = eventfile_open(path, err);
    if (log->file && catalog_load(log, err) && start_thread(log, err))
        return log;
    destroy(log);
    return NULL;
}

void eventlog_close(struct eventlog *log)
{
    if (!log)
        return;
    pthread_mutex_lock(&log->lock);
    log->closing = true;
    pthread_cond_signal(&log->posted);
    pthread_mutex_unlock(&log->lock);
    pthread_join(log->thread, NULL);
    destroy(log);
}
