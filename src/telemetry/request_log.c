#include "telemetry/request_log.h"

#include <pthread.h>
#include <stdatomic.h>

#include "api/request_template.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "telemetry/printer.h"

static struct {
    _Atomic bool enabled, probes;
    pthread_mutex_t lock;
    char *template;
} setting = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The slices of `facts` point into the rest of the block. */
struct entry {
    struct print_job job;
    struct request_facts facts;
    struct request_header headers[];
};

void request_log_set(const char *template, bool probes)
{
    pthread_mutex_lock(&setting.lock);
    free(setting.template);
    setting.template = xstrdup(template);
    setting.enabled = template != NULL;
    setting.probes = template && probes;
    pthread_mutex_unlock(&setting.lock);
}

bool request_log_enabled(void)
{
    return atomic_load_explicit(&setting.enabled, memory_order_relaxed);
}

bool request_log_has_probes(void)
{
    return setting.probes;
}

static void render(const struct print_job *job, struct buf *out)
{
    pthread_mutex_lock(&setting.lock);
    scoped(free_drop) char *template = xstrdup(setting.template);
    pthread_mutex_unlock(&setting.lock);
    if (!template)
        return;

    scoped(err_fini) struct err err = {0};
    if (!request_template_render(template, &((const struct entry *)job)->facts, out, &err)) {
        buf_truncate(out, 0);
        buf_printf(out, "logging.request-log-template failed for a request: %s", err.message);
    }
    if (out->len && out->data[out->len - 1] == '\n')
        buf_truncate(out, out->len - 1);
}

static struct slice keep(char **at, struct slice text)
{
    struct slice copy = {*at, text.len};
    if (text.len)
        *at = mempcpy(*at, text.data, text.len);
    return copy;
}

static struct entry *entry_new(struct request_facts facts, struct http_fields fields)
{
    size_t size = sizeof(struct entry) + fields.count * sizeof(struct request_header);
    for (size_t i = 0; i < REQUEST_TEXTS; i++)
        size += facts.texts[i].len;
    for (size_t i = 0; i < fields.count; i++)
        size += fields.items[i].name.len + fields.items[i].value.len;

    struct entry *entry = xmalloc(size);
    char *at = (char *)(entry->headers + fields.count);
    for (size_t i = 0; i < REQUEST_TEXTS; i++)
        facts.texts[i] = keep(&at, facts.texts[i]);
    for (size_t i = 0; i < fields.count; i++) {
        entry->headers[i].name = keep(&at, fields.items[i].name);
        entry->headers[i].value = keep(&at, fields.items[i].value);
    }
    facts.headers = entry->headers;
    facts.header_count = fields.count;
    entry->facts = facts;
    entry->job = (struct print_job){.size = size, .render = render};
    return entry;
}

/* As Go has it: -1 if the length was not known ahead. */
static int64_t content_length(const struct http_head *request)
{
    if (request->sized)
        return (int64_t)request->length;
    return slice_eq(request->method, SLICE("GET")) || slice_eq(request->method, SLICE("HEAD")) ? 0
                                                                                               : -1;
}

void request_log_add(const struct meter *meter, const struct served_outcome *outcome,
                     const struct trace_context *trace, int64_t latency_us, int64_t waited_us)
{
    static const char *const protocols[] = {
        [HTTP_1_1] = "HTTP/1.1", [HTTP_1_0] = "HTTP/1.0", [HTTP_2] = "HTTP/2.0"};
    const struct http_head *request = outcome->request;
    const struct meter_name name = meter ? *meter_name(meter) : (struct meter_name){0};
    const struct address_text none = {0};
    const struct address_text peer = outcome->peer ? address_format(outcome->peer) : none;
    const struct address_text pod =
        outcome->pod_address ? address_format_ip(outcome->pod_address) : none;
    const struct trace_context context =
        trace_exists(trace) ? *trace : trace_from_fields(request->fields);
    const struct trace_text id = trace_id(&context);
    const struct request_facts facts = {
        .texts = {[REQUEST_METHOD] = request->method,
                  [REQUEST_TARGET] = request->target,
                  [REQUEST_HOST] = request->authority,
                  [REQUEST_PROTOCOL] = slice_of(protocols[request->version]),
                  [REQUEST_PEER] = slice_of(peer.text),
                  [REQUEST_REASON] = slice_of(outcome->reason),
                  [REQUEST_NAMESPACE] = slice_of(name.ns),
                  [REQUEST_SERVICE] = slice_of(name.detail),
                  [REQUEST_CONFIGURATION] = slice_of(name.parent),
                  [REQUEST_REVISION] = slice_of(name.name),
                  [REQUEST_POD] = slice_of(outcome->pod),
                  [REQUEST_POD_IP] = slice_of(pod.text),
                  [REQUEST_TRACE_ID] = slice_of(id.text)},
        .content_length = content_length(request),
        .status = outcome->status,
        .response_bytes = outcome->response_bytes,
        .latency_us = latency_us,
        .waited_us = waited_us,
        .arrived_wall_ns = clock_wall_ns() - latency_us * 1000,
    };
    printer_add(&entry_new(facts, request->fields)->job);
}
