#include "autoscale/simulation.h"

#include <assert.h>

#include "autoscale/scaler.h"
#include "base/alloc.h"

#define NEVER INT64_MAX

struct pod {
    enum {
        POD_NONE,
        POD_STARTING,
        POD_READY,
        POD_DRAINING,
    } state;
    int64_t ready_us;
    uint32_t load;
};

struct flight {
    int64_t end_us;
    size_t pod;
};

struct world {
    const struct simulation_setting *setting;
    struct simulation_result result;
    int64_t now_us, span_end_us;

    /* The line is the requests from `first_waiting` up to `arrived`. */
    const struct simulated_request *requests;
    size_t count, arrived, first_waiting;
    int64_t *waits_us;
    struct flight *flights; /* a heap, with the earliest end on top */
    size_t flight_count;
    uint64_t request_us;

    struct pod *pods; /* a flight keeps its pod's index */
    size_t pod_slots;
    int32_t replicas, ready, alive;

    struct scaler scaler;
    bool awake, poked, changed;
    int64_t tick_us, again_us;
};

static void flight_add(struct world *w, struct flight flight)
{
    size_t at = w->flight_count++;
    for (; at && w->flights[(at - 1) / 2].end_us > flight.end_us; at = (at - 1) / 2)
        w->flights[at] = w->flights[(at - 1) / 2];
    w->flights[at] = flight;
}

static struct flight flight_take(struct world *w)
{
    struct flight first = w->flights[0], last = w->flights[--w->flight_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < w->flight_count; at = child) {
        child +=
            child + 1 < w->flight_count && w->flights[child + 1].end_us < w->flights[child].end_us;
        if (last.end_us <= w->flights[child].end_us)
            break;
        w->flights[at] = w->flights[child];
    }
    w->flights[at] = last;
    return first;
}

static void start_pod(struct world *w, int64_t ready_us)
{
    size_t slot = 0;
    while (slot < w->pod_slots && w->pods[slot].state != POD_NONE)
        slot++;
    if (slot == w->pod_slots)
        w->pods = xreallocarray(w->pods, ++w->pod_slots, sizeof *w->pods);
    w->pods[slot] = (struct pod){.state = POD_STARTING, .ready_us = ready_us};
    w->replicas++;
    w->alive++;
    w->result.peak_pods = MAX(w->result.peak_pods, w->alive);
}

static void end_if_drained(struct world *w, struct pod *pod)
{
    if (pod->state == POD_DRAINING && !pod->load) {
        pod->state = POD_NONE;
        w->alive--;
    }
}

/* As the node chooses: one that is not ready, then the least loaded, then the youngest. */
static bool goes_before(const struct pod *a, const struct pod *b)
{
    if (a->state != b->state)
        return a->state == POD_STARTING;
    return a->load != b->load ? a->load < b->load : a->ready_us > b->ready_us;
}

static void stop_pod(struct world *w)
{
    struct pod *victim = NULL;
    for (struct pod *pod = w->pods; pod < w->pods + w->pod_slots; pod++)
        if ((pod->state == POD_STARTING || pod->state == POD_READY) &&
            (!victim || goes_before(pod, victim)))
            victim = pod;
    assert(victim);
    w->replicas--;
    w->ready -= victim->state == POD_READY;
    victim->state = POD_DRAINING;
    end_if_drained(w, victim);
}

static struct pod *find_slot(const struct world *w)
{
    int64_t limit = w->setting->container_concurrency;
    struct pod *best = NULL;
    for (struct pod *pod = w->pods; pod < w->pods + w->pod_slots; pod++)
        if (pod->state == POD_READY && (!limit || pod->load < limit) &&
            (!best || pod->load < best->load))
            best = pod;
    return best;
}

static int64_t give_up_us(const struct world *w)
{
    return w->first_waiting < w->arrived && w->setting->timeout_us
               ? w->requests[w->first_waiting].at_us + w->setting->timeout_us
               : NEVER;
}

static void serve_line(struct world *w)
{
    for (; w->first_waiting < w->arrived; w->first_waiting++) {
        const struct simulated_request *request = &w->requests[w->first_waiting];
        struct pod *pod = find_slot(w);
        if (pod) {
            pod->load++;
            flight_add(w, (struct flight){w->now_us + request->work_us, pod - w->pods});
        } else if (give_up_us(w) <= w->now_us) {
            w->result.timed_out++;
        } else {
            return;
        }
        w->waits_us[w->first_waiting] = w->now_us - request->at_us;
    }
}

static struct scaler_reading read_demand(const struct world *w)
{
    uint32_t waiting = w->arrived - w->first_waiting;
    return (struct scaler_reading){
        {w->arrived, w->request_us, waiting + (uint32_t)w->flight_count, waiting}, w->now_us};
}

/* What a pass of the PodAutoscaler's reconciler does. */
static void pass(struct world *w)
{
    const struct scaler_reading reading = read_demand(w);
    if (!w->awake) {
        scaler_init(&w->scaler, w->replicas ? ACTIVITY_ACTIVE : ACTIVITY_NO_TRAFFIC, true, 0,
                    &reading);
        w->tick_us = w->now_us + SCALER_TICK_MS * 1000;
        w->awake = true;
    }
    const struct scaler_setting setting = {
        .scaling = w->setting->scaling,
        .container_concurrency = w->setting->container_concurrency,
        .progress_deadline_ms = w->setting->progress_deadline_ms,
        .replicas = w->replicas,
        .ready = w->ready,
        .reachable = true,
    };
    struct activity_plan plan = scaler_update(&w->scaler, &setting, &reading, w->poked);
    int32_t replicas = MIN(plan.replicas, SIMULATION_PODS_MAX);
    w->poked = false;
    w->changed = replicas != w->replicas;
    w->again_us = plan.again_ms ? w->now_us + plan.again_ms * 1000 : NEVER;
    for (; w->replicas < replicas; w->result.pod_starts++)
        start_pod(w, w->now_us + w->setting->start_us);
    while (w->replicas > replicas)
        stop_pod(w);
    if (scaler_asleep(&w->scaler, &plan)) {
        scaler_fini(&w->scaler);
        w->awake = w->changed = false;
        w->tick_us = NEVER;
    }
}

static int64_t next_event_us(const struct world *w)
{
    int64_t next_us = MIN(MIN(w->tick_us, w->again_us), give_up_us(w));
    if (w->arrived < w->count)
        next_us = MIN(next_us, w->requests[w->arrived].at_us);
    if (w->flight_count)
        next_us = MIN(next_us, w->flights[0].end_us);
    for (size_t i = 0; w->ready < w->replicas && i < w->pod_slots; i++)
        if (w->pods[i].state == POD_STARTING)
            next_us = MIN(next_us, w->pods[i].ready_us);
    return next_us;
}

static void advance(struct world *w, int64_t to_us)
{
    int64_t counted_us = MIN(to_us, w->span_end_us) - MIN(w->now_us, w->span_end_us);
    w->result.pod_seconds += w->alive * (double)counted_us / 1e6;
    w->request_us += read_demand(w).demand.open * (uint64_t)(to_us - w->now_us);
    w->now_us = to_us;
}

static void step(struct world *w)
{
    while (w->flight_count && w->flights[0].end_us <= w->now_us) {
        struct pod *pod = &w->pods[flight_take(w).pod];
        pod->load--;
        end_if_drained(w, pod);
    }
    for (size_t i = 0; w->ready < w->replicas && i < w->pod_slots; i++) {
        if (w->pods[i].state == POD_STARTING && w->pods[i].ready_us <= w->now_us) {
            w->pods[i].state = POD_READY;
            w->ready++;
            w->changed = true;
        }
    }

    size_t before = w->arrived;
    while (w->arrived < w->count && w->requests[w->arrived].at_us <= w->now_us)
        w->arrived++;
    serve_line(w);
    w->poked = w->arrived > MAX(before, w->first_waiting);
    w->result.cold_starts += w->poked && !w->replicas;

    if (w->tick_us <= w->now_us) {
        const struct scaler_reading reading = read_demand(w);
        w->changed |= scaler_tick(&w->scaler, &reading) != SCALER_SAME;
        w->tick_us += SCALER_TICK_MS * 1000;
    }
    while (w->poked || w->changed || w->again_us <= w->now_us)
        pass(w);
}

static int compare_waits(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void sum_up_waits(struct world *w)
{
    qsort(w->waits_us, w->count, sizeof *w->waits_us, compare_waits);
    double total_us = 0;
    for (size_t i = 0; i < w->count; i++) {
        total_us += (double)w->waits_us[i];
        w->result.waited += w->waits_us[i] > 0;
    }
    w->result.mean_wait_us = (int64_t)(total_us / (double)w->count);
    w->result.p99_wait_us = w->waits_us[(w->count * 99 + 99) / 100 - 1];
    w->result.longest_wait_us = w->waits_us[w->count - 1];
}

int64_t simulation_span_us(const struct simulated_request *requests, size_t count)
{
    int64_t end_us = 0;
    for (size_t i = 0; i < count; i++)
        end_us = MAX(end_us, requests[i].at_us + requests[i].work_us);
    return end_us - requests[0].at_us;
}

struct simulation_result simulation_run(const struct simulation_setting *setting,
                                        const struct simulated_request *requests, size_t count)
{
    struct world w = {
        .setting = setting,
        .now_us = requests[0].at_us,
        .span_end_us = requests[0].at_us + simulation_span_us(requests, count),
        .requests = requests,
        .count = count,
        .waits_us = xcalloc(count, sizeof *w.waits_us),
        .flights = xcalloc(count, sizeof *w.flights),
        .tick_us = NEVER,
        .again_us = NEVER,
    };
    int32_t floor = MAX(setting->scaling.min_scale, !setting->scaling.scale_to_zero);
    while (w.replicas < MIN(floor, SIMULATION_PODS_MAX))
        start_pod(&w, w.now_us);
    for (step(&w); w.first_waiting < count || w.flight_count; step(&w))
        advance(&w, next_event_us(&w));

    sum_up_waits(&w);
    if (w.awake)
        scaler_fini(&w.scaler);
    free(w.waits_us);
    free(w.flights);
    free(w.pods);
    return w.result;
}
