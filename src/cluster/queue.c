#include "cluster/queue.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"
#include "cluster/alarm.h"

enum {
    SLICE_NS = 1000000,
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

struct queue {
    struct cluster *cluster;
    struct map jobs;
    struct list lanes[QUEUE_PRIORITIES];
    struct alarm *alarm;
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

static void on_due(void *arg)
{
    struct queue *queue = arg;
    int64_t end_ns = clock_mono_ns() + SLICE_NS;
    for (struct job *job; (job = first_job(queue));) {
        run(queue, job);
        if (clock_mono_ns() > end_ns) {
            alarm_start(queue->alarm, 0);
            return;
        }
    }
}

struct queue *queue_new(struct cluster *cluster, queue_work_fn *work, void *arg)
{
    struct queue *queue = xmalloc(sizeof *queue);
    *queue = (struct queue){.cluster = cluster, .work = work, .arg = arg};
    for (size_t lane = 0; lane < QUEUE_PRIORITIES; lane++)
        list_init(&queue->lanes[lane]);
    queue->alarm = alarm_new(cluster, on_due, queue);
    return queue;
}

void queue_free(struct queue *queue)
{
    map_clear(&queue->jobs, job_free);
    alarm_free(queue->alarm);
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
    if (!alarm_armed(queue->alarm))
        alarm_start(queue->alarm, 0);
}
