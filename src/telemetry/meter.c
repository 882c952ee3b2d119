/* A meter has a few lanes, each on a cache line of its own, and a thread keeps to one. A lane holds
 * only what was measured since it was last read. A writer swaps BUSY in, adds to plain counters,
 * and stores the list back; if it finds BUSY, it tries the next lane. The reader swaps NULL in and
 * owns the list from then on. So nobody waits, and memory goes without any scheme to reclaim it. */
#include "telemetry/meter.h"

#include <assert.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/map.h"
#include "base/text.h"
#include "telemetry/meter_private.h"

enum {
    CACHE_LINE = 64,
    LANES_MAX = 16,
    KEY_SIZE = 4 + 63 + 1 + 253 + 1,
    READER_PATIENCE = 16, /* tries at a busy lane, before it is left for the next reading */
};

struct lane {
    _Alignas(CACHE_LINE) struct series *_Atomic series;
};

static struct series busy_mark;
#define BUSY (&busy_mark)

pthread_mutex_t meters_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    struct map by_key;
    struct meter *fresh;
    void (*on_fresh)(void *arg);
    void *arg;
    unsigned lanes; /* a power of two; set before any meter has lanes */
    _Atomic unsigned threads;
} meters;

struct key {
    char text[KEY_SIZE];
};

static struct key key_of(enum meter_kind kind, const char *ns, const char *name)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%c/%.63s/%.253s", 'a' + kind, ns ?: "", name ?: "");
    return key;
}

static struct meter *meter_new(const struct meter_name *name)
{
    struct meter_name copy = *name;
    const char **strings[] = {&copy.ns, &copy.name, &copy.parent, &copy.detail};
    size_t size = 0;
    for (size_t i = 0; i < countof(strings); i++)
        size += slice_of(*strings[i]).len + 1;

    struct meter *meter = xcalloc(1, sizeof *meter + size);
    char *at = meter->strings;
    for (size_t i = 0; i < countof(strings); i++) {
        struct slice text = slice_of(*strings[i]);
        *strings[i] = memcpy(at, text.data, text.len);
        at += text.len + 1;
    }
    meter->name = copy;
    return meter;
}

struct meter *meter_open(const struct meter_name *name)
{
    struct key key = key_of(name->kind, name->ns, name->name);
    pthread_mutex_lock(&meters_lock);
    struct meter *meter = map_get(&meters.by_key, key.text);
    if (meter &&
        !(text_eq(meter->name.parent, name->parent) && text_eq(meter->name.detail, name->detail)))
        take(meter)->replaced = true;
    if (!meter) {
        meter = meter_new(name);
        map_put(&meters.by_key, key.text, meter);
    }
    meter_ref(meter);
    pthread_mutex_unlock(&meters_lock);
    return meter;
}

struct meter *meter_find_revision(const char *ns, const char *name)
{
    struct key key = key_of(METER_REVISION, ns, name);
    pthread_mutex_lock(&meters_lock);
    struct meter *meter = meter_ref(map_get(&meters.by_key, key.text));
    pthread_mutex_unlock(&meters_lock);
    return meter;
}

struct meter *meter_ref(struct meter *meter)
{
    if (meter)
        meter->refs++;
    return meter;
}

void meter_unref(struct meter *meter)
{
    if (!meter)
        return;
    for (unsigned refs = meter->refs; refs > 1;)
        if (atomic_compare_exchange_weak(&meter->refs, &refs, refs - 1))
            return;

    /* The last reference goes under the lock, so that no lookup finds a meter that is dying. Its
     * lanes are empty, since the list of fresh meters holds a reference. */
    pthread_mutex_lock(&meters_lock);
    if (--meter->refs == 0) {
        if (!meter->replaced)
            map_remove(&meters.by_key,
                       key_of(meter->name.kind, meter->name.ns, meter->name.name).text);
        free(meter->lanes);
        free(meter->cold_start);
        free(meter);
    }
    pthread_mutex_unlock(&meters_lock);
}

void meter_drop(struct meter **meter)
{
    meter_unref(take(*meter));
}

const struct meter_name *meter_name(const struct meter *meter)
{
    return &meter->name;
}

static struct lane *make_lanes(struct meter *meter)
{
    pthread_mutex_lock(&meters_lock);
    if (!meters.lanes) {
        long cores = MIN(sysconf(_SC_NPROCESSORS_ONLN), LANES_MAX);
        for (meters.lanes = 2; meters.lanes < cores;)
            meters.lanes *= 2;
    }
    if (!meter->lanes) {
        size_t size = meters.lanes * sizeof(struct lane);
        struct lane *lanes = aligned_alloc(CACHE_LINE, size);
        assert(lanes);
        meter->lanes = memset(lanes, 0, size);
    }
    pthread_mutex_unlock(&meters_lock);
    return meter->lanes;
}

static void mark_fresh(struct meter *meter)
{
    if (atomic_exchange(&meter->fresh, true))
        return;
    pthread_mutex_lock(&meters_lock);
    meter->next_fresh = meters.fresh;
    meters.fresh = meter_ref(meter);
    if (!meter->next_fresh && meters.on_fresh)
        meters.on_fresh(meters.arg);
    pthread_mutex_unlock(&meters_lock);
}

static struct lane *enter_lane(struct lane *lanes, struct series **list)
{
    static _Thread_local unsigned mine; /* 0 until the thread first measures */
    if (!mine)
        mine = ++meters.threads;
    for (unsigned tries = 0;; tries++) {
        struct lane *lane = &lanes[(mine + tries) & (meters.lanes - 1)];
        *list = atomic_exchange_explicit(&lane->series, BUSY, memory_order_acquire);
        if (*list != BUSY)
            return lane;
        if (tries >= meters.lanes) /* more writers than cores, and those in the lanes are asleep */
            sched_yield();
    }
}

void meter_record(struct meter *meter, const struct measurement *items, size_t count)
{
    if (!meter)
        return;
    struct series *list;
    struct lane *lane = enter_lane(meter->lanes ?: make_lanes(meter), &list);
    bool first = !list;
    for (const struct measurement *item = items; item < items + count; item++) {
        struct series *series = list;
        while (series && !series_is(series, item))
            series = series->next;
        histogram_add(&(series ?: series_open(&list, item))->histogram, item->duration_us);
    }
    atomic_store_explicit(&lane->series, list, memory_order_release);
    if (first)
        mark_fresh(meter);
}

void meters_watch(void (*on_fresh)(void *arg), void *arg)
{
    pthread_mutex_lock(&meters_lock);
    meters.on_fresh = on_fresh;
    meters.arg = arg;
    if (meters.fresh && on_fresh)
        on_fresh(arg);
    pthread_mutex_unlock(&meters_lock);
}

struct meter *meters_take_fresh(void)
{
    pthread_mutex_lock(&meters_lock);
    struct meter *first = take(meters.fresh);
    pthread_mutex_unlock(&meters_lock);
    return first;
}

static bool empty_lane(struct lane *lane, struct series **totals)
{
    for (unsigned tries = 0; tries < READER_PATIENCE; tries++) {
        struct series *list = lane->series;
        if (list != BUSY && atomic_compare_exchange_strong(&lane->series, &list, NULL)) {
            series_merge(totals, list);
            return true;
        }
        sched_yield();
    }
    return false;
}

void meter_take_series(struct meter *meter, struct series **totals)
{
    meter->fresh = false;
    for (unsigned i = 0; i < meters.lanes; i++)
        if (!empty_lane(&meter->lanes[i], totals))
            mark_fresh(meter);
}
