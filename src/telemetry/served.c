#include "telemetry/served.h"

#include <pthread.h>

#include "base/clock.h"
#include "telemetry/cold_start.h"
#include "telemetry/request_log.h"

enum {
    STATUS_CLIENT_LEFT = 499 /* nginx's code for it, which dashboards know */
};

void served_begin(struct served *served, struct meter *meter, const struct http_head *request,
                  int64_t now_us)
{
    served->meter = meter;
    served->arrived_us = now_us;
    if (trace_enabled())
        served->span = span_begin_request(request->fields, now_us);
}

struct http_fields served_send(struct served *served, struct http_fields fields)
{
    served->sent_us = served->waited ? clock_mono_ns() / 1000 : served->arrived_us;
    if (!trace_exists(&served->span.context))
        return fields;
    served->app_span = span_begin(&served->span.context, served->sent_us);
    return span_inject(&served->app_span, fields);
}

/* By upstream's rule. A route adds these fields only with tag-header-based-routing. */
static struct slice route_tag(const struct served_outcome *outcome)
{
    const struct slice tag_name = SLICE("Knative-Serving-Tag");
    bool by_default = false;
    for (size_t step = 0; step < outcome->added_count; step++) {
        struct http_fields added = outcome->added[step];
        for (size_t i = 0; i < added.count; i++) {
            if (slice_eq_nocase(added.items[i].name, tag_name))
                return added.items[i].value;
            by_default |=
                slice_eq_nocase(added.items[i].name, SLICE("Knative-Serving-Default-Route"));
        }
    }
    struct slice asked = http_fields_get(outcome->request->fields, tag_name);
    if (by_default)
        return asked.len ? SLICE("UNDEFINED") : SLICE("DEFAULT");
    return asked.len ? asked : SLICE("DISABLED");
}

static struct span end_child(const struct span *parent, const char *name, int64_t start_us,
                             int64_t end_us)
{
    struct span span = span_begin(&parent->context, start_us);
    span_end(&span, &(struct span_facts){.name = name}, end_us);
    return span;
}

/* A request that came while the pod was starting shows only the part that it waited for. */
static void trace_wait(const struct served *served, int64_t until_us)
{
    int64_t from_us = served->arrived_us;
    struct span wait = end_child(&served->span, "queue_wait", from_us, until_us);
    struct cold_start start;
    if (!served->cold)
        return;
    if (!cold_start_last(served->meter, &start) || start.end_us < from_us ||
        start.end_us > until_us)
        start = (struct cold_start){.start_us = from_us, .end_us = until_us};

    struct span cold = span_begin(&wait.context, MAX(start.start_us, from_us));
    const struct span_attribute kind = {"knap.cold_start.kind", slice_of(start.kind)};
    span_end(&cold,
             &(struct span_facts){"cold_start", .meter = served->meter, .attributes = &kind,
                                  .attribute_count = 1},
             start.end_us);
    for (const struct cold_phase *p = start.phases; p < start.phases + start.phase_count; p++)
        if (p->end_us > from_us)
            end_child(&cold, p->name, MAX(p->start_us, from_us), p->end_us);
}

static void trace_request(const struct served *served, const struct served_outcome *outcome,
                          struct slice tag, int64_t now_us)
{
    if (served->waited)
        trace_wait(served, served->sent_us ?: now_us);
    struct span_facts facts = {
        .meter = served->meter,
        .status = outcome->status,
        .failed = outcome->status >= 500,
    };
    if (served->sent_us) {
        const struct span_attribute pod = {"k8s.pod.name", slice_of(outcome->pod)};
        struct span_facts proxy = facts;
        proxy.name = "proxy";
        proxy.kind = SPAN_CLIENT;
        proxy.attributes = &pod;
        proxy.attribute_count = 1;
        span_end(&served->app_span, &proxy, now_us);
    }

    /* Not the query, which often holds secrets. */
    const struct http_head *request = outcome->request;
    struct slice target = request->target;
    const struct address_text peer =
        outcome->peer ? address_format_ip(outcome->peer) : (struct address_text){0};
    const struct span_attribute attributes[] = {
        {"http.request.method", request->method},
        {"server.address", request->authority},
        {"url.path", slice_cut(&target, '?')},
        {"client.address", slice_of(peer.text)},
        {"kn.route.tag", tag},
        {"knap.reason", slice_of(outcome->reason)},
    };
    facts.name = "request";
    facts.kind = SPAN_SERVER;
    facts.attributes = attributes;
    facts.attribute_count = countof(attributes);
    span_end(&served->span, &facts, now_us);
}

void served_end(struct served *served, const struct served_outcome *outcome, int64_t now_us)
{
    int status = outcome->status ?: STATUS_CLIENT_LEFT;
    int64_t latency_us = now_us - served->arrived_us;
    int64_t waited_us = served->sent_us ? served->sent_us - served->arrived_us : latency_us;
    const struct measurement items[] = {
        {MEASURE_REQUEST, status, route_tag(outcome), latency_us},
        {MEASURE_QUEUE, .duration_us = waited_us},
        {MEASURE_APP, status, .duration_us = latency_us - waited_us},
    };
    meter_record(served->meter, items, countof(items) - !served->sent_us);
    if (!span_sampled(&served->span) && !request_log_enabled())
        return;

    struct served_outcome whole = *outcome;
    whole.status = status;
    if (span_sampled(&served->span))
        trace_request(served, &whole, items[0].text, now_us);
    if (request_log_enabled())
        request_log_add(served->meter, &whole, &served->span.context, latency_us, waited_us);
}

static struct meter *gateway_meter;

static void open_gateway_meter(void)
{
    gateway_meter = meter_open(&(struct meter_name){.kind = METER_GATEWAY});
}

void served_refusal(int status, const char *reason)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_gateway_meter);
    meter_record(gateway_meter, &(struct measurement){MEASURE_REFUSAL, status, slice_of(reason), 0},
                 1);
}

void served_probe(struct meter *meter, const struct served_outcome *outcome)
{
    if (request_log_has_probes())
        request_log_add(meter, outcome, &(struct trace_context){0}, 0, 0);
}
