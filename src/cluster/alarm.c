#include "cluster/alarm.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "cluster/backend.h"

struct alarm {
    struct list link; /* in the cluster's list while it is armed */
    struct cluster *cluster;
    struct delay *delay;
    int64_t deadline_ms;
    void (*due)(void *arg);
    void *arg;
};

int64_t cluster_now_ms(const struct cluster *cluster)
{
    return cluster->set_clock_ms ?: clock_wall_ms();
}

int64_t cluster_mono_ms(const struct cluster *cluster)
{
    return cluster->set_clock_ms ?: clock_mono_ms();
}

int64_t cluster_mono_us(const struct cluster *cluster)
{
    return cluster->set_clock_ms ? cluster->set_clock_ms * 1000 : clock_mono_ns() / 1000;
}

static void on_due(void *arg)
{
    struct alarm *alarm = arg;
    list_remove(&alarm->link);
    alarm->due(alarm->arg);
}

struct alarm *alarm_new(struct cluster *cluster, void (*due)(void *arg), void *arg)
{
    struct alarm *alarm = xmalloc(sizeof *alarm);
    *alarm = (struct alarm){.cluster = cluster, .due = due, .arg = arg};
    alarm->delay = delay_new(cluster->loop, on_due, alarm);
    list_init(&alarm->link);
    return alarm;
}

void alarm_start(struct alarm *alarm, int64_t after_ms)
{
    struct cluster *cluster = alarm->cluster;
    alarm_stop(alarm);
    alarm->deadline_ms = cluster_mono_ms(cluster) + MAX(after_ms, 0);
    list_push_back(&cluster->alarms, &alarm->link);
    if (after_ms <= 0 || !cluster->set_clock_ms)
        delay_start(alarm->delay, after_ms);
}

void alarm_stop(struct alarm *alarm)
{
    list_remove(&alarm->link);
    delay_stop(alarm->delay);
}

bool alarm_armed(const struct alarm *alarm)
{
    return !list_empty(&alarm->link);
}

void alarm_free(struct alarm *alarm)
{
    if (!alarm)
        return;
    list_remove(&alarm->link);
    delay_free(alarm->delay);
    free(alarm);
}

void cluster_set_clock(struct cluster *cluster, int64_t now_ms)
{
    cluster->set_clock_ms = now_ms;
    list_foreach(alarm, &cluster->alarms, struct alarm, link)
        if (alarm->deadline_ms <= now_ms)
            delay_start(alarm->delay, 0);
}

void alarms_set_off(struct cluster *cluster)
{
    list_foreach(alarm, &cluster->alarms, struct alarm, link)
        delay_start(alarm->delay, 0);
}

int64_t cluster_next_alarm_ms(const struct cluster *cluster)
{
    int64_t next = INT64_MAX;
    list_foreach(alarm, &cluster->alarms, struct alarm, link)
        next = MIN(next, alarm->deadline_ms);
    return next;
}
