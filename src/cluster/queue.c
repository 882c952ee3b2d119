#include "cluster/queue.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"
#include "cluster/alarm.h"
#include "cluster/backend.h"
#include "cluster/feed.h"

enum {
    SLICE_NS = 1000000,
    FAIR_TURN = 32, /* of so many runs in a row, one goes to the queue that has waited longest */
    BACKOFF_FIRST_MS = 20,
    BACKOFF_MAX_MS = 60000,
};

struct job {
    struct list link; /* in a lane while it is queued */
    struct queue *queue;
    const char *key;
    enum queue_priority priority;
    unsigned failures;
    struct alarm *alarm; /* while it is delayed */
};

struct scheduler {
    struct cluster *cluster;
    struct list queues;
    struct alarm *alarm;
    uint64_t runs;
    unsigned streak; /* runs since there was last nothing to do */
};

struct queue {
    struct list link;
    struct cluster *cluster;
    unsigned height;
    uint64_t last_run;
    struct map jobs;
    struct list lanes[QUEUE_PRIORITIES];
    queue_work_fn *work;
    void *arg;
};

static void job_free(void *arg)
{
    struct job *job = arg;
    alarm_free(job->alarm);
    free(job);
}

static void on_job_due(void *arg)
{
    struct job *job = arg;
    queue_add(job->queue, job->key, QUEUE_NORMAL);
}

static void run(struct queue *queue, struct job *job)
{
    list_remove(&job->link);
    alarm_free(take(job->alarm));
    struct queue_outcome outcome = queue->work(queue->arg, job->key, job->failures);

    int64_t again_ms = outcome.again_ms;
    if (outcome.failed) {
        int64_t backoff_ms = MIN(BACKOFF_FIRST_MS << MIN(job->failures, 16), BACKOFF_MAX_MS);
        again_ms = again_ms > 0 ? MIN(again_ms, backoff_ms) : backoff_ms;
    }
    job->failures = outcome.failed ? job->failures + 1 : 0;
    if (!list_empty(&job->link))
        return;
    if (again_ms > 0) {
        job->alarm = alarm_new(queue->cluster, on_job_due, job);
        alarm_start(job->alarm, again_ms);
    } else {
        job_free(map_remove(&queue->jobs, job->key));
    }
}

static struct job *first_job(const struct queue *queue)
{
    for (size_t lane = 0; lane < QUEUE_PRIORITIES; lane++)
        if (!list_empty(&queue->lanes[lane]))
            return container_of(queue->lanes[lane].next, struct job, link);
    return NULL;
}

static bool goes_before(const struct job *a, const struct job *b, bool fair)
{
    bool urgent = a->priority == QUEUE_URGENT || b->priority == QUEUE_URGENT;
    if (a->priority != b->priority && (urgent || !fair))
        return a->priority < b->priority;
    if (!fair && a->priority == QUEUE_NORMAL && a->queue->height != b->queue->height)
        return a->queue->height < b->queue->height;
    return a->queue->last_run < b->queue->last_run;
}

static struct job *next_job(const struct scheduler *scheduler)
{
    bool fair = scheduler->streak % FAIR_TURN == FAIR_TURN - 1;
    struct job *best = NULL;
    list_foreach(queue, &scheduler->queues, struct queue, link) {
        struct job *job = first_job(queue);
        if (job && (!best || goes_before(job, best, fair)))
            best = job;
    }
    return best;
}

/* What a run writes is announced before the next is chosen, since it may queue a lower one. */
static void on_due(void *arg)
{
    struct scheduler *scheduler = arg;
    int64_t end_ns = clock_mono_ns() + SLICE_NS;
    do {
        feed_flush(scheduler->cluster->feed);
        struct job *job = next_job(scheduler);
        if (!job) {
            scheduler->streak = 0;
            alarm_stop(scheduler->alarm);
            return;
        }
        scheduler->streak++;
        job->queue->last_run = ++scheduler->runs;
        run(job->queue, job);
    } while (clock_mono_ns() < end_ns);
    alarm_start(scheduler->alarm, 0);
}

struct scheduler *scheduler_new(struct cluster *cluster)
{
    struct scheduler *scheduler = xmalloc(sizeof *scheduler);
    *scheduler = (struct scheduler){.cluster = cluster};
    list_init(&scheduler->queues);
    scheduler->alarm = alarm_new(cluster, on_due, scheduler);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    alarm_free(scheduler->alarm);
    free(scheduler);
}

struct queue *queue_new(struct cluster *cluster, unsigned height, queue_work_fn *work, void *arg)
{
    struct queue *queue = xmalloc(sizeof *queue);
    *queue = (struct queue){.cluster = cluster, .height = height, .work = work, .arg = arg};
    for (size_t lane = 0; lane < QUEUE_PRIORITIES; lane++)
        list_init(&queue->lanes[lane]);
    list_push_back(&cluster->scheduler->queues, &queue->link);
    return queue;
}

void queue_free(struct queue *queue)
{
    map_clear(&queue->jobs, job_free);
    list_remove(&queue->link);
    free(queue);
}

void queue_add(struct queue *queue, const char *key, enum queue_priority priority)
{
    struct job *job = map_get(&queue->jobs, key);
    if (!job) {
        job = xcalloc(1, sizeof *job);
        job->queue = queue;
        job->key = map_put(&queue->jobs, key, job);
        list_init(&job->link);
    } else if (!list_empty(&job->link) && job->priority <= priority) {
        return;
    }
    job->priority = priority;
    list_remove(&job->link);
    list_push_back(&queue->lanes[priority], &job->link);
    struct alarm *alarm = queue->cluster->scheduler->alarm;
    if (!alarm_armed(alarm))
        alarm_start(alarm, 0);
}
