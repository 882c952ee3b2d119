/* alarm.h: one-shot timers on the cluster's clock, which a test can stop and step. */
#pragma once

#include "cluster/cluster.h"

/* For measuring intervals: unlike cluster_now_ms, these never jump. */
int64_t cluster_mono_ms(const struct cluster *cluster);
int64_t cluster_mono_us(const struct cluster *cluster);

/* Starts out unarmed. */
struct alarm *alarm_new(struct cluster *cluster, void (*due)(void *arg), void *arg);

/* Arms it, or moves the deadline. Zero means the loop's next turn. */
void alarm_start(struct alarm *alarm, int64_t after_ms);
void alarm_stop(struct alarm *alarm);
bool alarm_armed(const struct alarm *alarm);

/* Takes NULL. Also from the callback. */
void alarm_free(struct alarm *alarm);

/* Detaches both clocks from real time, and sets them. Alarms that are due go off when the loop
 * next runs. */
void cluster_set_clock(struct cluster *cluster, int64_t now_ms);

/* The earliest deadline by cluster_mono_ms, or INT64_MAX if no alarm is armed. */
int64_t cluster_next_alarm_ms(const struct cluster *cluster);
