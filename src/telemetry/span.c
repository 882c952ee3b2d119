#include "telemetry/span.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/random.h"
#include "telemetry/meter.h"
#include "telemetry/printer.h"
#include "telemetry/span_queue.h"

enum {
    ATTRIBUTES_MAX = 24,
    URGENT_BYTES = SPAN_QUEUE_BYTES / 4,
};

static struct {
    _Atomic enum span_wire wire; /* written under the lock */
    _Atomic double rate;
    _Atomic bool full; /* so that no span is even encoded for a collector that is away */
    _Atomic uint64_t dropped;

    pthread_mutex_t lock;
    struct span_batch batch;
    void (*on_spans)(void *arg);
    void *arg;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool trace_enabled(void)
{
    return atomic_load_explicit(&queue.wire, memory_order_relaxed) != SPAN_WIRE_NONE;
}

static uint64_t random_id(void)
{
    static _Thread_local uint64_t stock[32];
    static _Thread_local size_t left;
    if (!left) {
        random_bytes(stock, sizeof stock);
        left = countof(stock);
    }
    return stock[--left] ?: 1;
}

/* By the trace's id, so that the hops of a trace whose caller left it open all decide alike. */
static enum trace_sampling decide(const struct trace_context *context)
{
    double rate = queue.rate;
    if (rate < 1 && context->sampling != TRACE_UNDECIDED)
        return context->sampling;
    return (double)(context->trace_low >> 11) < rate * 0x1p53 ? TRACE_SAMPLED : TRACE_DROPPED;
}

struct span span_begin(const struct trace_context *parent, int64_t start_us)
{
    if (!trace_enabled())
        return (struct span){0};
    struct span span = {.start_us = start_us};
    if (parent)
        span.context = *parent;
    if (!trace_exists(&span.context)) {
        span.context.trace_high = random_id();
        span.context.trace_low = random_id();
    }
    span.parent = span.context.span;
    span.context.span = random_id();
    span.context.sampling = decide(&span.context);
    return span;
}

struct span span_begin_request(struct http_fields fields, int64_t start_us)
{
    if (!trace_enabled())
        return (struct span){0};
    struct trace_context parent = trace_from_fields(fields);
    return span_begin(&parent, start_us);
}

struct attributes {
    struct span_attribute items[ATTRIBUTES_MAX];
    size_t count;
    char status[16];
};

static void add(struct attributes *all, const char *key, struct slice value)
{
    if (key && value.len && all->count < ATTRIBUTES_MAX)
        all->items[all->count++] = (struct span_attribute){key, value};
}

static void gather(struct attributes *all, const struct span_facts *facts)
{
    static const struct {
        const char *name, *parent, *detail;
    } keys[METER_KINDS] = {
        [METER_REVISION] = {"kn.revision.name", "kn.configuration.name", "kn.service.name"},
        [METER_BROKER] = {"kn.broker.name"},
        [METER_TRIGGER] = {"kn.trigger.name", "kn.broker.name"},
        [METER_CHANNEL] = {"kn.channel.name"},
        [METER_SUBSCRIPTION] = {"kn.subscription.name", "kn.channel.name"},
        [METER_PING_SOURCE... METER_KAFKA_SOURCE] = {"kn.source.name"},
    };
    if (facts->meter) {
        const struct meter_name *name = meter_name(facts->meter);
        add(all, "k8s.namespace.name", slice_of(name->ns));
        add(all, keys[name->kind].name, slice_of(name->name));
        add(all, keys[name->kind].parent, slice_of(name->parent));
        add(all, keys[name->kind].detail, slice_of(name->detail));
    }
    if (facts->status) {
        snprintf(all->status, sizeof all->status, "%d", facts->status);
        add(all, SPAN_STATUS_KEY, slice_of(all->status));
    }
    for (size_t i = 0; i < facts->attribute_count; i++)
        add(all, facts->attributes[i].key, facts->attributes[i].value);
}

static void enqueue(enum span_wire wire, struct slice piece)
{
    pthread_mutex_lock(&queue.lock);
    size_t before = queue.batch.pieces.len, after = before + piece.len;
    queue.full = after > SPAN_QUEUE_BYTES;
    if (queue.full || wire != queue.wire) {
        queue.dropped++;
    } else {
        buf_add_slice(&queue.batch.pieces, piece);
        queue.batch.count++;
        if (queue.on_spans && (!before || (before < URGENT_BYTES && after >= URGENT_BYTES)))
            queue.on_spans(queue.arg);
    }
    pthread_mutex_unlock(&queue.lock);
}

void span_end(const struct span *span, const struct span_facts *facts, int64_t end_us)
{
    enum span_wire wire = queue.wire;
    if (!span_sampled(span) || wire == SPAN_WIRE_NONE)
        return;
    if (queue.full) {
        queue.dropped++;
        return;
    }
    struct attributes attributes = {0};
    gather(&attributes, facts);
    struct span_facts whole = *facts;
    whole.attributes = attributes.items;
    whole.attribute_count = attributes.count;
    const struct ended_span ended = {
        .span = span,
        .facts = &whole,
        .start_wall_us = span->start_us + (clock_wall_ns() - clock_mono_ns()) / 1000,
        .duration_us = MAX(end_us - span->start_us, 0),
    };
    scoped(buf_fini) struct buf piece = {0};
    span_wire_add(&piece, wire, &ended);
    if (wire == SPAN_WIRE_STDOUT)
        printer_print(buf_slice(&piece));
    else
        enqueue(wire, buf_slice(&piece));
}

static struct span_batch take_batch(void)
{
    struct span_batch batch = queue.batch;
    queue.batch = (struct span_batch){0};
    queue.full = false;
    return batch;
}

void span_queue_set(const struct span_setting *setting)
{
    pthread_mutex_lock(&queue.lock);
    if (setting->wire != queue.wire) {
        struct span_batch stale = take_batch();
        queue.dropped += stale.count;
        buf_fini(&stale.pieces);
    }
    queue.rate = setting->rate;
    queue.wire = setting->wire;
    queue.on_spans = setting->on_spans;
    queue.arg = setting->arg;
    pthread_mutex_unlock(&queue.lock);
}

bool span_queue_urgent(void)
{
    pthread_mutex_lock(&queue.lock);
    bool urgent = queue.batch.pieces.len >= URGENT_BYTES;
    pthread_mutex_unlock(&queue.lock);
    return urgent;
}

struct span_batch span_queue_take(void)
{
    pthread_mutex_lock(&queue.lock);
    struct span_batch batch = take_batch();
    pthread_mutex_unlock(&queue.lock);
    return batch;
}

void span_queue_count_dropped(size_t count)
{
    queue.dropped += count;
}

uint64_t span_queue_dropped(void)
{
    return queue.dropped;
}
